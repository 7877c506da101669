// A group that would meet a limit half way is better refused before anything has started.
import { dirname, join } from 'node:path';
import { hasSpareDescriptors } from '../io/descriptors.js';
import { Failure } from '../log/errors.js';
import { followedPeers } from '../machine/subscriptions.js';
import { initialState } from '../machine/waiting.js';
import type { Host } from '../process/host.js';
import { readProc } from '../process/tree/procfs.js';
import type { Plan } from './plan.js';
import type { GroupProcess } from './process.js';

/** Each process takes a lifeline, two outputs and its link to an init. Each followed peer takes both ends of a connection. */
const DESCRIPTORS = { process: 5, hooks: 2, directory: 1, link: 2, spare: 8 };

export function checkPids({ processes: all, setup }: Plan, form: Host['form']): void {
  const processes = Math.max(all.length - setup.length, 1);
  // In the executable, each process also has an init.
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

export function checkDescriptors(processes: readonly GroupProcess[]): void {
  const policies = processes.map(({ config }) => config.policy);
  const own = processes.reduce(
    (sum, { spec }) =>
      sum + DESCRIPTORS.process + (spec.hasHooks ? DESCRIPTORS.hooks : 0) + (spec.cwd ? DESCRIPTORS.directory : 0),
    0,
  );
  const links = policies.flatMap((policy) => followedPeers(initialState(policy, { ignoredSignals: [] }, 0))).length;
  const needed = own + DESCRIPTORS.link * links + DESCRIPTORS.spare;
  if (!hasSpareDescriptors(needed))
    throw new Failure(
      `${policies.length} processes need ${needed} open files, which the limit does not leave: raise it (ulimit -Hn)`,
    );
}
