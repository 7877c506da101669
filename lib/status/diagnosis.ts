import { findCycle } from '../config/cycles.js';
import { peersIn } from '../config/labels.js';
import { TIMED_OUT } from '../log/exit-codes.js';
import type { StatusEntry } from './entry.js';

/** Adds what only the whole graveyard shows: the state of each awaited peer, names that never appeared, and cycles. */
export function diagnose(entries: readonly StatusEntry[], earlierRun: readonly string[]): StatusEntry[] {
  const byName = new Map(entries.map((entry) => [entry.name, entry]));
  const isOfEarlierRun = new Set(earlierRun);
  const stateOf = (name: string): string => {
    const peer = byName.get(name);
    if (!peer) return isOfEarlierRun.has(name) ? 'its tombstone is of an earlier run' : 'it has not appeared';
    if (peer.state === 'exited') return `it ended with ${peer.exitCode ?? 'no code'}`;
    return `it is ${peer.state}`;
  };
  const cycles = findCycles(entries);
  return entries.map((entry) => {
    const waits = entry.waitingFor.map(({ dependency }) => dependency);
    // What a wrapper served no longer matters once it has ended in good order.
    const lasting = entry.died === null || entry.exitCode === TIMED_OUT ? [...entry.serves, ...entry.needs] : [];
    return {
      ...entry,
      waitingFor: entry.waitingFor.map(({ dependency, why }) => {
        const [name] = peersIn([dependency]);
        return { dependency, why: name === undefined ? why : stateOf(name) };
      }),
      neverAppeared: peersIn([...waits, ...lasting]).filter((name) => !byName.has(name)),
      cycle: cycles.get(entry.name) ?? null,
    };
  });
}

/** For each wrapper that is in one. */
function findCycles(entries: readonly StatusEntry[]): Map<string, string[]> {
  const unborn = entries.filter(({ born }) => born === null);
  const waits = new Map(
    unborn.map(({ name, waitingFor }) => [name, peersIn(waitingFor.map((wait) => wait.dependency))]),
  );
  const cycles = new Map<string, string[]>();
  for (let cycle = findCycle(waits); cycle; cycle = findCycle(waits)) {
    for (const name of cycle) {
      cycles.set(name, cycle);
      waits.delete(name);
    }
  }
  return cycles;
}
