// Whether the child is started again, and the `backoff` phase before that.
import { formatDuration } from '../log/text.js';
import { signalName } from '../values/signals.js';
import { finish } from './finishing.js';
import { certainCause, outcomeOfChild, overdueCause } from './outcome.js';
import {
  type Backoff,
  type Cause,
  type Ending,
  isFinal,
  NOT_ENDING,
  type Running,
  type SignalEvent,
  type Sweeping,
} from './state.js';
import { asksToStop, countStopSignal, type Transition } from './transition.js';
import { isPrepared, startChild } from './waiting.js';

const FIRST_BACKOFF_MS = 100;
export const LONGEST_BACKOFF_MS = 10_000;
const STABLE_AFTER_MS = 60_000;
/** A child that exits 0 is in a tight loop, and has done no work, if it would be started more often than this. */
const SHORTEST_ROUND_MS = 300;

/** `life` is how long the child ran. */
export function decideRestart(
  t: Transition,
  phase: Running,
  code: number,
  life: number,
): Pick<Sweeping, 'next' | 'hasWorked'> {
  const { state } = t;
  // rule: a tight loop backs off
  const isSlow = life + state.policy.restartDelay >= SHORTEST_ROUND_MS;
  // rule: real work is not counted
  const hasWorked = code === 0 && !phase.ending.stopDelivered && isSlow;
  if (hasWorked || life >= STABLE_AFTER_MS) state.restartsInARow = 0;
  return { next: nextAfter(t, phase, code, hasWorked), hasWorked };
}

function nextAfter(t: Transition, phase: Running, code: number, hasWorked: boolean): Sweeping['next'] {
  const { state } = t;
  const { restart, maxRestarts } = state.policy;
  const { causes, stopDelivered, interrupted } = phase.ending;
  if (causes.some(isFinal)) return 'finish';
  // rule: a TERM ends restarts
  if (phase.term.is !== 'none') return 'finish';
  if (isAskedToRestart(phase.ending) ? phase.interruptedAt !== undefined : interrupted) return 'finish';
  // rule: a request needs no --restart
  if (!isAskedToRestart(phase.ending)) {
    // A child that was stopped as unhealthy or not ready has failed, whatever its code.
    if (restart === 'no' || (restart === 'on-failure' && code === 0 && !stopDelivered)) return 'finish';
    if (!hasWorked && maxRestarts !== 'unlimited' && state.restartsInARow >= maxRestarts) {
      t.log(
        'warn',
        `not restarting the child: the limit of ${maxRestarts} ${maxRestarts === 1 ? 'restart' : 'restarts'} is reached`,
      );
      return 'finish';
    }
  }
  state.dates = { born: state.dates.born };
  t.stamp('restarting');
  return 'restart';
}

/** A job that finishes by itself just before the request reaches it is not run again. */
function isAskedToRestart({ causes, stopDelivered }: Ending): boolean {
  return stopDelivered && causes.some(({ kind }) => kind === 'restart');
}

/** The child and all its descendants have gone. */
export function afterChild(t: Transition, { next, hasWorked, ending, childExitCode }: Sweeping): void {
  const { state } = t;
  if (next === 'finish') return finish(t, outcomeOfChild(state.policy, ending, childExitCode), ending.causes);
  if (isAskedToRestart(ending)) return void t.enter({ is: 'backoff', childExitCode, ending, until: state.now });
  const backoff = hasWorked ? 0 : Math.min(FIRST_BACKOFF_MS * 2 ** state.restartsInARow++, LONGEST_BACKOFF_MS);
  // rule: a restart waits for its delay
  const pause = Math.max(backoff, state.policy.restartDelay);
  t.enter({ is: 'backoff', childExitCode, ending, until: t.after(pause) });
  t.log(hasWorked ? 'debug' : 'info', `restarting the child in ${formatDuration(pause)}`);
}

export function advanceBackoff(t: Transition, phase: Backoff): void {
  advanceRestart(t, phase);
  // rule: an undo comes before a restart
  const owesUndo = t.state.undo !== undefined;
  const isDue = t.state.phase === phase && t.isDue(phase.until) && !t.state.isResyncing && !owesUndo;
  if (isDue && isPrepared(t, phase)) startChild(t, phase);
}

export function advanceRestart(t: Transition, phase: Sweeping | Backoff): void {
  const cause = isRestarting(phase) ? (certainCause(t) ?? overdueCause(t)) : undefined;
  if (cause) stopBetweenStarts(t, phase, { cause });
}

export function stopBetweenStarts(t: Transition, phase: Sweeping | Backoff, { cause }: { cause: Cause }): void {
  if (isFinal(cause)) callOffRestart(t, phase, { causes: [cause], stopDelivered: true }, cause.why);
}

export function signalBetweenStarts(t: Transition, phase: Sweeping | Backoff, { signal }: SignalEvent): void {
  const isRepeat = countStopSignal(t, signal);
  if (!asksToStop(t.state, signal)) return;
  // A first TERM that comes during a stop asks for nothing new.
  if (phase.is === 'sweeping') phase.cutOffAt = isRepeat || !phase.isStop ? t.state.now : phase.cutOffAt;
  // A child that the wrapper stopped, as unhealthy or on request, has not finished its work, even if it exited 0.
  callOffRestart(
    t,
    phase,
    phase.ending.stopDelivered ? phase.ending : { interrupted: true },
    `got ${signalName(signal)}`,
  );
}

function isRestarting(phase: Sweeping | Backoff): boolean {
  return phase.is === 'backoff' || phase.next === 'restart';
}

/** If a server crashes and the job ends before its restart, the server is released as if it had still been running. */
function callOffRestart(t: Transition, phase: Sweeping | Backoff, how: Partial<Ending>, why: string): void {
  if (!isRestarting(phase)) return;
  const { state } = t;
  const ending = { ...NOT_ENDING, ...how };
  state.dates = { born: state.dates.born };
  t.stamp('stopping');
  t.log('info', `not restarting the child: ${why}`);
  if (phase.is === 'backoff')
    return finish(t, outcomeOfChild(state.policy, ending, phase.childExitCode), ending.causes);
  phase.next = 'finish';
  phase.ending = ending;
}
