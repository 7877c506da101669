import { SIGNALS } from '../../config/signals.js';
import { now } from '../../io/clock.js';
import { killedBy } from '../../log/exit-codes.js';
import type { ProcessEvents } from '../events.js';
import type { ProcessTree } from './process-tree.js';
import { sendSignal } from '../../io/send-signal.js';

const FIRST_POLL_MS = 2;
const SLOWEST_POLL_MS = 50;
/** What KILL has not ended by then is stuck in the kernel, or belongs to a user whom we may not signal. */
const ABANDON_AFTER_MS = 5000;

/** Sees one child's descendants off. It polls only between that child's exit and the end of the last of them. */
export class Sweep {
  #killedAt: number | undefined;
  #childExited = false;
  #finished = false;

  constructor(
    private readonly processTree: ProcessTree,
    private readonly events: ProcessEvents,
  ) {}

  childExited(code: number): void {
    if (this.#childExited) return;
    this.#childExited = true;
    const leftovers = this.processTree().length > 0;
    this.events.emit({ type: 'child-exited', code, leftovers });
    if (leftovers) this.#pollIn(FIRST_POLL_MS);
    else this.#finished = true;
  }

  signal(signal: number, except?: number): void {
    for (const pid of this.#members()) if (pid !== except) sendSignal(pid, signal);
  }

  terminate(): void {
    const members = this.#members();
    for (const signal of [SIGNALS.SIGTERM, SIGNALS.SIGCONT]) for (const pid of members) sendSignal(pid, signal);
  }

  kill(): void {
    this.#killedAt ??= now();
    this.signal(SIGNALS.SIGKILL);
    // A child that outlives KILL becomes one of its own leftovers, and is abandoned with them.
    if (!this.#childExited) setTimeout(() => this.childExited(killedBy(SIGNALS.SIGKILL)), ABANDON_AFTER_MS);
  }

  #members(): number[] {
    return this.#finished ? [] : this.processTree();
  }

  #pollIn(delay: number): void {
    setTimeout(() => {
      const members = this.processTree();
      const overdue = this.#killedAt !== undefined && now() - this.#killedAt > ABANDON_AFTER_MS;
      if (this.#killedAt !== undefined) for (const pid of members) sendSignal(pid, SIGNALS.SIGKILL);
      if (members.length > 0 && !overdue) return this.#pollIn(Math.min(delay * 2, SLOWEST_POLL_MS));
      this.#finished = true;
      this.events.emit({ type: 'leftovers-gone', abandoned: members.length > 0 });
    }, delay);
  }
}
