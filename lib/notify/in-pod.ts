// What `notify --selector` runs inside each container. pod-target.ts is the caller's end.
import { Socket } from 'node:net';
import { HEARTBEAT_MS, receiveMessages } from '../graveyard/format/liveness.js';
import { isAlive } from '../graveyard/format/peer.js';
import type { PeerTracker } from '../graveyard/read/peer-tracker.js';
import { deferred } from '../io/tasks.js';
import { Failure } from '../log/errors.js';
import { print } from '../log/output.js';
import { findOwnWrappers, instancesOf } from '../pods/own-wrappers.js';
import type { Environment } from '../values/basic.js';
import { owesUndo, type Request, Round } from './round.js';
import { WrapperTarget } from './wrapper-target.js';

/** A broken network closes no connection, so a caller that is silent for this long counts as cut off. */
const SILENCE_MS = 6 * HEARTBEAT_MS;
const CUT_OFF = 'the caller has gone, or has been silent for 30s';

/** Prints the answers, and with an undo prints them again once the caller has asked for that on stdin. */
export async function serveInPod(json: string, request: Request, env: Environment): Promise<number> {
  const { notifier, to } = request;
  const isWanted = ({ name, tombstone }: PeerTracker): boolean =>
    to
      ? to.includes(name) || to.includes(tombstone?.CopyOf ?? '')
      : (tombstone?.Notifiers?.includes(notifier) ?? !tombstone);
  const found = await findOwnWrappers(json, env);
  const targets = found.flatMap(({ layout, own }) =>
    own.filter(isWanted).map((tracker) => new WrapperTarget(tracker, layout, request)),
  );
  // By these, the caller asks no wrapper twice, and notices one whose container it took for unwrapped.
  const taken = instancesOf(found);
  const others = found
    .flatMap(({ local }) => local.filter((tracker) => isAlive(tracker.peer) && isWanted(tracker)))
    .map(({ name, tombstone }) => ({ name, instance: tombstone?.Instance ?? '' }));

  const round = new Round(targets, request);
  const tell = (message: object): Promise<boolean> => print(`${JSON.stringify(message)}\n`);
  const serve = async (undoRequest?: Promise<void>): Promise<number> => {
    await round.ask();
    await tell({ answers: round.answers, taken, others });
    if (!owesUndo(round.answers, request)) return 0;
    await undoRequest;
    await round.undo();
    await tell({ answers: round.answers });
    return 0;
  };
  if (!request.undo) return serve();

  round.spoilt.addEventListener('abort', () => void tell({ early: round.spoilt.reason as string }));
  const [undoRequest, hangUp] = [deferred(), deferred()];
  const stdin = new Socket({ fd: 0, readable: true, writable: false }).setTimeout(SILENCE_MS);
  // Our exit closes the connections, and each wrapper then runs its undo.
  for (const event of ['error', 'close', 'timeout']) stdin.on(event, () => hangUp.reject(new Failure(CUT_OFF, 1)));
  receiveMessages(stdin, 1024, (message) => message.request === 'undo' && undoRequest.resolve());
  return Promise.race([serve(undoRequest.promise), hangUp.promise.then(() => 1)]);
}
