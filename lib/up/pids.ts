import { dirname, join } from 'node:path';
import { Failure } from '../log/errors.js';
import { readProc } from '../process/tree/procfs.js';

/** The init, the supervisor's five threads, and the process itself. */
const PIDS_FOR_EACH = 7;

/** Wrappers that start together would each find room, and then run out half way. */
export function checkPids(processes: number): void {
  const [, controller, path] =
    /^\d+:(pids):(.*)/m.exec(readProc('/proc/self/cgroup')) ?? /^0:():(.*)/m.exec(readProc('/proc/self/cgroup')) ?? [];
  const needed = processes * PIDS_FOR_EACH;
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
