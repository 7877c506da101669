// Follows changes to a file or a directory tree, for --on-change and for the certificate of the webhook.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readdir, realpath, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { errorCause } from '../log/errors.js';
import type { Log } from '../log/logger.js';
import { watchDirectories } from './file-events.js';
import { pause } from './time.js';

export const MAX_ENTRIES = 10_000;

/** The kubelet builds a ConfigMap's next version under such a name, and then swaps a link. */
const KUBELET_STAGING = /^\.\./;
/** The swap, backup and lock files of vim, nano and Emacs, which come and go while nothing is saved. */
const EDITOR_FILES = /^\..*\.sw[a-px]$|~$|^\.#|^#.*#$/;

interface Fingerprint {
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

const SETTLED_AFTER_MS = 300;
/** The path is polled too, because a network volume makes no events, and inotify may have run out. */
const POLL_MS = { watched: 10_000, unwatched: 1000 };

/** Yields the new fingerprint once a change has settled. File events only say when to look. */
export async function* changesOf(path: string, known: string, log: Log, abort: AbortSignal): AsyncGenerator<string> {
  let hasWarned = false;
  let pollMs = POLL_MS.watched;
  const fail = (error: unknown): void => {
    if (!hasWarned) log('warn', `cannot watch ${path} (${errorCause(error)}), so it is looked at once a second`);
    hasWarned = true;
    pollMs = POLL_MS.unwatched;
    wake.abort();
  };
  let wake = new AbortController();
  abort.addEventListener('abort', () => wake.abort());

  let current = await fingerprintOf(path);
  while (!abort.aborted) {
    // Links may lead elsewhere after a change, so each change gets a new watch.
    const watched = directoriesToWatch(path, current);
    const stopWatching = watchDirectories(watched, { changed: () => wake.abort(), failed: fail });

    do {
      await pause(pollMs, wake.signal);
      wake = new AbortController();
      current = await settledFingerprint(path, abort);
    } while (!abort.aborted && current.hash === known && directoriesToWatch(path, current).join() === watched.join());
    stopWatching();
    if (current.hash !== known && !abort.aborted) yield (known = current.hash);
  }
}

/** The directories in which a change would show, including the one in which the path would appear or be replaced. */
function directoriesToWatch(path: string, { directories }: Fingerprint): string[] {
  let parent = dirname(resolve(path));
  while (!existsSync(parent)) parent = dirname(parent);
  return [...new Set([parent, ...directories])];
}

async function settledFingerprint(path: string, abort: AbortSignal): Promise<Fingerprint> {
  for (let last: string | undefined; ;) {
    const fingerprint = await fingerprintOf(path);
    if (fingerprint.hash === last || abort.aborted) return fingerprint;
    last = fingerprint.hash;
    await pause(SETTLED_AFTER_MS, abort);
  }
}
