import { write } from 'node:fs';
import { errorCause, errorCode, Failure } from './errors.js';

const RETRY_MS = 20;
/** Text is written in pieces of a pipe's capacity, so that a reader which has stopped can be told from a slow one. */
const PIECE_BYTES = 65_536;
const STALLED_MS = 2000;

let isClosed = false;
let printing: Promise<void> | undefined;
let onProgress: (() => void) | undefined;

/** Writes to stdout. Returns false if the reader has left, which is no error, or after `closeOutput`. */
export async function print(text: string | Uint8Array): Promise<boolean> {
  if (isClosed) return false;
  try {
    await (printing = writeInPieces(typeof text === 'string' ? Buffer.from(text) : text));
    return true;
  } catch (error) {
    if (errorCode(error) === 'EPIPE') return false;
    throw new Failure(`cannot write to stdout (${errorCause(error)})`);
  }
}

/**
 * Refuses any further `print` when a subcommand is interrupted, but finishes the one under way, since half a manifest
 * may still be valid YAML. Resolves with false if the reader stopped reading before the end.
 */
export function closeOutput(): Promise<boolean> {
  isClosed = true;
  return new Promise((resolve) => {
    const stalled = setTimeout(resolve, STALLED_MS, false);
    onProgress = () => stalled.refresh();
    const finish = (): void => {
      clearTimeout(stalled);
      resolve(true);
    };
    Promise.resolve(printing).then(finish, finish);
  });
}

async function writeInPieces(bytes: Uint8Array): Promise<void> {
  for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
    await writeAll(1, bytes.subarray(start, start + PIECE_BYTES));
    onProgress?.();
  }
}

/**
 * Writes off the event loop, so that a full pipe stops no timer. It avoids `process.stdout` and `process.stderr`,
 * which would switch a pipe that we share with the child to non-blocking.
 */
export function writeAll(fd: number, bytes: Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    const writeFrom = (offset: number): void => {
      if (offset >= bytes.length) return resolve();
      write(fd, bytes, offset, bytes.length - offset, null, (error, written) => {
        if (!error) writeFrom(offset + written);
        else if (error.code === 'EAGAIN') setTimeout(writeFrom, RETRY_MS, offset);
        else reject(error);
      });
    };
    writeFrom(0);
  });
}

/** Call this only if stdout is a terminal. */
export function terminalSize(): [columns: number, rows: number] {
  const stream = new (process.getBuiltinModule('node:tty').WriteStream)(1);
  const { columns, rows } = stream;
  stream.destroy();
  return [columns, rows];
}
