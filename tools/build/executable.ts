import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { wholeFile, writePacked } from '../../lib/process/init/payload.js';
import { bundle } from './bundle.js';
import { remake } from './files.js';
import { writeLicenses } from './licenses.js';
import { cache, dist, root } from './paths.js';
import { compileSupervisor } from './supervisor.js';
import { run, type Toolchain } from './toolchain.js';

const C_FLAGS = [
  '-std=gnu11',
  '-D_GNU_SOURCE',
  '-O2',
  '-Wall',
  '-Wextra',
  '-Wshadow',
  '-Werror',
  '-fPIE',
  '-static-pie',
  '-s',
];

/**
 * Files of the image that would make our C library load the image's code. The library's copy gets an empty path in
 * place of each, and so uses its defaults: nothing is preloaded, and names are looked up in /etc/hosts and then in DNS.
 */
const IGNORED_FILES: Record<string, string> = { loader: '/etc/ld.so.preload', 'libc.so.6': '/etc/nsswitch.conf' };

/** A change to how the executable is built makes every step run again. */
const RECIPE = join(root, 'tools/build/executable.ts');

export async function buildExecutable(toolchain: Toolchain, name: string): Promise<string> {
  const directory = join(cache, toolchain.arch);
  const code = await bundle('executable');
  const parts = new Map([
    ['init', await compileInit(toolchain, directory)],
    ['supervisor', await compileSupervisor(toolchain, code, directory)],
  ]);
  for (const [part, source] of toolchain.runtime)
    parts.set(part, await copyRuntime(toolchain, part, source, directory));

  const output = join(dist, name);
  await remake(output, [...parts.values(), join(root, 'lib/process/init/payload.ts')], async (temporary) => {
    const file = await open(temporary, 'w');
    await writePacked(await Promise.all([...parts].map(([part, path]) => wholeFile(part, path))), file);
    await file.chmod(0o755);
    await file.close();
  });
  await writeLicenses(
    toolchain,
    code.chunks.flatMap(({ inputs }) => inputs),
  );
  return output;
}

async function compileInit({ compiler }: Toolchain, directory: string): Promise<string> {
  const output = join(directory, 'init');
  const files = readdirSync(join(root, 'init'), { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.[ch]$/.test(name))
    .map((name) => join(root, 'init', name));
  const sources = files.filter((path) => path.endsWith('.c'));
  await remake(output, [RECIPE, ...files], (temporary) => run(compiler, [...C_FLAGS, '-o', temporary, ...sources]));
  return output;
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
