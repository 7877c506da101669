import { execFileSync } from 'node:child_process';
import { constants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import type { Reader } from './plan.js';

/** Gives both ends of a real pipe, as a shell or a container runtime would. Those that Node makes are sockets. */
export function openPipe(path: string): [reading: number, writing: number] {
  execFileSync('mkfifo', [path]);
  return [openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), openSync(path, 'w')];
}

/** Reads with those habits, until the pipe has no writer or the reader leaves. */
export async function read(fd: number, habits: Omit<Reader, 'isMerged'>, onLeave: () => void): Promise<string> {
  const pipe = new Socket({ fd, writable: false }).setEncoding('latin1');
  const chunks = pipe[Symbol.asyncIterator]() as AsyncIterator<string, undefined>;
  let text = '';
  for (let due = habits.pause; ;) {
    if (due && text.length >= due.afterBytes) {
      if (due.ms === 'for ever') break;
      await pause(due.ms);
      due = undefined;
    }
    const { value: chunk } = await chunks.next();
    if (chunk === undefined) return text;
    text += chunk;
    if (habits.msPerKiB) await pause((habits.msPerKiB * chunk.length) / 1024);
  }
  onLeave();
  pipe.destroy();
  return text;
}
