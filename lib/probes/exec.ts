import { closeSync, fchmodSync, fstatSync, ftruncateSync, openSync, readSync, statfsSync, unlinkSync } from 'node:fs';
import { type CommandContext, runCommand } from '../io/run-command.js';
import { attempt, errorCause } from '../log/errors.js';
import { printable, redactUrls } from '../log/text.js';
import type { ExecTarget } from '../values/targets.js';

/** /dev/shm is in memory, and is writable even in a container with a read-only root. */
const DIRECTORIES = ['/dev/shm', '/tmp'];
const KEPT_BYTES = 16 * 1024;
/** A directory with less room is not used, since a command may fail just because its write to stderr does. */
const LEAST_FREE_BYTES = 8 * 2 ** 20;
const TRIM_EVERY_MS = 20;
const LONGEST_LINE = 200;

/**
 * An unlinked file that takes a command's stderr, so that the last line can be reported. A pipe will not do: Node makes
 * its pipes from sockets, and a command whose stderr is a socket cannot open /dev/stderr.
 */
class ScratchOutput {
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
      // A command that runs as another user must be able to open the file as /dev/stderr.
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

  /** Leaves out a line whose start was cut off, since `redactUrls` would not recognise the rest of a URL. */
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

/** A command that fails says why in the last line of its stderr. */
export async function check(probe: ExecTarget, context: CommandContext, signal: AbortSignal): Promise<void> {
  let output = ScratchOutput.open();
  const closeOutput = (): void => {
    output?.close();
    output = undefined;
  };
  // A hook may start before a cancelled command has ended, and may need this descriptor.
  signal.addEventListener('abort', closeOutput);
  try {
    await runCommand(probe, { ...context, stderr: output?.fd, leftovers: 'kill' }, signal);
  } catch (error) {
    throw new Error([errorCause(error), output?.lastLine()].filter(Boolean).join(': '), { cause: error });
  } finally {
    closeOutput();
  }
}
