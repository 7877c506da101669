import { parseDuration, parseName } from '../config/values.js';
import { type Layout, removeFiles } from '../graveyard/format/layout.js';
import { hasAppeared } from '../graveyard/format/peer.js';
import type { PeerTracker } from '../graveyard/read/peer-tracker.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { requestStop } from '../graveyard/write/requests.js';
import { errorCause, Failure } from '../log/errors.js';
import { TIMED_OUT } from '../log/exit-codes.js';
import { createLog } from '../log/logger.js';
import { withDeadline } from '../io/deadline.js';
import { didYouMean } from '../log/suggest.js';
import type { Host } from '../process/host.js';
import { createCommand, parseCommand, readList, readValue } from './command.js';
import { addGraveyardOptions } from './graveyard.js';

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'stop',
    'Stops wrappers as a death dependency would, and returns when they have ended. Exits 1 if one cannot be stopped.',
    'epitaph stop db cache',
  )
    .argument('<NAME...>', 'The wrappers to stop.')
    .option('--timeout <DURATION>', 'Exit 124 if they have not ended by then. The stop goes on.', 'never');
  const graveyard = addGraveyardOptions(command, host.env);
  if (!(await parseCommand(command, host))) return 0;
  const layout = graveyard();
  const names = readList('stop', command.args, parseName);
  const timeout = readValue('--timeout', command.opts<{ timeout: string }>().timeout, parseDuration);

  const log = createLog();
  const stopping = new Map<PeerTracker, Stop>();
  let check = (): void => undefined;
  const watch = new PeerWatch({ layout, log, report: () => check() });
  watch.follow(names);
  await watch.resync();
  let exitCode = 0;
  for (const tracker of watch.trackers.values()) {
    if (tracker.peer?.end) continue;
    const stop = askToStop(tracker, layout);
    if (typeof stop !== 'string') stopping.set(tracker, stop);
    else log('error', `cannot stop ${tracker.name}: ${stop}`);
    if (typeof stop === 'string') exitCode = 1;
  }

  const ended = new Promise<void>((resolve) => {
    check = (): void => {
      for (const [tracker, { instance, request }] of stopping) {
        // One that has been started again has ended too.
        if (!tracker.peer?.end && tracker.tombstone?.Instance === instance) continue;
        stopping.delete(tracker);
        removeFiles(request);
      }
      if (stopping.size === 0) resolve();
    };
    check();
  });
  const outcome = await withDeadline(timeout, undefined, () => ended);
  if (outcome.ok) return exitCode;
  throw new Failure(
    `${outcome.error} waiting for ${[...stopping.keys()].map(({ name }) => name).join(', ')} to end`,
    TIMED_OUT,
  );
}

interface Stop {
  instance: string | undefined;
  request: string;
}

/** The stop that is under way, or why there can be none. */
function askToStop({ name, peer, tombstone }: PeerTracker, layout: Layout): Stop | string {
  if (!hasAppeared(peer)) return `no wrapper has that name in ${layout.directory}${didYouMean(name, layout.members())}`;
  if (tombstone?.Generation === undefined) return "its tombstone is kubexit's, and kubexit takes no requests";
  const files = layout.instance(name, tombstone.Generation);
  try {
    requestStop(files);
    return { instance: tombstone.Instance, request: files.stopRequest };
  } catch (error) {
    return `that takes write access to ${layout.directory} (${errorCause(error)})`;
  }
}
