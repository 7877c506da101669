import type { Tombstone } from '../graveyard/format/tombstone.js';
import type { Host } from '../process/host.js';
import { OWN_NAME } from '../up/plan.js';
import { runRequest } from './requests.js';

export function run(host: Host): Promise<number> {
  return runRequest(host, {
    verb: 'restart',
    description:
      'Stops the child of each wrapper and starts it again, and returns when all are ready. Exits 1 if one cannot be restarted.',
    goal: 'to be ready again',
    progress({ name, peer, tombstone }, asked) {
      if (name === OWN_NAME) return 'it is up itself: name the processes to restart';
      if (peer?.end || !tombstone || tombstone.Instance !== asked.Instance) return 'its wrapper has ended';
      return childrenOf(tombstone) > childrenOf(asked) && peer?.state === 'ready';
    },
    // A fork is published a moment after it, or by the next supervisor, so the child that appears may be older than we are.
    wasMissed: (tombstone, asked) =>
      childrenOf(tombstone) === childrenOf(asked) + 1 && Date.parse(tombstone.Born ?? '') < performance.timeOrigin,
    path: (files, asked) => files.restartRequest(childrenOf(asked)),
  });
}

/** How many it has started. */
function childrenOf({ Born, Restarts = 0 }: Tombstone): number {
  return Born === undefined ? 0 : Restarts + 1;
}
