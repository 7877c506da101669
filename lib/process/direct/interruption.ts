import { SIGNALS } from '../../config/signals.js';
import { killedBy } from '../../log/exit-codes.js';

/** After Ctrl-C, bash ends a script only if the command died of INT. init/interrupt.c has the same rule. */
export class Interruption {
  #child: 'none' | 'running' | 'ended' = 'none';
  /** Since the last child started, an INT has killed it or has found none running. */
  #isUnanswered = false;
  #wasTyped = false;

  childStarted(): void {
    this.#child = 'running';
    this.#isUnanswered = this.#wasTyped = false;
  }

  childEnded(signal: NodeJS.Signals | null): void {
    this.#child = 'ended';
    this.#isUnanswered = signal === 'SIGINT';
  }

  received(isTyped: boolean): void {
    this.#isUnanswered ||= this.#child !== 'running';
    this.#wasTyped ||= isTyped;
  }

  exit(code: number): never {
    if (this.#isUnanswered && (code === killedBy(SIGNALS.SIGINT) || (this.#wasTyped && this.#child === 'ended'))) {
      // The kernel drops it for PID 1.
      process.once('exit', () => process.removeAllListeners('SIGINT').kill(process.pid, 'SIGINT'));
    }
    return process.exit(code);
  }
}
