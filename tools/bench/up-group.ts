// A running manager, what it prints, and what its processes cost.
import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { childrenOf, cpuMsOf, privateMiBOf, readProc, sumField, threadsOf } from './usage.js';

/** What every script ends in. The other processes of the tree are the manager's. */
export const IDLE = 'exec sleep 3600';

export interface Footprint {
  privateMiB: number;
  /** The same, with a page that forks share counted once. */
  unsharedMiB: number;
  pssMiB: number;
  pids: number;
}

export class Group {
  readonly output: Buffer[] = [];
  readonly startTime: number;
  private readonly process: ChildProcess;
  private readonly stdout: Socket;

  static async with<Result>(
    directory: string,
    command: readonly string[],
    use: (group: Group) => Promise<Result>,
  ): Promise<Result> {
    const group = new Group(directory, command);
    const exited = once(group.process, 'exit');
    try {
      return await use(group);
    } finally {
      group.process.kill('SIGTERM');
      await exited;
      group.stdout.destroy();
    }
  }

  /** Its stdout is a pipe, as in a container. Node would give it a socket, which cannot be opened as /dev/stdout. */
  private constructor(directory: string, [file = '', ...args]: readonly string[]) {
    const pipe = join(directory, 'stdout');
    execFileSync('mkfifo', [pipe]);
    const reader = openSync(pipe, constants.O_RDONLY | constants.O_NONBLOCK);
    const writer = openSync(pipe, 'w');
    const env = { PATH: process.env.PATH, TMPDIR: directory };
    this.process = spawn(file, args, { env, stdio: ['ignore', writer, 'ignore'] });
    this.startTime = performance.now();
    closeSync(writer);
    this.stdout = new Socket({ fd: reader, writable: false }).on('data', (data: Buffer) => this.output.push(data));
  }

  /** Resolves with the time at which it has printed the character so often. Call it before any can come. */
  prints(character: string, times = 1): Promise<number> {
    return new Promise((resolve, reject) => {
      const fail = (): void => reject(new Error(`${this.process.spawnargs.join(' ')} ended early`));
      const look = (data: Buffer): void => {
        times -= countIn(data, character);
        if (times > 0) return;
        resolve(performance.now());
        this.stdout.off('data', look).off('end', fail);
      };
      this.stdout.on('data', look).once('end', fail);
    });
  }

  /** The processes that have this name. */
  named(name: string): number[] {
    return this.tree().filter((pid) => readProc(`${pid}/comm`) === `${name}\n`);
  }

  /** The manager's own processes, once every script is idle. */
  own(): number[] {
    const idle = this.named('sleep');
    return this.tree().filter((pid) => !idle.includes(pid));
  }

  footprint(): Footprint {
    const own = this.own();
    const rollup = (name: string): number => sumField(own, name, 'smaps_rollup') / 1024;
    return {
      privateMiB: privateMiBOf(own),
      unsharedMiB: rollup('Pss_Anon') + rollup('Pss_Shmem'),
      pssMiB: rollup('Pss'),
      pids: threadsOf(own).length,
    };
  }

  /** The scripts are counted too, since a manager works in each of them between its fork and its exec. */
  cpuMs(): number {
    return cpuMsOf(this.tree());
  }

  private tree(pid = this.process.pid ?? 0): number[] {
    return [pid, ...childrenOf(pid).flatMap((child) => this.tree(child))];
  }
}

export function countIn(data: Buffer, character: string): number {
  const byte = character.charCodeAt(0);
  let count = 0;
  for (let at = data.indexOf(byte); at >= 0; at = data.indexOf(byte, at + 1)) count++;
  return count;
}
