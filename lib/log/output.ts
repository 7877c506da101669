import { write } from 'node:fs';
import { errorCause, errorCode, Failure } from './errors.js';

const RETRY_MS = 20;

/** Writes to stdout. False if the reader has left, which is no error. */
export async function print(text: string | Uint8Array): Promise<boolean> {
  try {
    await writeAll(1, typeof text === 'string' ? Buffer.from(text) : text);
    return true;
  } catch (error) {
    if (errorCode(error) === 'EPIPE') return false;
    throw new Failure(`cannot write to stdout (${errorCause(error)})`);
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
