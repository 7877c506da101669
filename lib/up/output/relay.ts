import type { Readable } from 'node:stream';
import { now } from '../../io/time.js';
import type { OutputSource } from '../../process/members.js';
import type { Format } from './formats.js';
import type { Sink } from './sink.js';

/** An unfinished line is kept back for its end, up to this size. init/output.c holds no more. */
const MAX_LINE_BYTES = 2 * 1024 * 1024;
/** Once the process has ended, only an orphan can add to the pipe. What was in it by then is less than this. */
const MAX_BYTES_AFTER_EXIT = 2 * 1024 * 1024;
const PATIENCE_AFTER_EXIT_MS = 100;

interface RelayOptions {
  sink: Sink;
  format: Format;
  /** How long an unfinished line waits for its end. */
  patience: number;
  exited: Promise<unknown>;
  backlog: HookBacklog | undefined;
  /** The bytes must stay as they are, so an unfinished last line gets no end. */
  isRaw: boolean;
  observer: { add(chunk: Buffer): void; setBehind(isBehind: boolean): void } | undefined;
}

/** Copies a process's output until it ends, or until `exited` has resolved and the pipe has been emptied. */
export async function relay(
  { stream, show, nothingPending, missed }: OutputSource,
  options: RelayOptions,
): Promise<void> {
  const { sink, format, patience, exited, backlog, isRaw, observer } = options;
  void missed?.then((bytes) => observer?.add(bytes));
  if (backlog && nothingPending) {
    // An init that is stuck in a write sends nothing, so its silence may hide a backlog.
    backlog.add(0);
    void nothingPending.then(() => backlog.close());
  }
  let held = '';
  let due: number | undefined;
  // An init closes the stream itself after the last byte, so only the npm package has to watch for the exit.
  for await (const chunk of chunksOf(stream, show ? undefined : exited, () => due && due - now())) {
    if (chunk) observer?.add(chunk);
    observer?.setBehind(true);
    backlog?.add(chunk?.length ?? 0);
    const lines = (chunk?.lastIndexOf('\n') ?? -1) + 1;
    const rest = lines > 0 ? (chunk?.length ?? 0) - lines : held.length + (chunk?.length ?? 0);
    const bytes = held + (chunk?.toString('latin1') ?? '');
    const end = chunk && rest <= MAX_LINE_BYTES ? bytes.length - rest : bytes.length;
    held = bytes.slice(end);
    if (end > 0) {
      due = undefined;
      const hasReader = await sink.write(format, bytes.slice(0, end), show && ((shown) => show(shown, end)));
      // Closing the pipe gives its writers SIGPIPE.
      if (!hasReader) return void stream.destroy();
    }
    if (stream.readableLength === 0) backlog?.close();
    observer?.setBehind(stream.readableLength > 0);
    if (held !== '') due ??= now() + patience;
  }
  if (held === '' && !isRaw) await sink.finishLine(format);
  if (held !== '') await sink.write(format, isRaw ? held : `${held}\n`, show && ((shown) => show(shown, held.length)));
}

/** Yields undefined if no chunk comes within `timeLeft`. */
async function* chunksOf(
  stream: Readable,
  exited: Promise<unknown> | undefined,
  timeLeft: () => number | undefined,
): AsyncGenerator<Buffer | undefined> {
  let wake = (): void => undefined;
  let afterExit: { bytes: number; ms: number } | undefined;
  for (const event of ['readable', 'close', 'error']) stream.on(event, () => wake());
  void exited?.then(() => {
    afterExit = { bytes: MAX_BYTES_AFTER_EXIT, ms: PATIENCE_AFTER_EXIT_MS };
    wake();
  });
  /** False if the time passed first. */
  const hasNews = (ms: number | undefined): Promise<boolean> =>
    new Promise((resolve) => {
      // Timers run before reads, so on a busy machine the pipe is given one more turn.
      const timer = ms === undefined ? undefined : setTimeout(() => setImmediate(resolve, false), Math.max(ms, 0));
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
      if (!(await hasNews(afterExit.ms))) break;
      afterExit.ms -= now() - start;
    } else if (!(await hasNews(timeLeft()))) yield undefined;
  }
  stream.destroy();
}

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
