import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { type Bundle, bundle } from './bundle.js';
import { writeIfChanged } from './files.js';
import { packageLicenses } from './licenses.js';
import { dist } from './paths.js';

export async function buildNpmForm(): Promise<string> {
  const code = await bundle('npm');
  await writeIfChanged(join(dist, 'npm/LICENSES.txt'), packageLicenses(code.chunks.flatMap(({ inputs }) => inputs)));
  return writeProgram(code, join(dist, 'npm'));
}

/** Returns the file to run. */
export async function writeProgram({ start, chunks }: Bundle, directory: string): Promise<string> {
  const output = join(directory, 'epitaph.cjs');
  for (const { name, code } of chunks) await writeIfChanged(join(directory, 'chunks', name), code);
  const lines = ['#!/usr/bin/env node', ...start.map((name) => `require('./chunks/${name}');`)];
  await writeIfChanged(output, `${lines.join('\n')}\n`, 0o755);
  // A chunk's name changes with its code, so those of earlier builds would pile up, and be packed.
  for (const file of readdirSync(join(directory, 'chunks'))) {
    if (file.endsWith('.cjs') && !chunks.some(({ name }) => name === file)) rmSync(join(directory, 'chunks', file));
  }
  return output;
}
