import { createHash } from 'node:crypto';
import { readdir, realpath, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';

export const MAX_ENTRIES = 10_000;

/** The kubelet builds a ConfigMap's next version under such a name, and then swaps a link. */
const KUBELET_STAGING = /^\.\./;
/** The swap, backup and lock files of vim, nano and Emacs, which come and go while nothing is saved. */
const EDITOR_FILES = /^\..*\.sw[a-px]$|~$|^\.#|^#.*#$/;

export interface Fingerprint {
  /** Differs whenever the file, or any file under the directory, has been written, replaced, added or removed. */
  hash: string;
  /** There were more than `MAX_ENTRIES` entries, and the rest were left out. */
  isPartial: boolean;
  /** The directories that were read, and the directories that hold the targets of links to files. */
  directories: string[];
}

/** Follows symbolic links, as the app will. Never rejects: a path that is missing has a fingerprint too. */
export async function fingerprintOf(root: string): Promise<Fingerprint> {
  const hash = createHash('sha256');
  const entries = [{ path: root, mayBeLink: true }];
  const read = new Set<string>();
  const linkedInto = new Set<string>();
  for (const [index, { path, mayBeLink }] of entries.entries()) {
    if (index >= MAX_ENTRIES) break;
    const stats = await stat(path).catch(() => undefined);
    if (!stats) continue;
    const realPath = (): Promise<string> => realpath(path).catch(() => path);
    if (!stats.isDirectory()) {
      hash.update(`${path}\0${stats.dev}:${stats.ino} ${stats.size} ${stats.mtimeMs}\0`);
      if (mayBeLink) linkedInto.add(dirname(await realPath()));
      continue;
    }
    hash.update(`${path}/\0`);
    const directory = await realPath();
    if (read.has(directory)) continue;
    read.add(directory);
    const found = await readdir(path, { withFileTypes: true }).catch(() => []);
    for (const entry of found.sort((one, other) => (one.name < other.name ? -1 : 1))) {
      if (KUBELET_STAGING.test(entry.name) || EDITOR_FILES.test(entry.name)) continue;
      entries.push({ path: join(path, entry.name), mayBeLink: entry.isSymbolicLink() });
    }
  }
  return {
    hash: hash.digest('base64'),
    isPartial: entries.length > MAX_ENTRIES,
    directories: [...read, ...linkedInto],
  };
}
