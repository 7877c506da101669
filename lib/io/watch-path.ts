import { existsSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { watch } from 'chokidar';
import { errorCause } from '../log/errors.js';
import type { Log } from '../log/logger.js';
import { attempt } from './attempt.js';
import { pause } from './deadline.js';
import { fingerprintOf } from './fingerprint.js';

const SETTLED_AFTER_MS = 300;
/** Events miss some changes: those on a network volume, and all of them once inotify has run out. */
const POLL_MS = { watched: 10_000, unwatched: 1000 };

/** Yields the new fingerprint once a change has settled. File events only say when to look. */
export async function* changesOf(path: string, known: string, log: Log, abort: AbortSignal): AsyncGenerator<string> {
  let hasWarned = false;
  let pollMs = POLL_MS.watched;
  const fail = (error: unknown): void => {
    if (!hasWarned) log('warn', `cannot watch ${path} (${errorCause(error)}), so it is looked at once a second`);
    hasWarned = true;
    pollMs = POLL_MS.unwatched;
    hint.abort();
  };
  let hint = new AbortController();
  abort.addEventListener('abort', () => hint.abort());

  while (!abort.aborted) {
    // A watch stays with the directory that a link led to when it began, so each change gets a new one.
    const places = placesOf(path);
    const isWanted = (candidate: string): boolean => places.includes(candidate) || candidate.startsWith(`${path}/`);
    const watcher = watch(places, { ignoreInitial: true, ignored: (candidate) => !isWanted(candidate) });
    for (const event of ['raw', 'all', 'ready'] as const) watcher.on(event, () => hint.abort());
    watcher.on('error', fail);

    let current = known;
    while (!abort.aborted && current === known && placesOf(path).join() === places.join()) {
      await pause(pollMs, hint.signal);
      hint = new AbortController();
      current = await settledFingerprint(path, abort);
    }
    await watcher.close();
    if (current !== known && !abort.aborted) yield (known = current);
  }
}

/** The path, and the directories in which it would appear or be replaced. */
function placesOf(path: string): string[] {
  let parent = dirname(path);
  while (!existsSync(parent)) parent = dirname(parent);
  const target = attempt(() => realpathSync(path));
  return [...new Set([parent, ...(target === undefined ? [] : [path, dirname(target)])])];
}

async function settledFingerprint(path: string, abort: AbortSignal): Promise<string> {
  for (let last: string | undefined; ;) {
    const { hash } = await fingerprintOf(path);
    if (hash === last || abort.aborted) return hash;
    last = hash;
    await pause(SETTLED_AFTER_MS, abort);
  }
}
