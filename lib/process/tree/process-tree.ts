import { type CommandSessions, sendSignal } from '../../io/signals.js';
import { allProcesses, childLister, hasOwnProcfs, type ProcessStatus, statusOf, withDescendants } from './procfs.js';

/** Lists what to signal in order to reach a child and its descendants: pids, or a process group as a negative number. */
export type ProcessTree = () => number[];

interface TreeRoot {
  pid: number;
  /** It leads a process group of its own, as it does when there is no terminal. */
  ownGroup: boolean;
}

/** The children that the init had before it forked the command. The start time tells a reused pid apart. */
export type PreexistingChildren = [pid: number, startTime: number | undefined][];

/** Call this before the fork. */
export function findPreexistingChildren(init: number): PreexistingChildren {
  return hasOwnProcfs() ? adoptedBy(init, childLister()).map((pid) => [pid, statusOf(pid)?.startTime]) : [];
}

function adoptedBy(init: number, childrenOf: (pid: number) => number[]): number[] {
  return childrenOf(init).filter((pid) => pid !== process.pid);
}

interface AdoptedTreeOptions {
  init: number;
  child: number | undefined;
  ownGroup: boolean;
  preexisting: PreexistingChildren;
  sessions: CommandSessions;
}

/**
 * The tree in the executable, whose init adopts every orphan. Not all of the init's children come from the command: it
 * may have had children before, and hooks and `docker exec` leave orphans too.
 */
export function adoptedTree({ init, child, ownGroup, preexisting, sessions }: AdoptedTreeOptions): ProcessTree {
  if (!hasOwnProcfs()) return () => (child === undefined ? [] : groupOf({ pid: child, ownGroup }));
  const startTimes = new Map(preexisting);
  return () => {
    const childrenOf = childLister();
    const adopted = adoptedBy(init, childrenOf).filter(
      (pid) => !startTimes.has(pid) || startTimes.get(pid) !== statusOf(pid)?.startTime,
    );
    if (adopted.length === 0) return [];
    const below = new Set(withDescendants(adopted, childrenOf));
    const initStatus = statusOf(init);

    // A process is not the command's if it stayed in the init's own group, if a hook or a probe started it, or if its
    // session's leader is outside the tree, as with `docker exec`. Session 0 has its leader in another PID namespace.
    const isUnrelated = ({ group, session }: ProcessStatus): boolean => {
      if (session === initStatus?.session) return ownGroup && group === initStatus.group;
      if (session === 0 || sessions.known.has(session)) return true;
      return !below.has(session) && statusOf(session)?.dead === false;
    };
    // A process that has just ended still counts. It may have left orphans that this walk missed and the next will see.
    const roots = adopted.filter((pid) => {
      const status = statusOf(pid);
      return pid === child || !status || !isUnrelated(status);
    });
    return withDescendants(roots, childrenOf);
  };
}

/**
 * The tree in the npm package, where orphans go to another init. They are recognised by the child's session, or from an
 * earlier walk.
 */
export function sessionTree(child: TreeRoot): ProcessTree {
  if (!hasOwnProcfs()) return () => groupOf(child);
  const startTimes = new Map([[child.pid, statusOf(child.pid)?.startTime]]);
  return () => {
    const processes = allProcesses();
    const roots = processes.filter(
      ({ pid, session, startTime }) => (child.ownGroup && session === child.pid) || startTimes.get(pid) === startTime,
    );
    const living = withDescendants(roots.map(({ pid }) => pid))
      .flatMap((pid) => statusOf(pid) ?? [])
      .filter(({ dead }) => !dead);
    for (const { pid, startTime } of living) startTimes.set(pid, startTime);
    return living.map(({ pid }) => pid);
  };
}

function groupOf({ pid, ownGroup }: TreeRoot): number[] {
  return ownGroup && sendSignal(-pid, 0) ? [-pid] : [];
}
