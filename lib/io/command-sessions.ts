import { SIGNALS } from '../config/signals.js';
import { sendSignal } from './send-signal.js';

/**
 * The sessions of the hooks and probes that we have run, and whether the command itself still runs. The init adopts what
 * they leave behind, and nothing else would tell that from a daemon of the child's.
 */
export const commandSessions = new Map<number, boolean>();

let onChange = (): void => undefined;

export function whenSessionsChange(listener: () => void): void {
  onChange = listener;
}

export function noteSession(session: number, isRunning: boolean): void {
  commandSessions.set(session, isRunning);
  // The number of an empty group may be given out again.
  for (const known of commandSessions.keys()) if (!sendSignal(-known, 0)) commandSessions.delete(known);
  onChange();
}

export function killCommandSessions(sessions: Iterable<number> = commandSessions.keys()): void {
  for (const session of sessions) sendSignal(-session, SIGNALS.SIGKILL);
}
