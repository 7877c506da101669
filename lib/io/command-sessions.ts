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
  forgetEnded();
  onChange();
}

export function killCommandSessions(): void {
  forgetEnded();
  for (const session of commandSessions.keys()) sendSignal(-session, SIGNALS.SIGKILL);
}

/** The number of an empty group may be given out again. A leader that is there after our command has ended shows that. */
function forgetEnded(): void {
  for (const [session, isRunning] of commandSessions) {
    if (!sendSignal(-session, 0) || (!isRunning && sendSignal(session, 0))) commandSessions.delete(session);
  }
}
