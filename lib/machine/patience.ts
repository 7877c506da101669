import type { Policy } from '../config/policy.js';
import { isFatalSignal, SIGNALS } from '../config/signals.js';
import type { State } from './state.js';
import type { Transition } from './transition.js';

export const REMINDER_MS = 5000;
const DEFAULT_PATIENCE_MS = 30_000;
/** What KILL has not ended by then is stuck in the kernel, or belongs to a user whom we may not signal. */
export const ABANDON_AFTER_MS = 5000;
/** `npm run` and `timeout` deliver one Ctrl-C or one TERM twice. */
const ECHO_MS = 50;

/** The birth timeout, for a wait that must end even if that is `never`: the job is over, and the wait only delays it. */
export function patienceOf({ birthTimeout }: Policy): number {
  return birthTimeout === 'never' ? DEFAULT_PATIENCE_MS : birthTimeout;
}

/** Counts a TERM, INT or QUIT. True if it is not the first, and so means that someone is impatient. */
export function countStopSignal({ state }: Transition, signal: number): boolean {
  if (!asksToStop(state, signal)) return false;
  const { count, at } = state.stopSignals;
  if (count > 0 && state.now - at < ECHO_MS) return false;
  state.stopSignals = { count: count + 1, at: state.now };
  return count > 0;
}

/** HUP is left out, since it asks a running program to reload. */
export function asksToStop({ origin }: State, signal: number): boolean {
  return signal !== SIGNALS.SIGHUP && isFatalSignal(signal, origin.ignoredSignals);
}

/** A Ctrl-C that an interactive program answered an hour ago has nothing to do with what happens now. */
export function isRecent({ policy, now }: State, at: number | undefined): boolean {
  return at !== undefined && (policy.gracePeriod === 'never' || now - at <= Math.max(policy.gracePeriod, REMINDER_MS));
}
