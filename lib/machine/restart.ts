// Whether the child is started again, and the `backoff` phase before that.
import { formatDuration } from '../log/text.js';
import { signalName } from '../values/signals.js';
import { finish } from './finishing.js';
import { certainCause, outcomeOfChild } from './outcome.js';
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
import { startChild } from './waiting.js';

const BACKOFF_MS = { first: 100, last: 10_000 };
const STABLE_AFTER_MS = 60_000;

export function decideRestart(t: Transition, phase: Running, code: number): Sweeping['next'] {
  const { state } = t;
  const { restart, maxRestarts } = state.policy;
  const { causes, stopDelivered, interrupted } = phase.ending;
  if (state.now - phase.since >= STABLE_AFTER_MS) state.restartsInARow = 0;
  if (causes.some(isFinal)) return 'finish';
  // rule: a TERM ends restarts
  if (phase.term.is !== 'none') return 'finish';
  if (isAskedToRestart(phase.ending) ? phase.interruptedAt !== undefined : interrupted) return 'finish';
  // rule: a request needs no --restart
  if (!isAskedToRestart(phase.ending)) {
    // A child that was stopped as unhealthy has failed, whatever its code.
    if (restart === 'no' || (restart === 'on-failure' && code === 0 && !stopDelivered)) return 'finish';
    if (maxRestarts !== 'unlimited' && state.restartsInARow >= maxRestarts) {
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
export function afterChild(t: Transition, { next, ending, childExitCode }: Sweeping): void {
  const { state } = t;
  if (next === 'finish') return finish(t, outcomeOfChild(state.policy, ending, childExitCode), ending.causes);
  if (isAskedToRestart(ending)) return void t.enter({ is: 'backoff', childExitCode, ending, until: state.now });
  const backoff = Math.min(BACKOFF_MS.first * 2 ** state.restartsInARow++, BACKOFF_MS.last);
  t.enter({ is: 'backoff', childExitCode, ending, until: t.after(backoff) });
  t.log('info', `restarting the child in ${formatDuration(backoff)}`);
}

export function advanceBackoff(t: Transition, phase: Backoff): void {
  advanceRestart(t, phase);
  if (t.state.phase === phase && t.isDue(phase.until) && !t.state.isResyncing) startChild(t, phase);
}

export function advanceRestart(t: Transition, phase: Sweeping | Backoff): void {
  const cause = isRestarting(phase) ? certainCause(t) : undefined;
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
