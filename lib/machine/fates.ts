// Who among the child's leftovers is left alone, and who gets TERM. Each list of leftovers has parents first.
import { SIGNALS } from '../config/signals.js';
import type { Leftover } from '../process/child.js';
import type { Fate, Origin, Sweeping } from './state.js';

const { SIGCHLD, SIGCONT, SIGINT, SIGQUIT, SIGTERM, SIGURG, SIGWINCH } = SIGNALS;
const HARMLESS_UNLESS_CAUGHT = [SIGCHLD, SIGCONT, SIGURG, SIGWINCH];

/** A fate is kept once it is given: `sort` is still a filter after it has closed its input. */
export function fatesOf(life: Sweeping, leftovers: readonly Leftover[], origin: Origin): Record<number, Fate> {
  const fates: Record<number, Fate> = {};
  for (const leftover of leftovers) {
    const { pid, parent, isInGroup, isDetached } = leftover;
    const first = (): Fate | undefined => {
      if (life.groupSignal !== undefined && isInGroup && hasHeard(leftover, life.groupSignal)) return 'stopping';
      if (fates[parent] === 'terminated') return undefined;
      return isFilter(leftover, origin) || (fates[parent] === 'filter' && !isDetached) ? 'filter' : undefined;
    };
    const fate = life.fates[pid] ?? first();
    if (fate) fates[pid] = fate;
  }
  return fates;
}

/** Those that nobody has asked to stop. What a stopping process has started since is part of its cleaning up. */
export function untouched({ fates }: Sweeping, leftovers: readonly Leftover[]): Leftover[] {
  const covered = new Set<number>();
  for (const { pid, parent } of leftovers) if (fates[pid] || covered.has(parent)) covered.add(pid);
  return leftovers.filter(({ pid }) => !covered.has(pid));
}

/** The filters that will see the end of their input. One that a daemon writes to lives as long as the daemon does. */
export function finiteFilters(leftovers: readonly Leftover[], fates: Sweeping['fates']): Leftover[] {
  const lasting = new Set(leftovers.map(({ pid }) => pid).filter((pid) => fates[pid] !== 'filter'));
  for (const pid of lasting)
    for (const other of leftovers) if (other.parent === pid || other.writers.includes(pid)) lasting.add(other.pid);
  return leftovers.filter(({ pid }) => !lasting.has(pid));
}

/** The pipe of `echo y | server &` was never the child's output. That of `mkfifo p; gzip <p &` may well be. */
function isFilter(leftover: Leftover, { ignoredSignals }: Origin): boolean {
  // A wrapper that ignores these two hands that on to all, so then it marks nobody as a background job.
  const canDetectJobs = !(ignoredSignals.includes(SIGINT) && ignoredSignals.includes(SIGQUIT));
  const { readsPipe } = leftover;
  return readsPipe === 'named' || (readsPipe === 'stdin' && !(canDetectJobs && isBackgroundJob(leftover)));
}

/** The `server &` of a script never hears Ctrl-C. An app that ignores only INT may have done so to clean up in peace. */
function hasHeard(leftover: Leftover, signal: number): boolean {
  if (signal === SIGINT || signal === SIGQUIT) return !isBackgroundJob(leftover);
  if (HARMLESS_UNLESS_CAUGHT.includes(signal)) return has(leftover.caughtSignals, signal);
  return signal === SIGTERM || !has(leftover.ignoredSignals, signal);
}

/** A script's `&` makes a command ignore these two. */
function isBackgroundJob({ ignoredSignals }: Leftover): boolean {
  return has(ignoredSignals, SIGINT) && has(ignoredSignals, SIGQUIT);
}

function has(mask: number, signal: number): boolean {
  return signal < 32 && (mask & (1 << (signal - 1))) !== 0;
}
