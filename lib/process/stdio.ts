import { createReadStream, writeSync } from 'node:fs';
import { Writable } from 'node:stream';
import { errorCode } from '../log/errors.js';

/**
 * Node switches a pipe to non-blocking when its stream is first looked at, and the child shares that pipe. execa looks
 * as it loads, and so does Node when it closes any socket. These stand-ins leave the descriptors' flags alone.
 */
export function shieldStdio(): void {
  replace('stdin', () => createReadStream('', { fd: 0, autoClose: false }));
  replace('stdout', (nodes) => writerFor(1, nodes));
  replace('stderr', (nodes) => writerFor(2, nodes));
}

function replace(name: 'stdin' | 'stdout' | 'stderr', create: (nodes: () => unknown) => unknown): void {
  const original = Object.getOwnPropertyDescriptor(process, name);
  let stream: unknown;
  const get = (): unknown => (stream ??= create(() => original?.get?.call(process)));
  Object.defineProperty(process, name, { configurable: true, enumerable: true, get });
}

/** Node writes to a terminal through a descriptor of its own, so that stream is harmless. */
function writerFor(fd: number, nodes: () => unknown): unknown {
  return process.getBuiltinModule('node:tty').isatty(fd) ? nodes() : blockingWriter(fd);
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
