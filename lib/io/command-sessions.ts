import { SIGNALS } from '../config/signals.js';
import { sendSignal } from './send-signal.js';

/**
 * The sessions of the hooks and probes that we have run. The init adopts what they leave behind, and nothing else would
 * tell that from a daemon of the child's.
 */
export const commandSessions = new Set<number>();

/** The number of an empty group may be given out again. */
export function forgetEmptySessions(): void {
  for (const session of commandSessions) if (!sendSignal(-session, 0)) commandSessions.delete(session);
}

export function killCommandSessions(): void {
  for (const session of commandSessions) sendSignal(-session, SIGNALS.SIGKILL);
}
