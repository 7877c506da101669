import { fstatSync } from 'node:fs';
import { errorCause } from '../../log/errors.js';
import type { Format } from './formats.js';
import { openWriter, type Writer } from './writer.js';

export const READER_LEFT = ['EPIPE', 'ECONNRESET'];
const MAX_OFFERED_BYTES = 1024 * 1024;

/** One of our own outputs, shared by every process. Writers wait for it, so a slow reader slows them and nothing piles up. */
export class Sink {
  #queue: Promise<string | void> = Promise.resolve();
  #offeredBytes = 0;
  /** The writer whose line is not finished. */
  #open: Format | undefined;

  constructor(
    private readonly writer: Writer,
    private readonly onLoss: (cause: string) => void,
  ) {}

  /**
   * A writer is known by its format. It may go on with an unfinished line, unless another has written since. Resolves
   * with false if the reader has left.
   */
  async write(format: Format, bytes: string, writer = this.writer): Promise<boolean> {
    const failure = await this.#enqueue(() => this.#render(format, bytes), writer);
    if (failure) this.onLoss(failure);
    return !READER_LEFT.includes(failure ?? '');
  }

  /** For our own messages, which cannot wait. What a stuck reader leaves no room for is dropped. */
  async offer(format: Format, bytes: string): Promise<void> {
    if (this.#offeredBytes > MAX_OFFERED_BYTES) return;
    this.#offeredBytes += bytes.length;
    await this.#enqueue(() => this.#render(format, bytes));
    this.#offeredBytes -= bytes.length;
  }

  async finishLine(format: Format): Promise<void> {
    if (this.#open === format) await this.#enqueue(() => (this.#open === format ? this.#render(format, '\n') : ''));
  }

  /** Resolves when all so far is written. */
  get idle(): Promise<unknown> {
    return this.#queue;
  }

  /** Resolves with the cause if the write failed. */
  #enqueue(render: () => string, writer = this.writer): Promise<string | void> {
    return (this.#queue = this.#queue.then(() => writer(Buffer.from(render(), 'latin1')).catch(errorCause)));
  }

  #render(format: Format, bytes: string): string {
    const text = (this.#open && this.#open !== format ? '\n' : '') + format(bytes, this.#open === format);
    if (text !== '') this.#open = text.endsWith('\n') ? undefined : format;
    return text;
  }
}

/** One sink for both if they lead to one place, where their lines could otherwise cut into each other. */
export function openSinks(isShared: boolean, onLoss: (cause: string) => void): [stdout: Sink, stderr: Sink] {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  const open = (fd: number): Sink => new Sink(openWriter(fd, isShared), onLoss);
  const stdout = open(1);
  return [stdout, out.dev === err.dev && out.ino === err.ino ? stdout : open(2)];
}
