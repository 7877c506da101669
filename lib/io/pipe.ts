import { closeSync, constants, fchmodSync, fchownSync, fstatSync, openSync, unlinkSync } from 'node:fs';
import { Socket } from 'node:net';
import { attempt } from '../log/errors.js';
import type { Environment } from '../values/basic.js';
import { hasSpareDescriptors } from './descriptors.js';
import { type RunAs, runTool } from './spawn.js';

const { O_NOFOLLOW, O_NONBLOCK, O_RDONLY, O_RDWR } = constants;

interface PipeOptions {
  /** Without it, the system's mkfifo is used. */
  init: string | undefined;
  env: Environment;
  runAs?: RunAs | undefined;
}

/**
 * A named pipe for a command's output. Node makes its own pipes from sockets, and a command whose output is a socket
 * cannot open /dev/stderr. The name lets a new supervisor go on reading.
 */
export class Pipe {
  #hasWriteEnd = true;

  private constructor(
    readonly reader: Socket,
    readonly writeEnd: number,
  ) {}

  /** Undefined if the file system has no named pipes, or no room. */
  static async create(path: string, { init, env, runAs }: PipeOptions): Promise<Pipe | undefined> {
    if (!hasSpareDescriptors(5)) return undefined;
    await (init
      ? runTool(init, [path], { env, detached: false, argv0: 'epitaph:mkfifo' })
      : runTool('mkfifo', ['-m', '600', path], { env, detached: false }));
    // The command holds a reader too, so it is not killed by SIGPIPE while there is no supervisor.
    const writeEnd = openFifo(path, O_RDWR);
    if (writeEnd === undefined) return undefined;
    const reader = readPipe(path);
    if (!reader) return void closeSync(writeEnd);
    // A command that runs as another user must be able to open the pipe as /dev/stderr.
    const isInGroup = runAs && attempt(() => fchownSync(writeEnd, -1, runAs.user.gid) ?? true);
    if (runAs) attempt(() => fchmodSync(writeEnd, isInGroup ? 0o620 : 0o622));
    return new Pipe(reader, writeEnd);
  }

  /** Call this once the command has been spawned, or will not be. The reader then ends with the command's descendants. */
  closeWriteEnd(): void {
    if (this.#hasWriteEnd) closeSync(this.writeEnd);
    this.#hasWriteEnd = false;
  }
}

/** The file is removed when the stream has ended. */
export function readPipe(path: string): Socket | undefined {
  const fd = openFifo(path, O_RDONLY | O_NONBLOCK);
  if (fd === undefined) return undefined;
  return new Socket({ fd, readable: true, writable: false }).on('close', () => attempt(() => unlinkSync(path)));
}

/** Other users may write to the directory, and must not be able to have another file opened in place of the pipe. */
function openFifo(path: string, flags: number): number | undefined {
  const fd = attempt(() => openSync(path, flags | O_NOFOLLOW));
  if (fd === undefined) return undefined;
  const stats = fstatSync(fd);
  return stats.isFIFO() && stats.uid === process.geteuid?.() ? fd : void closeSync(fd);
}
