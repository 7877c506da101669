// npm run build [-- --npm-only | --arch x64|arm64]
import { relative } from 'node:path';
import { parseArgs } from 'node:util';
import { buildExecutable } from './executable.js';
import { buildNpmForm } from './npm-form.js';
import { root } from './paths.js';
import { findToolchain, MissingTool } from './toolchain.js';

const built = (path: string): void => console.error(`built ${relative(root, path)}`);

async function build(): Promise<void> {
  const { values } = parseArgs({ options: { 'npm-only': { type: 'boolean' }, arch: { type: 'string' } } });
  built(await buildNpmForm());
  if (values['npm-only']) return;

  const name = values.arch ? `epitaph-linux-${values.arch}` : 'epitaph';
  try {
    built(await buildExecutable(findToolchain(values.arch ?? process.arch), name));
  } catch (error) {
    if (!(error instanceof MissingTool)) throw error;
    // With --arch the user has asked for that very file. Without it, the npm package is enough to go on with.
    if (values.arch) throw new Error(`cannot make dist/${name}: ${error.message}`, { cause: error });
    console.error(`left out dist/${name}, the one-file executable: ${error.message}`);
  }
}

try {
  await build();
} catch (error) {
  console.error(`build failed: ${(error as Error).message}`);
  process.exitCode = 1;
}
