import { join } from 'node:path';
import { bundle } from './bundle.js';
import { writeIfChanged } from './files.js';
import { packageLicenses } from './licenses.js';
import { dist } from './paths.js';

export async function buildNpmForm(): Promise<string> {
  const { main, chunks, inputs } = await bundle('npm');
  const output = join(dist, 'npm/epitaph.cjs');
  for (const [name, code] of chunks) await writeIfChanged(join(dist, 'npm/chunks', name), code);
  await writeIfChanged(output, main.startsWith('#!') ? main : `#!/usr/bin/env node\n${main}`, 0o755);
  await writeIfChanged(join(dist, 'npm/LICENSES.txt'), packageLicenses(inputs));
  return output;
}
