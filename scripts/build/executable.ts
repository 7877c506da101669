import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { wholeFile, writePacked } from '../../lib/process/init/payload.js';
import { bundle, type Bundle } from './bundle.js';
import { remake, writeIfChanged } from './files.js';
import { writeLicenses } from './licenses.js';
import { cache, dist, root } from './paths.js';
import { nodePackage, run, type Toolchain } from './toolchain.js';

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
const RECIPE = join(root, 'scripts/build/executable.ts');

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
  await writeLicenses(toolchain, code.inputs);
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

async function compileSupervisor({ arch, strip }: Toolchain, code: Bundle, directory: string): Promise<string> {
  const fullNode = join(nodePackage(arch), 'bin/node');
  const node = join(directory, 'node');
  await remake(node, [fullNode], (temporary) => run(strip, ['-o', temporary, fullNode]));

  const entry = join(root, 'scripts/build/sea-entry.cjs');
  const runner = join(root, 'scripts/build/run-pkg.mjs');
  const assets: Record<string, string> = {};
  for (const [name, text] of [['epitaph.cjs', code.main.replace(/^#!.*/, '')] as const, ...code.chunks]) {
    await writeIfChanged((assets[name] = join(directory, name)), `(function (module, exports, require) {${text}\n})`);
  }

  const settings = join(root, 'pkg.config.json');
  const { nodeRange, precompile, seaConfig } = JSON.parse(readFileSync(settings, 'utf8')) as {
    nodeRange: string;
    precompile: string[];
    seaConfig: object;
  };
  const output = join(directory, 'supervisor');
  await remake(output, [RECIPE, settings, node, entry, runner, ...Object.values(assets)], (temporary) => {
    const native = arch === process.arch;
    const options = {
      nodePath: node,
      targets: [{ nodeRange, platform: 'linux', arch, output: temporary }],
      // For another processor, this machine's Node prepares the code. Its code cache would be of no use there.
      useLocalNode: !native,
      seaConfig: { ...seaConfig, assets },
    };
    const hostNode = join(nodePackage(process.arch), 'bin/node');
    run(hostNode, [runner, JSON.stringify({ entry, options, precompile: native ? precompile : [] })]);
  });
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
