import { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { getSystemErrorName } from 'node:util';
import { deferred } from '../../io/deferred.js';
import type { MemberListener, Source } from '../members.js';

/** The sizes of `struct news` and `struct piece`. */
const NEWS_BYTES = 16;
const PIECE_BYTES = 8;

/** One output of a process, which its init reads and writes for us: see init/output.c. */
export function openMemberOutput(fd: number, onLoss: MemberListener['outputLost']): Source {
  const socket = new Socket({ fd, readable: true, writable: true });
  // The init sends no more than it can hold.
  const stream = new Readable({ read: () => undefined });
  let unread: Buffer = Buffer.alloc(0);
  let hasEnded = false;
  let isFirstNews = true;
  const foundIdle = deferred();
  let onShown: (() => void) | undefined;

  socket.on('data', (chunk: Buffer) => {
    unread = unread.length === 0 ? chunk : Buffer.concat([unread, chunk]);
    while (unread.length >= NEWS_BYTES) {
      const [size = 0, error, isShown, isLast] = [0, 4, 8, 12].map((offset) => unread.readUInt32LE(offset));
      if (unread.length < NEWS_BYTES + size) return;
      if (size > 0) stream.push(unread.subarray(NEWS_BYTES, NEWS_BYTES + size));
      unread = unread.subarray(NEWS_BYTES + size);
      if (error) onLoss(getSystemErrorName(-error));
      if (isFirstNews && size === 0) foundIdle.resolve();
      isFirstNews = false;
      if (isShown) answer();
      if (isLast) end();
    }
  });
  socket.on('error', () => undefined);
  socket.on('close', () => {
    if (!hasEnded || onShown) onLoss(INIT_GONE);
    answer();
    end();
  });

  function answer(): void {
    onShown?.();
    onShown = undefined;
  }

  function end(): void {
    if (!hasEnded) stream.push(null);
    hasEnded = true;
  }

  function show(bytes: Buffer, replaces: number): Promise<void> {
    if (socket.closed) return Promise.resolve(onLoss(INIT_GONE));
    const head = Buffer.alloc(PIECE_BYTES);
    head.writeUInt32LE(bytes.length, 0);
    head.writeUInt32LE(replaces, 4);
    socket.cork();
    socket.write(head);
    socket.write(bytes);
    socket.uncork();
    return new Promise((resolve) => (onShown = resolve));
  }

  return { stream, show, foundIdle: foundIdle.promise };
}

export const INIT_GONE = 'the init of a process has gone';
