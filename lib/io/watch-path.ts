import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { errorCause } from '../log/errors.js';
import type { Log } from '../log/logger.js';
import { pause } from './deadline.js';
import { watchDirectories } from './file-events.js';
import { type Fingerprint, fingerprintOf } from './fingerprint.js';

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
  let parent = dirname(path);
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
