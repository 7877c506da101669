// `epitaph stop` and `epitaph restart` leave a request with each named wrapper, and wait until it has been carried out.
import { readValue } from '../config/settings.js';
import { type InstanceFiles, type Layout, removeFiles } from '../graveyard/format/layout.js';
import { hasAppeared } from '../graveyard/format/peer.js';
import type { Tombstone } from '../graveyard/format/tombstone.js';
import type { PeerTracker } from '../graveyard/read/peer-tracker.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { leaveRequest } from '../graveyard/write/requests.js';
import { withDeadline } from '../io/time.js';
import { errorCause, Failure, TIMED_OUT } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import { didYouMean } from '../log/text.js';
import type { Host } from '../process/host.js';
import { OWN_NAME } from '../up/plan.js';
import { parseDuration, parseName } from '../values/basic.js';
import { addGraveyardOptions, createCommand, parseCommand, readList } from './command.js';

interface RequestKind {
  verb: 'stop' | 'restart';
  description: string;
  /** Completes "waiting for db ...". */
  goal: string;
  /**
   * Returns true once the request is carried out, false until then, or a string that says why it never will be.
   * `asked` is the wrapper's tombstone at the time of the request.
   */
  progress(tracker: PeerTracker, asked: Tombstone): boolean | string;
  /** Whether the request named a child that had already been replaced. The request is then made once more. */
  wasMissed?(tombstone: Tombstone, asked: Tombstone): boolean;
  path(files: InstanceFiles, asked: Tombstone): string;
}

const STOP: RequestKind = {
  verb: 'stop',
  description:
    'Stops the children of wrappers, and returns when the wrappers have ended. Exits 1 if one cannot be stopped.',
  goal: 'to end',
  // If a new instance has taken the name, the one that was asked has ended.
  progress: ({ peer, tombstone }, asked) => peer?.end !== undefined || tombstone?.Instance !== asked.Instance,
  path: (files) => files.stopRequest,
};

const RESTART: RequestKind = {
  verb: 'restart',
  description:
    'Stops the child of each wrapper and starts it again, and returns when all are ready. Exits 1 if one cannot be restarted.',
  goal: 'to be ready again',
  progress({ name, peer, tombstone }, asked) {
    if (name === OWN_NAME) return 'it is up itself: name the processes to restart';
    if (peer?.end || !tombstone || tombstone.Instance !== asked.Instance) return 'its wrapper has ended';
    return childrenStarted(tombstone) > childrenStarted(asked) && peer?.state === 'ready';
  },
  // A tombstone shows a new child a moment after the fork, so the next child to appear may be older than this command.
  wasMissed: (tombstone, asked) =>
    childrenStarted(tombstone) === childrenStarted(asked) + 1 &&
    Date.parse(tombstone.Born ?? '') < performance.timeOrigin,
  path: (files, asked) => files.restartRequest(childrenStarted(asked)),
};

export const stop = { run: (host: Host): Promise<number> => runRequest(host, STOP) };
export const restart = { run: (host: Host): Promise<number> => runRequest(host, RESTART) };

function childrenStarted({ Born, Restarts = 0 }: Tombstone): number {
  return Born === undefined ? 0 : Restarts + 1;
}

async function runRequest(host: Host, request: RequestKind): Promise<number> {
  const { verb, goal } = request;
  const command = createCommand(verb, request.description, `epitaph ${verb} db cache`)
    .argument('<NAME...>', `The wrappers to ${verb}.`)
    .option('--timeout <DURATION>', `Exit ${TIMED_OUT} if that takes longer. The ${verb} goes on.`, 'never');
  const graveyard = addGraveyardOptions(command, host.env);
  if (!(await parseCommand(command, host))) return 0;
  const layout = await graveyard();
  const names = readList(verb, command.args, parseName);
  const timeout = readValue('--timeout', command.opts<{ timeout: string }>().timeout, parseDuration);

  const log = createLog();
  let exitCode = 0;
  const fail = ({ name }: PeerTracker, why: string): void => {
    log('error', `cannot ${verb} ${name}: ${why}`);
    exitCode = 1;
  };
  const pending = new Map<PeerTracker, Pending>();
  let check = (): void => undefined;
  const watch = new PeerWatch({ layout, log, changed: () => check() });
  watch.follow(names);
  await watch.resync();
  const send = (tracker: PeerTracker, isRepeat: boolean): void => {
    const result = ask(request, tracker, layout);
    if (typeof result === 'string') fail(tracker, result);
    else if (result) pending.set(tracker, { ...result, isRepeat });
  };
  for (const tracker of watch.addressees(names)) send(tracker, false);

  const done = new Promise<void>((resolve) => {
    check = (): void => {
      for (const [tracker, { asked, path, isRepeat }] of pending) {
        const progress = request.progress(tracker, asked);
        const wasMissed = !isRepeat && tracker.tombstone && request.wasMissed?.(tracker.tombstone, asked);
        if (progress === false && !wasMissed) continue;
        pending.delete(tracker);
        removeFiles(path);
        if (typeof progress === 'string') fail(tracker, progress);
        else if (wasMissed) send(tracker, true);
      }
      if (pending.size === 0) resolve();
    };
    check();
  });
  const outcome = await withDeadline(timeout, undefined, () => done);
  if (outcome.ok) return exitCode;
  throw new Failure(
    `${outcome.error} waiting for ${[...pending.keys()].map(({ name }) => name).join(', ')} ${goal}`,
    TIMED_OUT,
  );
}

interface Pending {
  asked: Tombstone;
  path: string;
  isRepeat?: boolean;
}

/** Makes the request. Returns a string that says why it cannot be made, or undefined if it is not needed. */
function ask(request: RequestKind, tracker: PeerTracker, layout: Layout): Pending | string | undefined {
  const { name, peer, tombstone: asked } = tracker;
  if (!hasAppeared(peer) || !asked)
    return `no wrapper has that name in ${layout.directory}${didYouMean(name, layout.withHeartbeats())}`;
  const progress = request.progress(tracker, asked);
  if (progress !== false) return progress === true ? undefined : progress;
  if (asked.Generation === undefined) return "its tombstone is kubexit's, and kubexit takes no requests";
  const files = layout.instance(name, asked.Generation);
  const path = request.path(files, asked);
  try {
    leaveRequest(files, request.verb, path);
    return { asked, path };
  } catch (error) {
    return `that takes write access to ${layout.directory} (${errorCause(error)})`;
  }
}
