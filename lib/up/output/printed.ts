// What `up` remembers of a process's output: its last lines for the report, and the texts that `log:` probes wait for.
import { StringDecoder } from 'node:string_decoder';
import { stripVTControlCharacters } from 'node:util';
import { deferred } from '../../io/tasks.js';
import { CI_COMMAND } from './formats.js';

const KEPT_BYTES = 8 * 1024;
const KEPT_LINES = 20;
/** A text may span two reads, with colour codes between its letters. */
const OVERLAP = 4096;

export class Printed {
  /** Each stream has at most one unfinished line, which joins `#lines` when it ends. Both are bytes, held as latin1. */
  readonly #unfinished = new Map<number, string>();
  #lines = '';
  readonly #searches = new Map<number, { decoder: StringDecoder; tail: string }>();
  readonly #awaited = new Map<string, ReturnType<typeof deferred>>();
  readonly #unseen = new Set<string>();
  readonly #behind = new Set<number>();
  #drained: ReturnType<typeof deferred> | undefined;

  constructor(private readonly texts: readonly string[]) {
    this.restart();
  }

  /** What an earlier child printed does not make the next one ready. */
  restart(): void {
    this.#searches.clear();
    for (const text of this.texts) {
      this.#awaited.set(text, deferred());
      this.#unseen.add(text);
    }
  }

  readonly when = async (text: string): Promise<void> => this.#awaited.get(text)?.promise;

  /** With a slow reader, a line of the last child may still be on its way, and would make the next child ready. */
  async whenDrained(): Promise<void> {
    while (this.texts.length > 0 && this.#behind.size > 0) await (this.#drained = deferred()).promise;
  }

  /** Says whether more of a stream is waiting to be read. */
  setBehind(fd: number, isBehind: boolean): void {
    if (isBehind) this.#behind.add(fd);
    else if (this.#behind.delete(fd)) this.#drained?.resolve();
  }

  add(fd: number, chunk: Buffer): void {
    const isCut = chunk.length > KEPT_BYTES;
    const bytes = isCut ? chunk.toString('latin1', chunk.length - KEPT_BYTES) : chunk.toString('latin1');
    const all = (isCut ? '' : (this.#unfinished.get(fd) ?? '')) + bytes;
    const end = all.lastIndexOf('\n') + 1;
    this.#lines = (this.#lines + all.slice(0, end)).slice(-KEPT_BYTES);
    this.#unfinished.set(fd, all.slice(end).slice(-KEPT_BYTES));
    if (this.#unseen.size > 0) this.#search(fd, chunk);
  }

  /** The last lines that are not blank, as a terminal would have left them, without colours. */
  lastLines(): string[] {
    const bytes = [this.#lines, ...this.#unfinished.values()].join('\n');
    const lines = stripVTControlCharacters(Buffer.from(bytes, 'latin1').toString()).split('\n');
    // The oldest line has lost its start, unless it is the only one.
    const whole =
      this.#lines.length === KEPT_BYTES && this.#lines.indexOf('\n') < KEPT_BYTES - 1 ? lines.slice(1) : lines;
    return (
      whole
        .map((line) => line.trimEnd().split('\r').at(-1) ?? '')
        // A command for the CI system may hold a secret, and means nothing to a reader.
        .filter((line) => line !== '' && !CI_COMMAND.test(line))
        .slice(-KEPT_LINES)
    );
  }

  #search(fd: number, chunk: Buffer): void {
    const { decoder, tail } = this.#searches.get(fd) ?? { decoder: new StringDecoder(), tail: '' };
    const raw = tail + decoder.write(chunk);
    const plain = stripVTControlCharacters(raw);
    this.#searches.set(fd, { decoder, tail: raw.slice(-OVERLAP) });
    for (const text of this.#unseen) {
      if (!plain.includes(text)) continue;
      this.#unseen.delete(text);
      this.#awaited.get(text)?.resolve();
    }
  }
}
