import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build, type BuildOptions, type Metafile, type Plugin } from 'esbuild';
import { root } from './paths.js';

export type Form = 'executable' | 'npm';

export interface Bundle {
  main: string;
  /** File name -> code. */
  chunks: Map<string, string>;
  /** Every source file that went in, relative to the project. */
  inputs: string[];
}

/** Libraries that cost start-up time and memory, so each is a chunk that loads when one of its exports is first used. */
const HEAVY_LIBRARIES = /^(execa|chokidar|yaml|commander|@exodus\/bytes\/encoding-lite\.js)$/;

const COMMON: BuildOptions = {
  absWorkingDir: root,
  bundle: true,
  platform: 'node',
  format: 'cjs',
  target: 'node20.19',
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  legalComments: 'none',
  logLevel: 'warning',
  // A single executable has no module loader behind import().
  supported: { 'dynamic-import': false },
};

export async function bundle(form: Form): Promise<Bundle> {
  const chunks = new Map<string, string>();
  const inputs: string[] = [];
  const compile = async (options: BuildOptions): Promise<string> => {
    const { outputFiles, metafile } = await build({ ...COMMON, ...options, write: false, metafile: true });
    inputs.push(...usedInputs(metafile));
    return outputFiles.map(({ text }) => text).join('');
  };

  const lazyLibraries: Plugin = {
    name: 'lazy-libraries',
    setup(plugin) {
      plugin.onResolve({ filter: HEAVY_LIBRARIES }, ({ path }) => ({ path, namespace: 'lazy' }));
      plugin.onResolve({ filter: /^\.\/chunks\//, namespace: 'lazy' }, ({ path }) => ({ path, external: true }));
      plugin.onLoad({ filter: /./, namespace: 'lazy' }, async ({ path: library }) => {
        const contents = `module.exports = require(${JSON.stringify(library)});`;
        chunks.set(chunkOf(library), await compile({ stdin: { contents, resolveDir: root }, minifyIdentifiers: true }));
        return { contents: await lazyStub(library) };
      });
    },
  };
  const main = await compile({
    entryPoints: ['bin/epitaph.ts'],
    define: { UNDER_INIT: String(form === 'executable') },
    plugins: [lazyLibraries, versionOnly],
  });
  return { main, chunks, inputs };
}

function chunkOf(library: string): string {
  return `${library.replace(/\W+/g, '-')}.cjs`;
}

async function lazyStub(library: string): Promise<string> {
  const names = Object.keys((await import(library)) as object).filter((name) => /^(?!default$)\w+$/.test(name));
  return `
    let library;
    for (const name of ${JSON.stringify(names)}) {
      Object.defineProperty(exports, name, { enumerable: true, get: () => (library ??= require('./chunks/${chunkOf(library)}'))[name] });
    }`;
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

function usedInputs({ outputs }: Metafile): string[] {
  return Object.values(outputs).flatMap(({ inputs }) =>
    Object.keys(inputs).filter((path) => inputs[path]?.bytesInOutput),
  );
}
