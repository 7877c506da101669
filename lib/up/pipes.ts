import { chmodSync, constants, openSync, unlinkSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import type { Environment } from '../config/environment.js';
import { spawn } from '../io/spawn.js';

export interface Pipe {
  reader: Socket;
  writeFd: number;
}

/**
 * What Node calls a pipe is a socket, and a process that has one for its output cannot open /dev/stdout. Node has no
 * call that makes a real pipe, so this borrows mkfifo. It gives none in an image that lacks it.
 */
export async function makePipes(count: number, directory: string, env: Environment): Promise<Pipe[]> {
  if (process.platform !== 'linux') return [];
  const paths = Array.from({ length: count }, (_, index) => join(directory, `.pipe-${index}`));
  const stdio = ['ignore', 'ignore', 'ignore'] as const;
  if ((await spawn('mkfifo', paths, { env: { PATH: env.PATH }, stdio, detached: false })).failed) return [];
  return paths.map((path) => {
    // A process that has changed its user must still be able to reopen its own output.
    chmodSync(path, 0o622);
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const writeFd = openSync(path, constants.O_WRONLY);
    unlinkSync(path);
    return { reader: new Socket({ fd, readable: true, writable: false }), writeFd };
  });
}
