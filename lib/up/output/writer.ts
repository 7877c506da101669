import { fstatSync } from 'node:fs';
import { Socket } from 'node:net';
import { IS_EXECUTABLE } from '../../io/form.js';
import { writeAll } from '../../log/output.js';

export type Writer = (bytes: Buffer) => Promise<void>;

/**
 * Node cannot exit while one of its threads is stuck in a write. The init ends it anyway. The npm form writes without
 * blocking instead, unless the descriptor `isShared` with a process, which would notice. Node puts its flags back at exit.
 */
export function openWriter(fd: number, isShared: boolean): Writer {
  const stats = fstatSync(fd);
  if (IS_EXECUTABLE || stats.isFile()) return (bytes) => writeAll(fd, bytes);
  if (isShared || !(stats.isFIFO() || stats.isSocket())) return mortalWriter(fd);
  const socket = new Socket({ fd, readable: false, writable: true }).on('error', () => undefined);
  return (bytes) =>
    new Promise((resolve, reject) =>
      socket.write(bytes, (error) => (error ? reject(socket.errored ?? error) : resolve())),
    );
}

/** A signal ends Node where an exit would wait for the reader. */
function mortalWriter(fd: number): Writer {
  let isWriting = false;
  process.once('exit', () => isWriting && process.removeAllListeners('SIGTERM').kill(process.pid, 'SIGTERM'));
  return (bytes) => {
    isWriting = true;
    return writeAll(fd, bytes).finally(() => (isWriting = false));
  };
}
