// The supervisor is the pinned Node with our chunks added by pkg, and with most of ICU's data cut out.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Bundle } from './bundle.js';
import { remake, writeIfChanged } from './files.js';
import { cutOut, findPadding } from './node/cut.js';
import { endOf, neededLibraries, UnknownLayout } from './node/elf.js';
import { blankExports } from './node/exports.js';
import { cutIcu } from './node/icu.js';
import { root } from './paths.js';
import { type Architecture, ARCHITECTURES, LIBRARIES, nodePackage, run, type Toolchain } from './toolchain.js';

const here = (name: string): string => join(root, 'tools/build', name);
const SETTINGS = join(root, 'pkg.config.json');
const RUNNER = here('run-pkg.mjs');
/** A change to any of these makes the step run again. */
const RECIPE = [
  SETTINGS,
  RUNNER,
  here('supervisor.ts'),
  ...readdirSync(here('node')).map((name) => here(`node/${name}`)),
];

export async function compileSupervisor({ arch, strip }: Toolchain, code: Bundle, directory: string): Promise<string> {
  const fullNode = join(nodePackage(arch), 'bin/node');
  const node = join(directory, 'node');
  await remake(node, [fullNode], (temporary) => {
    run(strip, ['-o', temporary, fullNode]);
    checkLibraries(readFileSync(temporary), arch);
  });

  const entry = join(directory, 'entry.cjs');
  const start = code.start.map((name) => `load('./${name}');\n`).join('');
  await writeIfChanged(entry, readFileSync(here('sea-entry.cjs'), 'utf8') + start);
  const assets = await writeAssets(code, join(directory, 'chunks'));

  const output = join(directory, 'supervisor');
  await remake(output, [...RECIPE, node, entry, ...Object.values(assets)], async (temporary) => {
    const { nodeRange, seaConfig } = JSON.parse(readFileSync(SETTINGS, 'utf8')) as {
      nodeRange: string;
      seaConfig: object;
    };
    const native = arch === process.arch;
    const options = {
      nodePath: node,
      targets: [{ nodeRange, platform: 'linux', arch, output: temporary }],
      // For another processor, this machine's Node prepares the code. Its code cache would be of no use there.
      useLocalNode: !native,
      seaConfig: { ...seaConfig, assets },
    };
    // A package's functions are mostly never called, and compiled ones would all take memory.
    const precompile = code.chunks.filter(({ isLibrary }) => native && !isLibrary).map(({ name }) => name);
    run(join(nodePackage(process.arch), 'bin/node'), [RUNNER, JSON.stringify({ entry, options, precompile })]);
    await writeFile(temporary, shrink(readFileSync(temporary)));
  });
  return output;
}

/** Returns the pieces of a smaller Node. It changes `node`. */
export function shrink(node: Buffer): Buffer[] {
  blankExports(node);
  const padding = findPadding(node);
  const pieces = cutIcu(node);
  // What lies before the first cut has not moved.
  const isInPlace = padding && endOf(padding) <= (pieces[0]?.length ?? 0);
  return isInPlace ? cutOut(Buffer.concat(pieces), padding) : pieces;
}

/** The loader would take a library that we do not carry from the image, so the file would work here and not elsewhere. */
export function checkLibraries(node: Buffer, arch: Architecture): void {
  const carried = [ARCHITECTURES[arch].loader, ...LIBRARIES];
  const missing = neededLibraries(node).find((name) => !carried.includes(name));
  if (missing) throw new UnknownLayout(`it needs ${missing}, which the executable does not carry`);
}

/** Returns the path of each chunk by its name. */
async function writeAssets({ chunks }: Bundle, directory: string): Promise<Record<string, string>> {
  const assets = Object.fromEntries(chunks.map(({ name }) => [name, join(directory, name)]));
  for (const { name, code } of chunks) {
    await writeIfChanged(join(directory, name), `(function (module, exports, require) {${code}\n})`);
  }
  for (const file of readdirSync(directory)) {
    if (!(file.replace(/(?<=\.cjs)\..*/, '') in assets)) rmSync(join(directory, file));
  }
  return assets;
}
