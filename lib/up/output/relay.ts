import type { Readable } from 'node:stream';
import { now } from '../../io/clock.js';
import type { Format } from './formats.js';
import type { Sink } from './sink.js';

/** An unfinished line is kept back in the hope of its end, but for no more than this many bytes, or this long a silence. */
const MAX_HELD_BYTES = 64 * 1024;
const MAX_SILENCE_MS = 500;
/** Once the process has ended, only an orphan can add to the pipe. What was in it by then is less than this. */
const MAX_BYTES_AFTER_EXIT = 2 * 1024 * 1024;
const PATIENCE_AFTER_EXIT_MS = 100;

/** Copies a process's output until it ends, or until `exited` has resolved and the pipe has been emptied. */
export async function relay(stream: Readable, sink: Sink, format: Format, exited: Promise<unknown>): Promise<void> {
  let held = '';
  for await (const chunk of chunksOf(stream, exited, () => held !== '')) {
    const bytes = held + (chunk?.toString('latin1') ?? '');
    const lines = bytes.lastIndexOf('\n') + 1;
    const end = chunk && bytes.length - lines <= MAX_HELD_BYTES ? lines : bytes.length;
    held = bytes.slice(end);
    if (end > 0) await sink.write(format, bytes.slice(0, end));
  }
  await (held === '' ? sink.finishLine(format) : sink.write(format, `${held}\n`));
}

/** Yields nothing in place of a chunk after a silence, if `isHolding`. */
async function* chunksOf(
  stream: Readable,
  exited: Promise<unknown>,
  isHolding: () => boolean,
): AsyncGenerator<Buffer | undefined> {
  let wake = (): void => undefined;
  let afterExit: { bytes: number; ms: number } | undefined;
  for (const event of ['readable', 'close', 'error']) stream.on(event, () => wake());
  void exited.then(() => {
    afterExit = { bytes: MAX_BYTES_AFTER_EXIT, ms: PATIENCE_AFTER_EXIT_MS };
    wake();
  });
  /** False if the time passed first. */
  const hasNews = (ms: number | undefined): Promise<boolean> =>
    new Promise((resolve) => {
      // Timers run before reads, so on a busy machine the pipe is given one more turn.
      const timer = ms === undefined ? undefined : setTimeout(() => setImmediate(resolve, false), ms);
      wake = () => {
        clearTimeout(timer);
        resolve(true);
      };
    });

  for (;;) {
    const chunk = stream.read() as Buffer | null;
    if (chunk) {
      yield chunk;
      if (afterExit && (afterExit.bytes -= chunk.length) < 0) break;
    } else if (stream.destroyed) break;
    else if (afterExit) {
      const start = now();
      if (!(await hasNews(Math.max(afterExit.ms, 0)))) break;
      afterExit.ms -= now() - start;
    } else if (!(await hasNews(isHolding() ? MAX_SILENCE_MS : undefined))) yield undefined;
  }
  stream.destroy();
}
