import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { IS_EXECUTABLE } from '../../io/form.js';
import { attempt } from '../../log/errors.js';

const PF_FORKNOEXEC = 0x40;

export interface ProcessStatus {
  pid: number;
  name: string;
  /** It is running, ready to run, or in an uninterruptible wait. */
  isRunnable: boolean;
  /** This is false between a fork and its exec. */
  hasExeced: boolean;
  parent: number;
  group: number;
  session: number;
  /** Clock ticks since boot. Together with the pid, it identifies a process even after the pid is reused. */
  startTime: number;
  /** Both are masks of the first 31 signals, with bit 0 for signal 1. */
  ignoredSignals: number;
  caughtSignals: number;
  /** It has exited and waits to be reaped. */
  dead: boolean;
}

/** Returns false if there is no /proc, or if it shows another PID namespace, whose pids mean other processes here. */
export function hasOwnProcfs(): boolean {
  if (attempt(() => readlinkSync('/proc/self')) !== String(process.pid)) return false;
  return !/^NSpid:\s+\d+\s+\d/m.test(readProc('/proc/self/status'));
}

export function statusOf(pid: number): ProcessStatus | undefined {
  const text = readProc(`/proc/${pid}/stat`);
  if (!text) return undefined;
  // The name before these fields may itself hold spaces and brackets.
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  return {
    pid,
    name: text.slice(text.indexOf('(') + 1, text.lastIndexOf(')')),
    isRunnable: fields[0] === 'R' || fields[0] === 'D',
    hasExeced: (Number(fields[6]) & PF_FORKNOEXEC) === 0,
    parent: Number(fields[1]),
    group: Number(fields[2]),
    session: Number(fields[3]),
    startTime: Number(fields[19]),
    ignoredSignals: Number(fields[30]),
    caughtSignals: Number(fields[31]),
    // A process whose first thread has ended shows as a zombie while its other threads run.
    dead: (fields[0] === 'Z' || fields[0] === 'X') && Number(fields[17]) <= 1,
  };
}

export function allProcesses(): ProcessStatus[] {
  return numberedEntries('/proc').flatMap((pid) => statusOf(pid) ?? []);
}

let hasChildrenFiles: boolean | undefined;

/** Returns a function that lists any process's children. Use it for one walk only, since it may hold a snapshot. */
export function childLister(): (pid: number) => number[] {
  if ((hasChildrenFiles ??= existsSync('/proc/thread-self/children'))) {
    return (pid) =>
      threadsOf(pid)
        .flatMap((thread) => readProc(`/proc/${pid}/task/${thread}/children`).split(' ').filter(Boolean).map(Number))
        .filter((child) => child === process.pid || !isThread(child));
  }
  const processes = allProcesses();
  return (pid) => processes.filter(({ parent }) => parent === pid).map((child) => child.pid);
}

/**
 * The init has one thread, so its threads are not listed. That saves time while peers wait to hear of the child's exit.
 */
function threadsOf(pid: number): number[] {
  return IS_EXECUTABLE && pid === process.ppid ? [pid] : numberedEntries(`/proc/${pid}/task`);
}

/** gVisor lists a child's threads among the children, and each would get the child's signal again. */
function isThread(pid: number): boolean {
  return (/^Tgid:\s*(\d+)/m.exec(readProc(`/proc/${pid}/status`))?.[1] ?? String(pid)) !== String(pid);
}

/** Returns the roots and all of their descendants, parents first. */
export function withDescendants(roots: readonly number[], childrenOf = childLister()): number[] {
  const found = new Set(roots);
  for (const pid of found) for (const child of childrenOf(pid)) found.add(child);
  return [...found];
}

export function numberedEntries(directory: string): number[] {
  return attempt(() => readdirSync(directory).map(Number).filter(Number.isInteger)) ?? [];
}

export function readProc(path: string): string {
  return attempt(() => readFileSync(path, 'utf8')) ?? '';
}

/** The file that a process is running. Its original `path` may lead nowhere by now, or to another user's file. */
export function executableOf(pid: number, path: string): string {
  return hasOwnProcfs() ? `/proc/${pid}/exe` : path;
}

/** Whether the path stands for stdin or another descriptor of the caller's, and not for a place among the files. */
export function isDescriptorPath(path: string): boolean {
  return /^\/(dev\/stdin|dev\/fd\/\d+|proc\/self\/fd\/(?![012]$)\d+)$/.test(path);
}

/**
 * The supervisor has none of the caller's descriptors above stderr, so a path such as bash's `<(…)` has to lead to the
 * init's. /proc is asked for the init's pid, since it may show another PID namespace.
 */
export function callersPath(path: string): string {
  const fd = Number(/^\/(?:dev|proc\/self)\/fd\/(\d+)$/.exec(path)?.[1]);
  if (!IS_EXECUTABLE || !(fd > 2)) return path;
  return `/proc/${/^PPid:\s*(\d+)/m.exec(readProc('/proc/self/status'))?.[1]}/fd/${fd}`;
}
