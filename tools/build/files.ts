import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { cache, root } from './paths.js';

/** Makes `output` under another name and renames it, so that whoever is running the old file is not disturbed. */
async function replace(output: string, make: (temporary: string) => unknown): Promise<void> {
  const temporary = `${output}.${process.pid}.tmp`;
  mkdirSync(dirname(output), { recursive: true });
  try {
    await make(temporary);
    renameSync(temporary, output);
  } finally {
    rmSync(temporary, { force: true });
  }
}

export async function writeIfChanged(output: string, contents: string | Uint8Array, mode = 0o644): Promise<void> {
  if (existsSync(output) && readFileSync(output).equals(Buffer.from(contents))) return;
  await replace(output, (temporary) => writeFileSync(temporary, contents, { mode }));
}

/** Like `replace`, but does nothing if neither `output` nor any of `inputs` has changed since it last ran. */
export async function remake(output: string, inputs: string[], make: (temporary: string) => unknown): Promise<void> {
  const stamp = join(cache, 'stamps', relative(root, output).replaceAll('/', '-'));
  const current = (): string => [output, ...inputs].map(fingerprint).join('\n');
  if (existsSync(output) && existsSync(stamp) && readFileSync(stamp, 'utf8') === current()) return;
  await replace(output, make);
  await writeIfChanged(stamp, current());
}

function fingerprint(path: string): string {
  const { size, mtimeMs } = statSync(path);
  const identity = size > 1_000_000 ? mtimeMs : createHash('sha256').update(readFileSync(path)).digest('hex');
  return `${path} ${size} ${identity}`;
}
