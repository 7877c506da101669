import { fstatSync } from 'node:fs';
import { errorCause } from '../../log/errors.js';
import type { Format } from './formats.js';
import { openWriter, type Writer } from './writer.js';

const READER_LEFT = ['EPIPE', 'ECONNRESET'];
const MAX_OFFERED_BYTES = 1024 * 1024;

/** One of our own outputs, shared by every process. Writers wait for it, so a slow reader slows them and nothing piles up. */
export class Sink {
  #queue = Promise.resolve();
  #offeredBytes = 0;
  /** Why nothing more can be written. */
  #failure: string | undefined;
  #hasReportedLoss = false;
  /** The writer whose line is not finished. */
  #open: Format | undefined;

  constructor(
    private readonly writer: Writer,
    private readonly onLoss: (cause: string) => void,
  ) {}

  /** A writer is known by its format. It may go on with an unfinished line, unless another has written since. */
  async write(format: Format, bytes: string): Promise<void> {
    await this.#enqueue(() => this.#render(format, bytes));
    if (this.#failure === undefined || this.#hasReportedLoss || READER_LEFT.includes(this.#failure)) return;
    this.#hasReportedLoss = true;
    this.onLoss(this.#failure);
  }

  /** For logs and hooks, which cannot wait. What a stuck reader leaves no room for is dropped, and is no loss of output. */
  async offer(format: Format, bytes: string): Promise<void> {
    if (this.#offeredBytes > MAX_OFFERED_BYTES) return;
    this.#offeredBytes += bytes.length;
    await this.#enqueue(() => this.#render(format, bytes));
    this.#offeredBytes -= bytes.length;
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
    return (this.#queue = this.#queue.then(() => (this.#failure ? undefined : this.#send(render()))));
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
      this.#failure = errorCause(error);
    }
  }
}

/** One sink for both if they lead to one place, where their lines could otherwise cut into each other. */
export function openSinks(isShared: boolean, onLoss: (cause: string) => void): [stdout: Sink, stderr: Sink] {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  const open = (fd: number): Sink => new Sink(openWriter(fd, isShared), onLoss);
  const stdout = open(1);
  return [stdout, out.dev === err.dev && out.ino === err.ino ? stdout : open(2)];
}
