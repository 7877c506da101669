import { accessSync, constants, mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { attempt } from '../../../lib/log/errors.js';

const own = /^\d+:memory:(.*)/m.exec(attempt(() => readFileSync('/proc/self/cgroup', 'utf8')) ?? '')?.[1];
const parent = join('/sys/fs/cgroup/memory', own ?? '');

/** Under cgroup v2 a cgroup that has processes, as ours does, cannot limit the memory of one below it. */
export const canLimitMemory = attempt(() => accessSync(parent, constants.W_OK) ?? true) ?? false;

/** A cgroup below our own. */
export class MemoryLimit {
  /** Runs its arguments under the limit. */
  readonly prefix: string[];
  private readonly path: string;

  constructor(name: string, mib: number) {
    this.path = join(parent, name);
    mkdirSync(this.path);
    writeFileSync(join(this.path, 'memory.limit_in_bytes'), `${mib}M`);
    writeFileSync(join(this.path, 'memory.swappiness'), '0');
    this.prefix = ['sh', '-c', 'echo $$ >"$0/cgroup.procs" && exec "$@"', this.path];
  }

  /** Gives the number of processes that the kernel killed. */
  async remove(): Promise<number> {
    const kills = /^oom_kill (\d+)/m.exec(readFileSync(join(this.path, 'memory.oom_control'), 'utf8'))?.[1];
    while (readFileSync(join(this.path, 'tasks'), 'utf8') !== '') await pause(5);
    rmdirSync(this.path);
    return Number(kills);
  }
}
