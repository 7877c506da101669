// Who among the child's leftovers is left alone, and who gets TERM. Each list of leftovers has parents first.
import { SIGNALS } from '../config/signals.js';
import type { Leftover } from '../process/child.js';
import type { Fate, Sweeping } from './state.js';

/** A fate is kept once it is given: `sort` is still a filter after it has closed its input. */
export function fatesOf(life: Sweeping, leftovers: readonly Leftover[]): Record<number, Fate> {
  const fates: Record<number, Fate> = {};
  for (const leftover of leftovers) {
    const fate = life.fates[leftover.pid] ?? firstFate(life, leftover, fates[leftover.parent]);
    if (fate) fates[leftover.pid] = fate;
  }
  return fates;
}

/** Those that nobody has asked to stop. What a stopping process has started since is part of its cleaning up. */
export function untouched({ fates }: Sweeping, leftovers: readonly Leftover[]): Leftover[] {
  const covered = new Set<number>();
  for (const { pid, parent } of leftovers) if (fates[pid] || covered.has(parent)) covered.add(pid);
  return leftovers.filter(({ pid }) => !covered.has(pid));
}

function firstFate({ groupSignal }: Sweeping, leftover: Leftover, parents: Fate | undefined): Fate | undefined {
  const { isInGroup, ignoresInterrupts, readsPipe, isDetached } = leftover;
  // The `server &` of a shell script never hears Ctrl-C, and so still needs its TERM.
  const isDeaf = ignoresInterrupts && (groupSignal === SIGNALS.SIGINT || groupSignal === SIGNALS.SIGQUIT);
  if (groupSignal !== undefined && isInGroup && !isDeaf) return 'stopping';
  if (parents === 'terminated') return undefined;
  return readsPipe !== false || (parents === 'filter' && !isDetached) ? 'filter' : undefined;
}
