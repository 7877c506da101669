import { fstatSync } from 'node:fs';
import { Socket } from 'node:net';
import { IS_EXECUTABLE } from '../../io/form.js';
import { errorCause } from '../../log/errors.js';
import { writeAll } from '../../log/output.js';
import type { Format } from './formats.js';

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
   * `format` identifies the writer, which may continue its unfinished line unless another has written since. Resolves
   * with false if the reader has left.
   */
  async write(format: Format, bytes: string, writer = this.writer): Promise<boolean> {
    const failure = await this.#enqueue(() => this.#render(format, bytes), writer);
    if (failure) this.onLoss(failure);
    return !READER_LEFT.includes(failure ?? '');
  }

  /** Writes a log line, which cannot wait. Once a stuck reader has let 1 MiB pile up, further lines are dropped. */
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

/** stdout and stderr share a sink if they lead to the same file, since their lines could otherwise cut into each other. */
export function openSinks(isShared: boolean, onLoss: (cause: string) => void): [stdout: Sink, stderr: Sink] {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  const open = (fd: number): Sink => new Sink(openWriter(fd, isShared), onLoss);
  const stdout = open(1);
  return [stdout, out.dev === err.dev && out.ino === err.ino ? stdout : open(2)];
}

type Writer = (bytes: Buffer) => Promise<void>;

/**
 * Node cannot exit while one of its threads is stuck in a write. The init ends it anyway. The npm package writes without
 * blocking instead, unless the descriptor `isShared` with a process, which would notice. Node puts its flags back at exit.
 */
function openWriter(fd: number, isShared: boolean): Writer {
  const stats = fstatSync(fd);
  if (IS_EXECUTABLE || stats.isFile()) return (bytes) => writeAll(fd, bytes);
  if (isShared || !(stats.isFIFO() || stats.isSocket())) return interruptibleWriter(fd);
  const socket = new Socket({ fd, readable: false, writable: true }).on('error', () => undefined);
  return (bytes) =>
    new Promise((resolve, reject) =>
      socket.write(bytes, (error) => (error ? reject(socket.errored ?? error) : resolve())),
    );
}

/** An exit during a write would wait for the reader, so the process kills itself instead. */
function interruptibleWriter(fd: number): Writer {
  let isWriting = false;
  process.once('exit', () => isWriting && process.removeAllListeners('SIGTERM').kill(process.pid, 'SIGTERM'));
  return (bytes) => {
    isWriting = true;
    return writeAll(fd, bytes).finally(() => (isWriting = false));
  };
}
