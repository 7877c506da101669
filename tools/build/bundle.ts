// Turns the source into chunks: one that runs at the start, and others that load when they are first needed.
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build, type BuildOptions, type Metafile, type Plugin, transform } from 'esbuild';
import { lazyImports, lazyLibraries, libraryEntries, surveyImports, withLibraries } from './lazy.js';
import { root } from './paths.js';

export type Form = 'executable' | 'npm';

export interface Chunk {
  /** Chunks lie side by side, and `require('./NAME')` one another. */
  name: string;
  /** CommonJS. */
  code: string;
  /** The files that have code in it, relative to the project. */
  inputs: string[];
  /** It holds npm packages, and none of our source. */
  isLibrary: boolean;
}

export interface Bundle {
  /** The chunks to load, in order, to run the program. */
  start: string[];
  chunks: Chunk[];
}

const TARGET = 'node20.19';

export async function bundle(form: Form, project = root, entry = 'bin/epitaph.ts'): Promise<Bundle> {
  // esbuild shares a module between chunks only in the ES format.
  const options = {
    absWorkingDir: project,
    outdir: 'chunks',
    outExtension: { '.js': '.cjs' },
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: TARGET,
    define: { UNDER_INIT: String(form === 'executable') },
    minifySyntax: true,
    legalComments: 'none',
    logLevel: 'warning',
    write: false,
    metafile: true,
  } satisfies BuildOptions;
  const imports = await surveyImports(options, entry);
  const { outputFiles, metafile } = await build({
    ...options,
    entryPoints: [{ in: entry, out: 'main' }, ...libraryEntries(imports)],
    plugins: [lazyLibraries(imports), lazyImports(imports, join(project, entry)), versionOnly, inheritedDirectory],
  });

  const chunks = await Promise.all(
    outputFiles.map(({ path, text }) => toChunk(basename(path), text, outputOf(metafile, basename(path)))),
  );
  // With any import() in the program, the entry's chunk does nothing but import the one that it shares with the rest.
  const main = outputOf(metafile, 'main.cjs');
  if (inputsOf(main).length > 0) return { start: ['main.cjs'], chunks };
  return {
    start: main.imports.map(({ path }) => basename(path)),
    chunks: chunks.filter(({ name }) => name !== 'main.cjs'),
  };
}

type Output = Metafile['outputs'][string];

async function toChunk(name: string, source: string, output: Output): Promise<Chunk> {
  const inputs = inputsOf(output);
  const isLibrary = inputs.length > 0 && inputs.every((path) => /(^|\/)node_modules\/|^library:/.test(path));
  const { code } = await transform(source.replace(/^#!.*/, ''), {
    sourcefile: `${name}.js`,
    format: 'cjs',
    target: TARGET,
    minifyWhitespace: true,
    minifySyntax: true,
    // Our own names stay, for the stack traces of internal errors.
    minifyIdentifiers: isLibrary,
    lineLimit: 200,
    logLevel: 'warning',
    // A single executable has no module loader behind import().
    supported: { 'dynamic-import': false },
  });
  return { name, code: `"use strict";${withLibraries(code, output.imports)}`, inputs, isLibrary };
}

function outputOf({ outputs }: Metafile, name: string): Output {
  const output = outputs[`chunks/${name}`];
  if (!output) throw new Error(`esbuild did not describe the chunk ${name}`);
  return output;
}

function inputsOf({ inputs }: Output): string[] {
  return Object.keys(inputs).filter((path) => inputs[path]?.bytesInOutput);
}

const versionOnly: Plugin = {
  name: 'version-only',
  setup(plugin) {
    plugin.onLoad({ filter: /package\.json$/ }, ({ path }) => {
      if (path !== join(root, 'package.json')) return undefined;
      const { version } = JSON.parse(readFileSync(path, 'utf8')) as { version: string };
      return { contents: JSON.stringify({ version }), loader: 'json' };
    });
  },
};

/**
 * execa has every program enter the path of our working directory, and no option turns that off. That fails if the
 * directory was renamed or removed, has a name that is not UTF-8, or is closed to our user. Inheriting it never fails.
 */
const inheritedDirectory: Plugin = {
  name: 'inherited-directory',
  setup(plugin) {
    plugin.onLoad({ filter: /\/execa\/lib\/arguments\/cwd\.js$/ }, () => ({
      contents: 'export const normalizeCwd = (cwd) => cwd, fixCwdError = (message) => message;',
    }));
  },
};
