import type { CommandSessions } from '../../io/command-sessions.js';
import { allProcesses, childLister, hasOwnProcfs, statusOf, withDescendants, type ProcessStatus } from './procfs.js';
import { sendSignal } from '../../io/send-signal.js';

/** Lists what to signal in order to reach a child and its descendants: pids, or a process group as a negative number. */
export type ProcessTree = () => number[];

export interface TreeRoot {
  pid: number;
  /** It leads a process group of its own, as it does when there is no terminal. */
  ownGroup: boolean;
}

/** Children of the init that are not the command's, by pid and start time. */
export type Elders = [pid: number, startTime: number | undefined][];

/** Call it before the fork. */
export function findElders(init: number): Elders {
  return hasOwnProcfs() ? adoptedBy(init, childLister()).map((pid) => [pid, statusOf(pid)?.startTime]) : [];
}

function adoptedBy(init: number, childrenOf: (pid: number) => number[]): number[] {
  return childrenOf(init).filter((pid) => pid !== process.pid);
}

interface Adoption {
  init: number;
  child: number | undefined;
  ownGroup: boolean;
  elders: Elders;
  sessions: CommandSessions;
}

/**
 * Under the init, which adopts every orphan. Not all that it adopts is the child's: it may have had children before,
 * and hooks and `docker exec` leave orphans too.
 */
export function adoptedTree({ init, child, ownGroup, elders: earlier, sessions }: Adoption): ProcessTree {
  if (!hasOwnProcfs()) return () => (child === undefined ? [] : groupOf({ pid: child, ownGroup }));
  const elders = new Map(earlier);
  return () => {
    const childrenOf = childLister();
    const adopted = adoptedBy(init, childrenOf).filter(
      (pid) => !elders.has(pid) || elders.get(pid) !== statusOf(pid)?.startTime,
    );
    if (adopted.length === 0) return [];
    const below = new Set(withDescendants(adopted, childrenOf));
    const home = statusOf(init);

    const isStranger = ({ group, session }: ProcessStatus): boolean => {
      if (session === home?.session) return ownGroup && group === home.group;
      if (session === 0 || sessions.known.has(session)) return true;
      return !below.has(session) && statusOf(session)?.dead === false;
    };
    // One that has just ended still counts: it may have left orphans that this walk missed, and the next will see them.
    const roots = adopted.filter((pid) => {
      const status = statusOf(pid);
      return pid === child || !status || !isStranger(status);
    });
    return withDescendants(roots, childrenOf);
  };
}

/** With no init, orphans go elsewhere. They are known by the child's session, or from having been seen before. */
export function sessionTree(child: TreeRoot): ProcessTree {
  if (!hasOwnProcfs()) return () => groupOf(child);
  const startTimes = new Map([[child.pid, statusOf(child.pid)?.startTime]]);
  return () => {
    const processes = allProcesses();
    const roots = processes.filter(
      ({ pid, session, startTime }) => (child.ownGroup && session === child.pid) || startTimes.get(pid) === startTime,
    );
    const members = withDescendants(roots.map(({ pid }) => pid))
      .flatMap((pid) => statusOf(pid) ?? [])
      .filter(({ dead }) => !dead);
    for (const { pid, startTime } of members) startTimes.set(pid, startTime);
    return members.map(({ pid }) => pid);
  };
}

function groupOf({ pid, ownGroup }: TreeRoot): number[] {
  return ownGroup && sendSignal(-pid, 0) ? [-pid] : [];
}
