import { signalName, SIGNALS } from '../config/signals.js';
import type { Relay } from '../process/child.js';
import { explain, unmetHold } from './conditions.js';
import { countStopSignal } from './patience.js';
import { isDelayed, type Running, type SignalEvent } from './state.js';
import { adoptStop, noteArrival, sendStopSignal, signalChild, startStopSequence } from './stop.js';
import type { Transition } from './transition.js';

const { SIGINT, SIGKILL, SIGQUIT, SIGTERM } = SIGNALS;

export function signalWhileRunning(t: Transition, life: Running, event: SignalEvent): void {
  const { policy, origin } = t.state;
  // A supervisor that comes late learns of signals from long ago.
  const { reachedChild, relay, at = t.state.now } = event;
  const signal = reachedChild ? event.signal : (policy.signalMap[event.signal] ?? event.signal);
  if (signal === 0) return t.log('debug', `dropped ${signalName(event.signal)}`);
  // An image's STOPSIGNAL makes the platform send that in place of TERM.
  const mayStandForTerm = policy.hold.length > 0 || policy.dropsUncaughtTerm || life.ending.causes.length > 0;
  const isTerm = signal === SIGTERM || (mayStandForTerm && signal === policy.stopSignal && !reachedChild);
  // A late one is no news from outside: the init has done what we were too slow to.
  if (relay?.isLate) return isTerm || signal === SIGKILL ? adoptStop(t, life, relay) : undefined;
  if (isTerm) countStopSignal(t, signal);
  if (isTerm) return relay ? passTerm(t, life, relay) : receiveTerm(t, life, at);
  if (relay) noteArrival(t, life, { signal: relay.as, purpose: 'other' }, relay.error);
  else if (!reachedChild) signalChild(t, life, signal);
  else if (life.childExitCode !== undefined) signalDaemons(t, life, signal);
  t.log('debug', `got ${signalName(signal)}`);
  const isInterrupt =
    [signal, event.signal].includes(SIGINT) || signal === policy.stopSignal || (signal === SIGQUIT && reachedChild);
  if (!isInterrupt || origin.ignoredSignals.includes(signal)) return;
  life.ending = { ...life.ending, interrupted: true };
  life.interruptedAt = at;
  countStopSignal(t, signal);
  if (signal === policy.stopSignal && !reachedChild) life.stopSignalAt = at;
  if (reachedChild) life.groupSignal = { signal, at };
}

export function signalForAction(t: Transition, life: Running, { signal }: { signal: number }): void {
  signalChild(t, life, signal);
}

export function advanceHold(t: Transition, life: Running): void {
  const { state } = t;
  if (life.term.is !== 'held') return;
  const awaited = unmetHold(state);
  if (t.isDue(life.term.until)) {
    const list = awaited.map((leaf) => explain(state, leaf, 'hold')).join(', ');
    t.log('warn', `the hold timeout is over${list && `, without ${list}`}`);
    passTerm(t, life);
  } else if (life.stage.is === 'none' && awaited.length === 0) {
    if (t.isResynced) passTerm(t, life);
    else t.requestResync();
  }
}

/** A terminal does not reach a successor that has a session of its own. */
function signalDaemons(t: Transition, life: Running, signal: number): void {
  life.inFlight = [...life.inFlight, { signal, purpose: 'other' }];
  t.emit({ type: 'signal-successors', signal, isFromTerminal: true });
}

function receiveTerm(t: Transition, life: Running, at: number): void {
  const { state } = t;
  const canHold = state.policy.hold.length > 0 && (life.stage.is === 'none' || isDelayed(life));
  if (life.term.is !== 'none' || !canHold) return passTerm(t, life);
  life.term = { is: 'held', until: t.after(state.policy.holdTimeout, at) };
  t.stamp('stopping');
  const awaited = unmetHold(state).map(({ label }) => label);
  t.log('info', `got TERM: holding it${awaited.length > 0 ? ` until ${awaited.join(', ')}` : ''}`);
}

function passTerm(t: Transition, life: Running, relay?: Relay): void {
  const [stage, term] = [life.stage.is, life.term.is];
  life.term = { is: 'passed' };
  t.logRoutine(term === 'held' ? 'the hold is over' : 'got TERM');
  if (stage === 'none') life.ending = { ...life.ending, termCameFirst: true };
  if (relay) adoptStop(t, life, relay);
  else if (stage === 'none' || isDelayed(life)) startStopSequence(t, life);
  // A first TERM adds nothing to a stop that is under way. A second means that someone is impatient.
  else if (term === 'passed' && stage !== 'killed') sendStopSignal(t, life);
}
