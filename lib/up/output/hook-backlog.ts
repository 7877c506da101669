/** The buffers between a hook and the reader hold more than this, so a hook that had to wait leaves at least as much. */
const FULL_BYTES = 16 * 1024;

/**
 * Tells a hook that was killed while it waited for the reader from one that was killed for its own slowness. A backlog
 * is a stretch of hooks' output in which the next piece is always there before the last is written.
 */
export class HookBacklog {
  #isOpen = false;
  #bytes = 0;
  #hasKill = false;

  constructor(private readonly onCutOff: () => void) {}

  add(bytes: number): void {
    this.#isOpen = true;
    this.#bytes += bytes;
    this.#check();
  }

  close(): void {
    this.#isOpen = this.#hasKill = false;
    this.#bytes = 0;
  }

  noteKill(): void {
    this.#hasKill = this.#isOpen;
    this.#check();
  }

  #check(): void {
    if (this.#hasKill && this.#bytes >= FULL_BYTES) this.onCutOff();
  }
}
