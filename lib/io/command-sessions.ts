import { SIGNALS } from '../config/signals.js';
import { sendSignal } from './send-signal.js';

/**
 * The sessions of the hooks and probes that one wrapper has run. The init adopts what they leave behind, and nothing else
 * would tell that from a daemon of the child's.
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

  /** The number of an empty group may be given out again. A leader that is there after our command has ended shows that. */
  #forgetEnded(): void {
    for (const [session, isRunning] of this.known) {
      if (!sendSignal(-session, 0) || (!isRunning && sendSignal(session, 0))) this.known.delete(session);
    }
  }
}
