import { createReadStream, writeSync } from 'node:fs';
import { Writable } from 'node:stream';
import { isatty } from 'node:tty';
import { errorCode } from '../log/errors.js';

/**
 * Node switches a pipe to non-blocking when its stream is first looked at, and the child shares that pipe. execa looks
 * as it loads, and so does Node when it closes any socket. These stand-ins leave the descriptors' flags alone.
 */
export function shieldStdio(): void {
  replace('stdin', () => createReadStream('', { fd: 0, autoClose: false }));
  // Node writes to a terminal through a descriptor of its own, so those streams are harmless.
  if (!isatty(1)) replace('stdout', () => blockingWriter(1));
  if (!isatty(2)) replace('stderr', () => blockingWriter(2));
}

function replace(name: 'stdin' | 'stdout' | 'stderr', create: () => object): void {
  let stream: object | undefined;
  Object.defineProperty(process, name, { configurable: true, enumerable: true, get: () => (stream ??= create()) });
}

function blockingWriter(fd: number): Writable {
  const writer = new Writable({
    write(chunk: Buffer, _encoding, done): void {
      for (let written = 0; written < chunk.length;) {
        try {
          written += writeSync(fd, chunk, written);
        } catch (error) {
          if (errorCode(error) !== 'EAGAIN') return done(error as Error);
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
        }
      }
      done();
    },
  });
  return Object.assign(writer, { fd });
}
