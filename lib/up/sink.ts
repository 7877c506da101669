import { fstatSync } from 'node:fs';
import { Socket } from 'node:net';
import { errorCause } from '../log/errors.js';
import type { Log } from '../log/logger.js';
import { writeAll } from '../log/output.js';
import type { Host } from '../process/host.js';

type Writer = (bytes: Buffer) => Promise<void>;

const NEWLINE = Buffer.from('\n');
const READER_LEFT = ['EPIPE', 'ECONNRESET'];

/** One of our own outputs, shared by every process. Writers wait for it, so a slow reader slows them and nothing piles up. */
export class Sink {
  #queue = Promise.resolve();
  #broken = false;
  /** The prefix of the writer whose line is not finished. */
  #open: Buffer | undefined;

  constructor(
    private readonly writer: Writer,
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
      await this.writer(bytes);
    } catch (error) {
      // The work goes on without its audience.
      this.#broken = true;
      if (!READER_LEFT.includes(errorCause(error)))
        this.log('warn', `cannot write output (${errorCause(error)}): the rest is lost`);
    }
  }
}

/** One sink for both if they lead to one place, where their lines could otherwise cut into each other. */
export function openSinks(host: Host, log: Log): [stdout: Sink, stderr: Sink] {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  const stdout = new Sink(openWriter(1, host), log);
  return [stdout, out.dev === err.dev && out.ino === err.ino ? stdout : new Sink(openWriter(2, host), log)];
}

/**
 * Node cannot exit while one of its threads is stuck in a write. The init ends it anyway. The npm form writes without
 * blocking instead, which it can afford: no process of ours shares the descriptor, and Node puts its flags back at exit.
 */
function openWriter(fd: number, { form }: Host): Writer {
  const stats = fstatSync(fd);
  if (form !== 'npm' || !(stats.isFIFO() || stats.isSocket())) return (bytes) => writeAll(fd, bytes);
  const socket = new Socket({ fd, readable: false, writable: true }).on('error', () => undefined);
  return (bytes) =>
    new Promise((resolve, reject) => socket.write(bytes, (error) => (error ? reject(error) : resolve())));
}
