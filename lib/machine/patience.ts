import type { Policy } from '../config/config.js';

export const REMINDER_MS = 5000;
const DEFAULT_PATIENCE_MS = 30_000;

/** The birth timeout, for a wait that must end even if that is `never`: the job is over, and the wait only delays it. */
export function patienceOf({ birthTimeout }: Policy): number {
  return birthTimeout === 'never' ? DEFAULT_PATIENCE_MS : birthTimeout;
}
