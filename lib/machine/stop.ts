import { signalName, SIGNALS } from '../config/signals.js';
import { formatDuration } from '../log/text.js';
import type { Event } from './events.js';
import { outcomeOfChild } from './outcome.js';
import { patienceOf } from './patience.js';
import { type Cause, isDelayed, type Running, type SentSignal } from './state.js';
import type { Transition } from './transition.js';

/** How long a child that accepted a quit request has to leave by itself. */
const LINGER_MS = 2000;

/** The one way in which the wrapper comes to stop a running child, whatever the cause. */
export function requestStop(t: Transition, life: Running, { cause }: { cause: Cause }): void {
  const { policy } = t.state;
  if (life.ending.causes.length > 0) return isDelayed(life) ? startStopSequence(t, life) : undefined;
  life.ending = { ...life.ending, causes: [cause] };
  const delay = cause.kind === 'death' ? policy.stopDelay : 0;
  if (life.ending.termCameFirst) {
    // The child has had its signal. Only the deadline is new.
    t.log('info', `${cause.why}, while the child is already stopping`);
    if (delay !== 'never') life.killAt = t.after(policy.gracePeriod, t.after(delay));
  } else if (delay === 0) {
    t.log('info', `stopping the child: ${cause.why}`);
    startStopSequence(t, life);
  } else {
    t.log('info', `stopping the child ${delay === 'never' ? 'on TERM' : `in ${formatDuration(delay)}`}: ${cause.why}`);
    life.stage = { is: 'readying', until: t.after(patienceOf(policy), life.since) };
  }
}

/** Runs `--pre-stop`, or goes straight to the signal. Only a stop of our own has a deadline. */
export function startStopSequence(t: Transition, life: Running): void {
  const { policy } = t.state;
  t.stamp('stopping');
  if (life.term.is === 'held') life.term = { is: 'passed' };
  if (life.ending.causes.length > 0) life.killAt = t.after(policy.gracePeriod);
  if (!policy.actions.hasPreStop) return sendStopSignal(t, life);
  life.stage = { is: 'pre-stop' };
  // Signal 0 does nothing, but its delivery shows that the child had not ended by itself a moment ago.
  signalChild(t, life, 0, 'pre-stop');
}

export function endPreStop(t: Transition, life: Running, { task, accepted }: Event & { type: 'task-done' }): void {
  if (task !== 'pre-stop' || life.stage.is !== 'pre-stop') return;
  if (accepted) life.stage = { is: 'linger', until: t.after(LINGER_MS) };
  else sendStopSignal(t, life);
}

export function advanceStop(t: Transition, life: Running): void {
  if (life.stage.is === 'readying' && (life.readiness !== 'pending' || t.isDue(life.stage.until))) {
    life.stage = { is: 'delay', until: t.after(t.state.policy.stopDelay) };
    t.stamp('stopping');
  }
  if (life.stage.is === 'delay' && t.isDue(life.stage.until)) startStopSequence(t, life);
  if (life.stage.is === 'linger' && t.isDue(life.stage.until)) sendStopSignal(t, life);
  if (life.stage.is !== 'killed' && t.isDue(life.killAt)) kill(t, life);
}

export function sendStopSignal(t: Transition, life: Running): void {
  const { stopSignal } = t.state.policy;
  life.stage = { is: 'signalled' };
  if (stopSignal === 'none') return;
  signalChild(t, life, stopSignal, 'stop');
  // A child that is suspended could not act on the signal.
  if (life.ending.causes.length > 0) signalChild(t, life, SIGNALS.SIGCONT);
  t.log('debug', `sent ${signalName(stopSignal)}`);
}

export function signalChild(
  t: Transition,
  life: Running,
  signal: number,
  purpose: SentSignal['purpose'] = 'other',
): void {
  life.inFlight = [...life.inFlight, { signal, purpose }];
  t.emit({ type: 'signal', signal });
}

/** The oldest signal in flight found the child running. */
export function noteDelivery(t: Transition, life: Running): void {
  const [sent, ...rest] = life.inFlight;
  life.inFlight = rest;
  if (!sent || sent.purpose === 'other') return;
  const termCameFirst = life.ending.termCameFirst && sent.purpose !== 'kill';
  life.ending = { ...life.ending, stopDelivered: true, termCameFirst };
  if (sent.purpose === 'pre-stop' && life.stage.is !== 'killed') {
    t.emit({ type: 'run', task: { name: 'pre-stop', reason: outcomeOfChild(t.state.policy, life.ending, 0).reason } });
  }
}

function kill(t: Transition, life: Running): void {
  life.stage = { is: 'killed' };
  life.inFlight = [...life.inFlight, { signal: SIGNALS.SIGKILL, purpose: 'kill' }];
  t.emit({ type: 'kill' });
  t.emit({ type: 'cancel-pre-stop' });
  t.log('warn', 'the grace period is over: sending KILL');
}
