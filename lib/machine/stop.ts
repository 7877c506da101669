import { signalName, SIGNALS } from '../config/signals.js';
import { formatDuration } from '../log/text.js';
import { patienceOf } from './birth.js';
import { outcomeOfChild } from './outcome.js';
import type { Cause, Purpose, State } from './state.js';
import type { Turn } from './turn.js';

/** How long a child that accepted a quit request has to leave by itself. */
const LINGER_MS = 2000;

/** Begins a stop of the wrapper's own, of a running child. */
export function beginStop(turn: Turn, cause: Cause): void {
  const { state } = turn;
  const { stopDelay, gracePeriod } = state.policy;
  const delay = cause.kind === 'death' ? stopDelay : 0;
  state.cause = cause;
  if (state.termCameFirst) {
    // The child has had its signal. Only the deadline is new.
    turn.log('info', `${cause.why}, while the child is already stopping`);
    if (delay !== 'never') turn.setTimer('kill', gracePeriod, state.now + delay);
  } else if (delay === 0) {
    turn.log('info', `stopping the child: ${cause.why}`);
    act(turn);
  } else {
    turn.log(
      'info',
      `stopping the child ${delay === 'never' ? 'on TERM' : `in ${formatDuration(delay)}`}: ${cause.why}`,
    );
    state.stage = 'readying';
    turn.setTimer('stage', patienceOf(state), state.childSince);
  }
}

export function isDelayed({ stage }: State): boolean {
  return stage === 'readying' || stage === 'delay';
}

/** Runs `--pre-stop`, or goes straight to the signal. Only a stop of our own has a deadline. */
export function act(turn: Turn): void {
  const { state } = turn;
  turn.stamp('stopping');
  turn.clearTimers('stage', 'hold');
  if (state.term === 'held') state.term = 'passed';
  if (state.cause) turn.setTimer('kill', state.policy.gracePeriod);
  if (!state.policy.hasPreStop) return signalToStop(turn);
  state.stage = 'pre-stop';
  // Signal 0 does nothing, but its delivery shows that the child had not ended by itself a moment ago.
  signalChild(turn, 0, 'pre-stop');
}

export function endPreStop(turn: Turn, accepted: boolean): void {
  if (turn.state.phase !== 'running' || turn.state.stage !== 'pre-stop') return;
  if (!accepted) return signalToStop(turn);
  turn.state.stage = 'linger';
  turn.setTimer('stage', LINGER_MS);
}

export function advanceStop(turn: Turn): void {
  const { state } = turn;
  if (state.stage === 'readying' && (state.dates.ready !== undefined || turn.isDue('stage'))) {
    state.stage = 'delay';
    turn.stamp('stopping');
    turn.setTimer('stage', state.policy.stopDelay);
  }
  if (state.stage === 'delay' && turn.isDue('stage')) act(turn);
  if (state.stage === 'linger' && turn.isDue('stage')) signalToStop(turn);
  if (turn.isDue('kill')) kill(turn, 'the grace period is over: sending KILL');
}

export function signalToStop(turn: Turn): void {
  const { state } = turn;
  const { stopSignal } = state.policy;
  state.stage = 'signalled';
  turn.clearTimers('stage');
  if (stopSignal === 'none') return;
  signalChild(turn, stopSignal, 'stop');
  // A child that is suspended could not act on the signal.
  if (state.cause) signalChild(turn, SIGNALS.SIGCONT);
  turn.log('debug', `sent ${signalName(stopSignal)}`);
}

export function signalChild(turn: Turn, signal: number, purpose: Purpose = 'other'): void {
  turn.state.inFlight = [...turn.state.inFlight, purpose];
  turn.emit({ type: 'signal', signal });
}

export function kill(turn: Turn, why: string): void {
  const { state } = turn;
  state.stage = 'killed';
  if (state.phase === 'running') state.inFlight = [...state.inFlight, 'kill'];
  turn.clearTimers('kill', 'stage');
  turn.emit({ type: 'kill' });
  turn.log('warn', why);
}

/** The oldest signal in flight found the child running. */
export function noteDelivery(turn: Turn): void {
  const { state } = turn;
  const [purpose, ...rest] = state.inFlight;
  state.inFlight = rest;
  if (purpose !== undefined && purpose !== 'other') state.acted = true;
  if (purpose === 'kill') state.termCameFirst = false;
  if (purpose === 'pre-stop' && state.stage !== 'killed') {
    turn.emit({ type: 'pre-stop', reason: outcomeOfChild(state).reason });
  }
}
