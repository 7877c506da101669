import { closeSync, fchmodSync, fstatSync, ftruncateSync, openSync, readSync, statfsSync, unlinkSync } from 'node:fs';
import { printable, redactUrls } from '../log/text.js';
import { attempt } from './attempt.js';

/** The first is in memory, and can be written to in a container whose root cannot. */
const DIRECTORIES = ['/dev/shm', '/tmp'];
const KEPT_BYTES = 16 * 1024;
/** A command whose write to stderr fails may fail for that alone. */
const LEAST_FREE_BYTES = 8 * 2 ** 20;
const TRIM_EVERY_MS = 20;
const LONGEST_LINE = 200;

/**
 * A file with no name, for an output of which only the end matters. What Node calls a pipe is a socket, and a command
 * that has one for its stderr cannot open /dev/stderr.
 */
export class ScratchOutput {
  #wasTrimmed = false;
  readonly #timer = setInterval(() => attempt(() => this.#trim()), TRIM_EVERY_MS).unref();

  private constructor(readonly fd: number) {}

  /** Undefined if there is nowhere to write. */
  static open(): ScratchOutput | undefined {
    for (const directory of DIRECTORIES) {
      const space = attempt(() => statfsSync(directory));
      if (!space || space.bavail * space.bsize < LEAST_FREE_BYTES) continue;
      const path = `${directory}/.epitaph-${Math.random().toString(36).slice(2)}`;
      const fd = attempt(() => openSync(path, 'ax+', 0o600));
      if (fd === undefined) continue;
      attempt(() => unlinkSync(path));
      // A command that runs as another user must be able to open it again.
      attempt(() => fchmodSync(fd, 0o622));
      return new ScratchOutput(fd);
    }
    return undefined;
  }

  /** The last line that is not blank, made safe to publish. */
  lastLine(): string {
    const line =
      this.#tail()
        .trimEnd()
        .split(/[\r\n]/)
        .at(-1) ?? '';
    const characters = [...redactUrls(line.trim().replaceAll('\t', ' '))];
    return printable(characters.slice(0, LONGEST_LINE).join('')) + (characters.length > LONGEST_LINE ? '...' : '');
  }

  close(): void {
    clearInterval(this.#timer);
    closeSync(this.fd);
  }

  /** It leaves out a line whose start was cut off, since the rest of a URL would not be known for a secret. */
  #tail(): string {
    const bytes = Buffer.alloc(KEPT_BYTES);
    const start = Math.max(fstatSync(this.fd).size - KEPT_BYTES, 0);
    const text = bytes.toString('utf8', 0, readSync(this.fd, bytes, 0, KEPT_BYTES, start));
    return start > 0 || this.#wasTrimmed ? text.replace(/^[^\r\n]*/, '') : text;
  }

  #trim(): void {
    if (fstatSync(this.fd).size < 64 * KEPT_BYTES) return;
    this.#wasTrimmed = true;
    ftruncateSync(this.fd);
  }
}
