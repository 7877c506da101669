import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { cache, root } from '../build/paths.js';

/** A fixture finds its neighbours by its own address, wherever its code ends up. */
const keepAddresses: Plugin = {
  name: 'keep-addresses',
  setup(plugin) {
    plugin.onLoad({ filter: /\.ts$/ }, async ({ path }) => ({
      contents: (await readFile(path, 'utf8'))
        .replaceAll('import.meta.filename', JSON.stringify(path))
        .replaceAll('import.meta.url', JSON.stringify(pathToFileURL(path).href)),
      loader: 'ts',
    }));
  },
};

/**
 * Compiles test files all at once, and returns where each one's code is. `node --import tsx FILE` runs one too, but
 * takes a second longer to start.
 */
export async function compileTests(files: readonly string[]): Promise<(file: string) => string> {
  const outdir = join(cache, 'tests');
  await build({
    absWorkingDir: root,
    entryPoints: [...new Set(files)],
    outbase: root,
    outdir,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    target: 'node20.19',
    sourcemap: true,
    sourcesContent: false,
    logLevel: 'error',
    plugins: [keepAddresses],
  });
  return (file) => join(outdir, file.replace(/\.ts$/, '.mjs'));
}
