import { chmodSync, constants, mkdtempSync, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import type { Environment } from '../../config/environment.js';
import { attempt } from '../../io/attempt.js';
import { spawn } from '../../io/spawn.js';

export interface Pipe {
  reader: Socket;
  writeFd: number;
}

/**
 * What Node calls a pipe is a socket, and a process that has one for its output cannot open /dev/stdout. Node has no
 * call that makes a real pipe, so this borrows mkfifo. It gives none in an image that lacks it.
 */
export async function makeOutputPipes(parent: string, env: Environment): Promise<Pipe[]> {
  const directory = process.platform === 'linux' && attempt(() => mkdtempSync(join(parent, '.pipes-')));
  if (!directory) return [];
  const paths = [join(directory, 'stdout'), join(directory, 'stderr')];
  const stdio = ['ignore', 'ignore', 'ignore'] as const;
  const { failed } = await spawn('mkfifo', paths, { env: { PATH: env.PATH }, stdio, detached: true });
  const pipes = failed ? [] : paths.map(openPipe);
  rmSync(directory, { recursive: true, force: true });
  return pipes;
}

function openPipe(path: string): Pipe {
  // A process that has changed its user must still be able to reopen its own output.
  chmodSync(path, 0o622);
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  return { reader: new Socket({ fd, readable: true, writable: false }), writeFd: openSync(path, constants.O_WRONLY) };
}
