import { fstatSync } from 'node:fs';
import { errorCause, errorCode } from '../log/errors.js';
import type { Log } from '../log/logger.js';
import { writeAll } from '../log/output.js';

const NEWLINE = Buffer.from('\n');

/** One of our own outputs, shared by every process. Writers wait for it, so a slow reader slows them and nothing piles up. */
export class Sink {
  #queue = Promise.resolve();
  #broken = false;
  /** The prefix of the writer whose line is not finished. */
  #open: Buffer | undefined;

  constructor(
    private readonly fd: number,
    private readonly log: Log,
  ) {}

  /** A writer is known by its prefix. It may go on with an unfinished line, unless another has written since. */
  write(prefix: Buffer, bytes: Buffer): Promise<void> {
    return this.#enqueue(() => this.#prefixed(prefix, bytes));
  }

  finishLine(prefix: Buffer): Promise<void> {
    return this.#enqueue(() => (this.#open === prefix ? this.#prefixed(prefix, NEWLINE) : Buffer.alloc(0)));
  }

  #enqueue(render: () => Buffer): Promise<void> {
    this.#queue = this.#queue.then(() => (this.#broken ? undefined : this.#send(render())));
    return this.#queue;
  }

  #prefixed(prefix: Buffer, bytes: Buffer): Buffer {
    const parts: Buffer[] = this.#open && this.#open !== prefix ? [NEWLINE] : [];
    for (let start = 0; start < bytes.length;) {
      const end = bytes.indexOf(0x0a, start) + 1 || bytes.length;
      if (start > 0 || this.#open !== prefix) parts.push(prefix);
      parts.push(bytes.subarray(start, end));
      start = end;
    }
    this.#open = bytes.at(-1) === 0x0a ? undefined : prefix;
    return Buffer.concat(parts);
  }

  async #send(bytes: Buffer): Promise<void> {
    try {
      await writeAll(this.fd, bytes);
    } catch (error) {
      // The work goes on without its audience.
      this.#broken = true;
      if (errorCode(error) !== 'EPIPE')
        this.log('warn', `cannot write output (${errorCause(error)}): the rest is lost`);
    }
  }
}

/** One sink for both if they lead to one place, where their lines could otherwise cut into each other. */
export function openSinks(log: Log): [stdout: Sink, stderr: Sink] {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  const stdout = new Sink(1, log);
  return [stdout, out.dev === err.dev && out.ino === err.ino ? stdout : new Sink(2, log)];
}
