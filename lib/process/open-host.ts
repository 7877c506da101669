import { createReadStream, writeSync } from 'node:fs';
import { Writable } from 'node:stream';
import { IS_EXECUTABLE } from '../io/form.js';
import { errorCode } from '../log/errors.js';
import { openDirectHost } from './direct/direct-host.js';
import type { Host } from './host.js';
import { openInitHost } from './init/init-host.js';

/** Call this once, before anything else. After it, signals become events. */
export function openHost(): Promise<Host> {
  replaceStdioStreams();
  return Promise.resolve(IS_EXECUTABLE ? openInitHost() : openDirectHost());
}

/**
 * Node makes a pipe non-blocking when `process.stdout` or the like is first read, and the child shares that pipe. execa
 * reads them as it loads, and so does Node when it closes any socket. These replacements leave the descriptors' flags
 * alone.
 */
function replaceStdioStreams(): void {
  replace('stdin', () => createReadStream('', { fd: 0, autoClose: false }));
  replace('stdout', (nodesOwn) => writerFor(1, nodesOwn));
  replace('stderr', (nodesOwn) => writerFor(2, nodesOwn));
}

function replace(name: 'stdin' | 'stdout' | 'stderr', create: (nodesOwn: () => unknown) => unknown): void {
  const original = Object.getOwnPropertyDescriptor(process, name);
  let stream: unknown;
  const get = (): unknown => (stream ??= create(() => original?.get?.call(process)));
  Object.defineProperty(process, name, { configurable: true, enumerable: true, get });
}

/** Node writes to a terminal through a separate descriptor, so its own stream is harmless there. */
function writerFor(fd: number, nodesOwn: () => unknown): unknown {
  return process.getBuiltinModule('node:tty').isatty(fd) ? nodesOwn() : blockingWriter(fd);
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
