import { awaitsEnd, type Dependency } from '../config/dependencies.js';
import { isAlive } from '../graveyard/format/peer.js';
import { TIMED_OUT, WRAPPER_FAILED } from '../log/exit-codes.js';
import { formatDuration } from '../log/text.js';
import { deathCause, failureCause } from './causes.js';
import { endProbes } from './interests.js';
import { awaitedPeers, explain, hasEnded, peerNamed, probeStatus, unmet } from './knowledge.js';
import { finish, finishUnstarted } from './outcome.js';
import type { State } from './state.js';
import type { Turn } from './turn.js';

export const REMINDER_MS = 5000;
/** How long a start waits to hear from the probes that could call it off. */
const FIRST_LOOK_MS = 2000;
const DEFAULT_PATIENCE_MS = 30_000;

export function beginWaiting(turn: Turn): void {
  const { policy } = turn.state;
  turn.setTimer('firstLook', FIRST_LOOK_MS);
  turn.setTimer('birth', policy.birthTimeout);
  turn.setTimer('appear', policy.appearTimeout);
  turn.setTimer('reminder', REMINDER_MS);
  turn.hasFreshNews();
}

export function advanceWaiting(turn: Turn): void {
  const { state } = turn;
  const missing = unmet(state, state.policy.birth, 'birth');
  runBirthClock(turn, missing);
  const decision = decide(turn, missing);
  if (!decision) remind(turn, missing);
  // Even with no peers to read: the answer comes after the signals that are queued behind this event.
  else if (turn.hasFreshNews()) decision();
}

export function startChild(turn: Turn): void {
  turn.state.phase = 'starting';
  turn.emit({ type: 'start' });
}

/** How long a wrapper that is no longer needed waits to become useful: never for ever. */
export function patienceOf({ policy }: State): number {
  return policy.birthTimeout === 'never' ? DEFAULT_PATIENCE_MS : policy.birthTimeout;
}

/** In order of precedence. A death dependency overrides all that follows, but with a stop delay it lets a start happen. */
function decide(turn: Turn, missing: Dependency[]): (() => void) | undefined {
  const { state } = turn;
  const { policy } = state;
  if (!turn.isDue('firstLook') && endProbes(state).some((probe) => !probeStatus(state, probe, 'death')))
    return undefined;

  const death = deathCause(state);
  const release = death && ((): void => finishUnstarted(turn, death));
  if (release && policy.stopDelay === 0) return release;
  const failure = failureCause(turn);
  if (failure) return release ?? (() => finishUnstarted(turn, failure));
  if (missing.length === 0) return () => startChild(turn);

  // A failed wait is the doing of those it waited for. Otherwise one of them, restarted after a long back-off, would
  // fall over this end and be away for the next wait too.
  const because = awaitedPeers(state, (peer) => peer.end?.because ?? peer.awaits);
  const fail = (exitCode: number, message: string) => (): void =>
    finish(turn, { reason: 'NeverStarted', exitCode, message, because });
  const ended = missing.filter((dependency) => hasEnded(state, dependency));
  const isRetried = policy.expectsRetries || state.origin.predecessor !== undefined;
  if (ended.length > 0 && (release || !isRetried)) {
    return release ?? fail(WRAPPER_FAILED, `a dependency can no longer hold: ${listed(state, ended)}`);
  }

  // A timeout of 0 means one look, so each probe gets its attempt.
  const isUntried = missing.some(
    (dependency) => dependency.kind !== 'peer' && !probeStatus(state, dependency, 'birth'),
  );
  if (!turn.isDue('birth') || (policy.birthTimeout === 0 && isUntried && !turn.isDue('firstLook'))) return undefined;
  const message = `timed out after ${formatDuration(patienceOf(state))} waiting for ${listed(state, missing)}`;
  if (policy.onBirthTimeout === 'fail') return release ?? fail(TIMED_OUT, message);
  return () => {
    turn.log('warn', `${message}: starting anyway`);
    startChild(turn);
  };
}

function runBirthClock(turn: Turn, missing: Dependency[]): void {
  const { state } = turn;
  const { birthTimeLeft, timers } = state;
  const isNeeded = !deathCause(state);
  if (isNeeded && state.policy.birthTimeoutPauses && missing.some((dependency) => isAtWork(state, dependency))) {
    if (timers.birth !== undefined) state.birthTimeLeft = Math.max(timers.birth - state.now, 0);
    turn.clearTimers('birth');
  } else if (timers.birth === undefined && (birthTimeLeft !== undefined || !isNeeded)) {
    turn.setTimer('birth', birthTimeLeft ?? patienceOf(state));
  }
}

/** A peer that is itself waiting for us will never end, and must not stop the clock. */
function isAtWork(state: State, dependency: Dependency): boolean {
  if (!awaitsEnd(dependency)) return false;
  if (dependency.kind !== 'peer') return probeStatus(state, dependency, 'birth')?.running === true;
  const peer = peerNamed(state, dependency.name);
  return isAlive(peer) && !peer?.awaits?.includes(state.policy.name ?? '');
}

function remind(turn: Turn, missing: Dependency[]): void {
  const { state } = turn;
  if (missing.length === 0 || state.surveying) return;
  if (!state.hasAnnouncedWait) {
    state.hasAnnouncedWait = true;
    turn.log('info', `waiting for ${missing.map(({ label }) => label).join(', ')}`);
  } else if (turn.isDue('reminder')) {
    turn.setTimer('reminder', REMINDER_MS);
    turn.log('info', `still waiting for ${listed(state, missing)}`);
  }
}

function listed(state: State, dependencies: Dependency[]): string {
  return dependencies.map((dependency) => explain(state, dependency, 'birth')).join(', ');
}
