import { isFatalSignal, signalName, SIGNALS } from '../config/signals.js';
import { killedBy } from '../log/exit-codes.js';
import { callOffRestart, isRestarting } from './aftermath.js';
import { explain, unmet } from './knowledge.js';
import { finish } from './outcome.js';
import type { SignalEvent } from './state.js';
import { act, isDelayed, signalChild, signalToStop } from './stop.js';
import type { Turn } from './turn.js';

const { SIGTERM, SIGINT, SIGHUP, SIGQUIT } = SIGNALS;
const MAX_DEFERRED = 256;

export function receiveSignal(turn: Turn, event: SignalEvent): void {
  const { state } = turn;
  const { signal } = event;
  if (state.phase === 'starting') return defer(turn, event);
  if (state.phase === 'running') return receiveWhileRunning(turn, event);

  const isFatal = isFatalSignal(signal, state.origin.ignoredSignals);
  if (state.phase === 'waiting') {
    const message = `${signalName(signal)} came before the child was started`;
    if (isFatal) finish(turn, { reason: 'NeverStarted', exitCode: killedBy(signal), message });
    else if (!event.reachedChild && !state.origin.ignoredSignals.includes(signal)) defer(turn, event);
  } else if (isRestarting(state) && isFatal && signal !== SIGHUP) {
    // HUP asks for a reload, which the restart is.
    state.termCameFirst = true;
    callOffRestart(turn, `got ${signalName(signal)}`);
  }
}

export function replayDeferred(turn: Turn): void {
  const { deferred } = turn.state;
  turn.state.deferred = [];
  for (const event of deferred) if (turn.state.phase !== 'ended') receiveSignal(turn, event);
}

export function advanceHold(turn: Turn): void {
  const { state } = turn;
  if (state.term !== 'held') return;
  const awaited = unmet(state, state.policy.hold, 'hold');
  if (turn.isDue('hold')) {
    const list = awaited.map((leaf) => explain(state, leaf, 'hold')).join(', ');
    turn.log('warn', `the hold timeout is over${list && `, without ${list}`}`);
    passTerm(turn);
  } else if (state.stage === 'none' && awaited.length === 0 && turn.hasFreshNews()) {
    passTerm(turn);
  }
}

function defer({ state }: Turn, event: SignalEvent): void {
  if (state.deferred.length < MAX_DEFERRED || isFatalSignal(event.signal, []))
    state.deferred = [...state.deferred, event];
}

function receiveWhileRunning(turn: Turn, { signal, reachedChild }: SignalEvent): void {
  const { state } = turn;
  const { hold, stopSignal } = state.policy;
  // An image's STOPSIGNAL makes the platform send that in place of TERM.
  const standsForTerm = hold.length > 0 && signal === stopSignal && !reachedChild;
  if (signal === SIGTERM || standsForTerm) return receiveTerm(turn);
  if (!reachedChild) signalChild(turn, signal);
  const isInterrupt = signal === SIGINT || signal === stopSignal || (signal === SIGQUIT && reachedChild);
  if (isInterrupt && !state.origin.ignoredSignals.includes(signal)) state.interrupted = true;
  turn.log('debug', `got ${signalName(signal)}`);
}

function receiveTerm(turn: Turn): void {
  const { state } = turn;
  const canHold = state.policy.hold.length > 0 && (state.stage === 'none' || isDelayed(state));
  if (state.term !== 'none' || !canHold) return passTerm(turn);
  state.term = 'held';
  turn.stamp('stopping');
  turn.setTimer('hold', state.policy.holdTimeout);
  const awaited = unmet(state, state.policy.hold, 'hold').map(({ label }) => label);
  turn.log('info', `got TERM: holding it${awaited.length > 0 ? ` until ${awaited.join(', ')}` : ''}`);
}

function passTerm(turn: Turn): void {
  const { state } = turn;
  const { stage, term } = state;
  state.term = 'passed';
  turn.log('info', term === 'held' ? 'passing the held TERM on' : 'got TERM: passing it on');
  if (stage === 'none') state.termCameFirst = true;
  if (stage === 'none' || isDelayed(state)) act(turn);
  // A first TERM must not overtake a quit request. A second means that someone is impatient.
  else if (stage === 'signalled' || (term === 'passed' && stage !== 'killed')) signalToStop(turn);
}
