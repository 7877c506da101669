import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { SUBCOMMANDS } from '../../lib/cli/subcommands.js';
import { type Part, wholeFile, writePacked } from '../../lib/process/init/payload.js';
import { bundle } from './bundle.js';
import { remake, writeIfChanged } from './files.js';
import { writeLicenses } from './licenses.js';
import { cache, dist, root } from './paths.js';
import { compileSupervisor } from './supervisor.js';
import { run, type Toolchain } from './toolchain.js';

const C_FLAGS = ['-std=gnu11', '-D_GNU_SOURCE', '-O2', '-Wall', '-Wextra', '-Wshadow', '-Werror'];
const STATIC_FLAGS = ['-fPIE', '-static-pie', '-s'];

/**
 * The size of the supervisor's libuv thread pool. The init has to know it, to check the limit on pids before Node
 * starts. `up` needs more threads, since a stalled stdout and a stalled stderr would block one each.
 */
const DEFAULT_POOL_THREADS = 2;
const POOL_THREADS: Record<string, number> = { up: 4 };

/**
 * Through these files, the image could make our C library load the image's code. In our copy of the library each path
 * is made empty, so the defaults apply: nothing is preloaded, and names are looked up in /etc/hosts and then in DNS.
 */
const IGNORED_FILES: Record<string, string> = { loader: '/etc/ld.so.preload', 'libc.so.6': '/etc/nsswitch.conf' };

/** This file is an input of each step, so a change to it makes the steps run again. */
const RECIPE = join(root, 'tools/build/executable.ts');

export async function buildExecutable(toolchain: Toolchain, name: string): Promise<string> {
  const directory = join(cache, toolchain.arch);
  const code = await bundle('executable');
  const init = join(directory, 'init');
  await remake(init, [RECIPE, await writeSubcommandsHeader(), ...initFiles()], (temporary) =>
    run(toolchain.compiler, [...STATIC_FLAGS, ...initArguments(), '-o', temporary]),
  );
  const parts = [
    await wholeFile('init', init),
    await wholeFile('supervisor', await compileSupervisor(toolchain, code, directory)),
  ];
  for (const [part, source] of toolchain.runtime)
    parts.push(await wholeFile(part, await copyRuntime(toolchain, part, source, directory)));

  const output = join(dist, name);
  const inputs = [...parts.map(({ path }) => path), join(root, 'lib/process/init/payload.ts')];
  await remake(output, inputs, (temporary) => writeExecutable(parts, temporary));
  await writeLicenses(
    toolchain,
    code.chunks.flatMap(({ inputs }) => inputs),
  );
  return output;
}

export async function writeExecutable(parts: readonly Part[], path: string): Promise<void> {
  const file = await open(path, 'w');
  await writePacked(parts, file);
  await file.chmod(0o755);
  await file.close();
}

/** The compiler's flags and sources for any variant of the init. They need the header that a build has generated. */
export function initArguments(): string[] {
  return [...C_FLAGS, '-iquote', cache, ...initFiles().filter((path) => path.endsWith('.c'))];
}

function initFiles(): string[] {
  return readdirSync(join(root, 'init'))
    .filter((name) => /\.[ch]$/.test(name))
    .map((name) => join(root, 'init', name));
}

/** The init must tell a subcommand from a program to wrap without starting Node. */
async function writeSubcommandsHeader(): Promise<string> {
  const path = join(cache, 'subcommands.h');
  const rows = [...SUBCOMMANDS.keys()].map((name) => `{"${name}", ${POOL_THREADS[name] ?? DEFAULT_POOL_THREADS}}`);
  await writeIfChanged(
    path,
    `#define DEFAULT_POOL_THREADS ${DEFAULT_POOL_THREADS}
static const struct subcommand { const char *name; int pool_threads; } SUBCOMMANDS[] = {${rows.join(', ')}};
`,
  );
  return path;
}

async function copyRuntime({ strip }: Toolchain, name: string, source: string, directory: string): Promise<string> {
  const output = join(directory, name);
  await remake(output, [RECIPE, source], (temporary) => {
    run(strip, ['-o', temporary, source]);
    const ignored = IGNORED_FILES[name];
    if (ignored) writeFileSync(temporary, withoutString(readFileSync(temporary), ignored, source));
  });
  return output;
}

function withoutString(bytes: Buffer, text: string, source: string): Buffer {
  const needle = `${text}\0`;
  if (!bytes.includes(needle)) throw new Error(`${source} does not hold the path ${text}, so it cannot be blanked`);
  for (let at = bytes.indexOf(needle); at >= 0; at = bytes.indexOf(needle, at)) bytes[at] = 0;
  return bytes;
}
