import { createHash } from 'node:crypto';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';

export const MAX_ENTRIES = 10_000;

export interface Fingerprint {
  /** Differs whenever the file, or any file under the directory, has been written, replaced, added or removed. */
  hash: string;
  /** There were more entries than we look at. */
  isPartial: boolean;
}

/** Follows symbolic links, as the app will. Never rejects: a path that is missing has a fingerprint too. */
export async function fingerprintOf(root: string): Promise<Fingerprint> {
  const hash = createHash('sha256');
  const paths = [root];
  const directories = new Set<string>();
  for (const [index, path] of paths.entries()) {
    if (index >= MAX_ENTRIES) break;
    const stats = await stat(path).catch(() => undefined);
    const id = `${stats?.dev}:${stats?.ino}`;
    if (stats) hash.update(stats.isDirectory() ? `${path}/\0` : `${path}\0${id} ${stats.size} ${stats.mtimeMs}\0`);
    if (!stats?.isDirectory() || directories.has(id)) continue;
    directories.add(id);
    const names = await readdir(path).catch(() => []);
    // The kubelet builds a ConfigMap's next version under such a name, and then swaps a link.
    for (const name of names.filter((one) => !one.startsWith('..')).sort()) paths.push(join(path, name));
  }
  return { hash: hash.digest('base64'), isPartial: paths.length > MAX_ENTRIES };
}
