import { SIGNALS } from '../config/signals.js';
import { sendSignal } from './send-signal.js';

/**
 * The sessions of the hooks and probes that one wrapper has run. The init adopts the processes that they leave
 * behind, and only the session id tells those from a daemon that the child started.
 */
export class CommandSessions {
  /** For each session, whether the command itself still runs. */
  readonly known = new Map<number, boolean>();
  onChange = (): void => undefined;

  note(session: number, isRunning: boolean): void {
    this.known.set(session, isRunning);
    this.#forgetEnded();
    this.onChange();
  }

  killAll(): void {
    this.#forgetEnded();
    for (const session of this.known.keys()) sendSignal(-session, SIGNALS.SIGKILL);
  }

  /**
   * Forgets empty groups, and groups whose id has been reused, which shows as a live leader after the command has
   * ended.
   */
  #forgetEnded(): void {
    for (const [session, isRunning] of this.known) {
      if (!sendSignal(-session, 0) || (!isRunning && sendSignal(session, 0))) this.known.delete(session);
    }
  }
}
