import { signalName } from '../config/signals.js';
import { formatDuration } from '../log/text.js';
import { certainCause } from './causes.js';
import { finish } from './finishing.js';
import { outcomeOfChild } from './outcome.js';
import { asksToStop, countStopSignal } from './patience.js';
import { startChild } from './starting.js';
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
import type { Transition } from './transition.js';

const BACKOFF_MS = { first: 100, last: 10_000 };
const STABLE_AFTER_MS = 60_000;

export function decideRestart(t: Transition, life: Running, code: number): Sweeping['next'] {
  const { state } = t;
  const { restart, maxRestarts } = state.policy;
  const { causes, stopDelivered, interrupted } = life.ending;
  if (state.now - life.since >= STABLE_AFTER_MS) state.restartsInARow = 0;
  if (causes.some(isFinal) || life.term.is !== 'none') return 'finish';
  if (isAskedToRestart(life.ending) ? life.interruptedAt !== undefined : interrupted) return 'finish';
  if (!isAskedToRestart(life.ending)) {
    // An unhealthy child has failed, whatever its code.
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
  if (isAskedToRestart(ending)) return void t.enter({ phase: 'backoff', childExitCode, ending, until: state.now });
  const backoff = Math.min(BACKOFF_MS.first * 2 ** state.restartsInARow++, BACKOFF_MS.last);
  t.enter({ phase: 'backoff', childExitCode, ending, until: t.after(backoff) });
  t.log('info', `restarting the child in ${formatDuration(backoff)}`);
}

export function advanceBackoff(t: Transition, life: Backoff): void {
  advanceRestart(t, life);
  if (t.state.life === life && t.isDue(life.until) && !t.state.isResyncing) startChild(t, life);
}

export function advanceRestart(t: Transition, life: Sweeping | Backoff): void {
  const cause = isRestarting(life) ? certainCause(t) : undefined;
  if (cause) stopBetweenStarts(t, life, { cause });
}

export function stopBetweenStarts(t: Transition, life: Sweeping | Backoff, { cause }: { cause: Cause }): void {
  if (isFinal(cause)) callOffRestart(t, life, { causes: [cause], stopDelivered: true }, cause.why);
}

export function signalBetweenStarts(t: Transition, life: Sweeping | Backoff, { signal }: SignalEvent): void {
  const isImpatient = countStopSignal(t, signal);
  if (!asksToStop(t.state, signal)) return;
  // A first TERM that comes during a stop asks for nothing new.
  if (life.phase === 'sweeping') life.hurryAt = isImpatient || !life.isStop ? t.state.now : life.hurryAt;
  // A child that we had stopped, as unhealthy or on request, has not finished, even if it left with 0.
  callOffRestart(t, life, life.ending.stopDelivered ? life.ending : { interrupted: true }, `got ${signalName(signal)}`);
}

function isRestarting(life: Sweeping | Backoff): boolean {
  return life.phase === 'backoff' || life.next === 'restart';
}

/** A server has crashed, and the job ends before its restart. It is released, just as if it had still been running. */
function callOffRestart(t: Transition, life: Sweeping | Backoff, how: Partial<Ending>, why: string): void {
  if (!isRestarting(life)) return;
  const { state } = t;
  const ending = { ...NOT_ENDING, ...how };
  state.dates = { born: state.dates.born };
  t.stamp('stopping');
  t.log('info', `not restarting the child: ${why}`);
  if (life.phase === 'backoff')
    return finish(t, outcomeOfChild(state.policy, ending, life.childExitCode), ending.causes);
  life.next = 'finish';
  life.ending = ending;
}
