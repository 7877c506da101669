import { dirname, join } from 'node:path';
import { Failure } from '../log/errors.js';
import type { Host } from '../process/host.js';
import { readProc } from '../process/tree/procfs.js';
import type { Plan } from './plan.js';

/** A group that would run out of pids half way is better refused before anything has started. */
export function checkPids({ processes: all, setup }: Plan, form: Host['form']): void {
  const processes = Math.max(all.length - setup.length, 1);
  // In the executable, each has an init.
  const needed = processes * (form === 'executable' ? 2 : 1);
  const groups = readProc('/proc/self/cgroup');
  const [, controller, path] = /^\d+:(pids):(.*)/m.exec(groups) ?? /^0:():(.*)/m.exec(groups) ?? [];
  for (let group = path ?? '/'; ; group = dirname(group)) {
    const count = (file: string): number => parseInt(readProc(join('/sys/fs/cgroup', controller ?? '', group, file)));
    const [limit, used] = [count('pids.max'), count('pids.current')];
    if (used + needed > limit) {
      throw new Failure(
        `${processes} processes need ${needed} pids, and the limit of ${limit} leaves ${limit - used}: raise it to ${used + needed} or more`,
      );
    }
    if (group === dirname(group)) return;
  }
}
