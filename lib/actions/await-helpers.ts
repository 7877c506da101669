import { peersIn } from '../config/labels.js';
import type { Layout } from '../graveyard/format/layout.js';
import { isAlive } from '../graveyard/format/peer.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { now } from '../io/clock.js';
import { pause } from '../io/deadline.js';
import type { Log } from '../log/logger.js';

const POLL_MS = 20;
const LEAST_PATIENCE_MS = 2000;

/**
 * A log shipper flushes through the proxy as it stops, so the proxy's quit waits for the wrappers that serve one which has
 * ended. One that is stopping has its own grace period. One that has not begun to after `patience` may be there to stay.
 */
export async function awaitHelpers(layout: Layout, patience: number, abort: AbortSignal, log: Log): Promise<void> {
  const watch = new PeerWatch({ layout, log });
  const limit = Math.max(patience, LEAST_PATIENCE_MS);
  let hasSaid = false;
  for (let deadline = now() + limit; !abort.aborted && now() < deadline; await pause(POLL_MS, abort)) {
    await watch.discover(layout.members());
    await watch.resync();
    const living = [...watch.trackers.values()].filter(({ peer }) => isAlive(peer));
    const names = new Set(living.map(({ name, tombstone }) => tombstone?.CopyOf ?? name));
    const helpers = living.filter(({ tombstone }) => peersIn(tombstone?.Serves ?? []).some((name) => !names.has(name)));
    if (helpers.length === 0) break;
    if (!hasSaid) log('info', `the quit waits for ${helpers.map(({ name }) => name).join(', ')} to end`);
    hasSaid = true;
    if (helpers.some(({ peer }) => peer?.state === 'stopping')) deadline = now() + limit;
  }
  watch.close();
}
