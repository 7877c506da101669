import { fstatSync } from 'node:fs';
import { Socket } from 'node:net';
import { errorCause } from '../../log/errors.js';
import { writeAll } from '../../log/output.js';
import type { Format } from './formats.js';

type Writer = (bytes: Buffer) => Promise<void>;

const READER_LEFT = ['EPIPE', 'ECONNRESET'];
const MAX_OFFERED_BYTES = 1024 * 1024;

/** One of our own outputs, shared by every process. Writers wait for it, so a slow reader slows them and nothing piles up. */
export class Sink {
  #queue = Promise.resolve();
  #offeredBytes = 0;
  #isBroken = false;
  /** The writer whose line is not finished. */
  #open: Format | undefined;

  constructor(
    private readonly writer: Writer,
    private readonly onLoss: (cause: string) => void,
  ) {}

  /** A writer is known by its format. It may go on with an unfinished line, unless another has written since. */
  write(format: Format, bytes: string): Promise<void> {
    return this.#enqueue(() => this.#render(format, bytes));
  }

  /** For our own messages, which cannot wait. What a stuck reader leaves no room for is dropped. */
  offer(format: Format, bytes: string): void {
    if (this.#offeredBytes > MAX_OFFERED_BYTES) return;
    this.#offeredBytes += bytes.length;
    void this.write(format, bytes).then(() => (this.#offeredBytes -= bytes.length));
  }

  finishLine(format: Format): Promise<void> {
    return this.#open === format
      ? this.#enqueue(() => (this.#open === format ? this.#render(format, '\n') : ''))
      : Promise.resolve();
  }

  /** Resolves when all so far is written. */
  get idle(): Promise<void> {
    return this.#queue;
  }

  #enqueue(render: () => string): Promise<void> {
    return (this.#queue = this.#queue.then(() => (this.#isBroken ? undefined : this.#send(render()))));
  }

  #render(format: Format, bytes: string): string {
    const text = (this.#open && this.#open !== format ? '\n' : '') + format(bytes, this.#open === format);
    if (text !== '') this.#open = text.endsWith('\n') ? undefined : format;
    return text;
  }

  async #send(bytes: string): Promise<void> {
    try {
      await this.writer(Buffer.from(bytes, 'latin1'));
    } catch (error) {
      // The work goes on without its audience.
      this.#isBroken = true;
      if (!READER_LEFT.includes(errorCause(error))) this.onLoss(errorCause(error));
    }
  }
}

/**
 * One sink for both if they lead to one place, where their lines could otherwise cut into each other.
 *
 * Node cannot exit while one of its threads is stuck in a write. The init ends it anyway. The npm form writes without
 * blocking instead, if no process shares the descriptor. Node puts its flags back at exit.
 */
export function openSinks(mayUnblock: boolean, onLoss: (cause: string) => void): [stdout: Sink, stderr: Sink] {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  const open = (fd: number): Sink => new Sink(openWriter(fd, mayUnblock), onLoss);
  const stdout = open(1);
  return [stdout, out.dev === err.dev && out.ino === err.ino ? stdout : open(2)];
}

function openWriter(fd: number, mayUnblock: boolean): Writer {
  const stats = fstatSync(fd);
  if (!mayUnblock || !(stats.isFIFO() || stats.isSocket())) return (bytes) => writeAll(fd, bytes);
  const socket = new Socket({ fd, readable: false, writable: true }).on('error', () => undefined);
  return (bytes) =>
    new Promise((resolve, reject) => socket.write(bytes, (error) => (error ? reject(error) : resolve())));
}
