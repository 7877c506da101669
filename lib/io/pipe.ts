import { closeSync, constants, fchmodSync, openSync, unlinkSync } from 'node:fs';
import { Socket } from 'node:net';
import { attempt } from '../log/errors.js';
import type { Environment } from '../values/basic.js';
import { hasSpareDescriptors, SCRATCH_DIRECTORIES, scratchPathIn } from './descriptors.js';
import { spawn } from './spawn.js';

/**
 * A real pipe for a command's output. Node makes its own pipes from sockets, and a command whose output is a socket
 * cannot open /dev/stderr.
 */
export class Pipe {
  #isOurs = true;

  private constructor(
    private readonly readEnd: number,
    readonly writeEnd: number,
  ) {}

  /** Undefined if there is nowhere to make one. With no `init`, the system's mkfifo is used. */
  static async open(init: string | undefined, env: Environment, signal: AbortSignal): Promise<Pipe | undefined> {
    for (const path of SCRATCH_DIRECTORIES.map(scratchPathIn)) {
      if (signal.aborted || !hasSpareDescriptors(5)) return undefined;
      const options = { env, stdio: ['ignore', 'ignore', 'ignore'], detached: false } as const;
      const made = await (init
        ? spawn(init, [path], { ...options, argv0: 'epitaph:mkfifo' })
        : spawn('mkfifo', ['-m', '600', path], options));
      if (made.failed) continue;
      const readEnd = attempt(() => openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
      // The command holds a reader too, so it is not killed by SIGPIPE if the supervisor is lost.
      const writeEnd = attempt(() => openSync(path, constants.O_RDWR));
      attempt(() => unlinkSync(path));
      if (readEnd !== undefined && writeEnd !== undefined) {
        // A command that runs as another user must be able to open the pipe as /dev/stderr.
        attempt(() => fchmodSync(writeEnd, 0o622));
        return new Pipe(readEnd, writeEnd);
      }
      for (const fd of [readEnd, writeEnd]) if (fd !== undefined) closeSync(fd);
    }
    return undefined;
  }

  /** Call this once the command has been spawned. The stream ends when the command and its descendants have. */
  handOver(): Socket {
    this.#isOurs = false;
    closeSync(this.writeEnd);
    return new Socket({ fd: this.readEnd, readable: true, writable: false });
  }

  /** Does nothing after `handOver`. */
  close(): void {
    if (this.#isOurs) for (const fd of [this.readEnd, this.writeEnd]) closeSync(fd);
    this.#isOurs = false;
  }
}
