// What only a whole graveyard shows: who holds up whom. `status` and the termination message put it into words.
import { findCycle } from '../../config/dependencies.js';
import { TIMED_OUT } from '../../log/errors.js';
import type { Peer, PeerState } from '../format/peer.js';
import type { Tombstone } from '../format/tombstone.js';
import type { PeerTracker } from './peer-tracker.js';

export interface WrapperRecord {
  peer: Peer & { state: PeerState };
  tombstone: Tombstone;
}

export class Diagnosis {
  /** The wrappers of the current run, by name, in the order of the trackers. */
  readonly wrappers = new Map<string, WrapperRecord>();
  /** The names whose tombstones are from an earlier run. */
  readonly earlierRun = new Set<string>();
  /** For each wrapper that is in a cycle of waits to start, that cycle. */
  readonly cycles = new Map<string, string[]>();

  constructor(trackers: Iterable<PeerTracker>) {
    for (const { name, peer, tombstone } of trackers) {
      if (!peer || !tombstone || peer.state === 'absent') continue;
      if (peer.state === 'earlier-run') this.earlierRun.add(name);
      else this.wrappers.set(name, { peer: { ...peer, state: peer.state }, tombstone });
    }
    const waits = new Map([...this.wrappers].map(([name, { tombstone }]) => [name, awaitedForStart(tombstone)]));
    for (let cycle = findCycle(waits); cycle; cycle = findCycle(waits)) {
      for (const name of cycle) {
        this.cycles.set(name, cycle);
        waits.delete(name);
      }
    }
  }

  /** If job waits for proxy, and proxy for vault, this is job, proxy, vault. The last name is the root cause. */
  chainOfCauses(name: string): string[] {
    const chain: string[] = [];
    for (let next: string | undefined = name; next !== undefined;) {
      chain.push(next);
      next = blamedBy(this.wrappers.get(next)?.tombstone).find((other) => !chain.includes(other));
    }
    return chain;
  }

  /** The peers that a wrapper depends on, and that have no tombstone in this run. */
  neverAppeared({ peer, tombstone }: WrapperRecord): string[] {
    const { ServesPeers = [], NeedsPeers = [] } = tombstone;
    // Death and vital dependencies stop mattering when the wrapper ends, unless it timed out waiting for them.
    const watched = !peer.end || peer.exitCode === TIMED_OUT ? [...ServesPeers, ...NeedsPeers] : [];
    return [...new Set([...awaited(tombstone), ...watched])].filter((name) => !this.wrappers.has(name));
  }
}

/** The peers that keep a wrapper's child from starting, and then the peers that led to its end. */
export function blamedBy(tombstone: Tombstone = {}): string[] {
  return [...awaitedForStart(tombstone), ...(tombstone.Because ?? [])];
}

function awaitedForStart(tombstone: Tombstone): string[] {
  return tombstone.Born ? [] : awaited(tombstone);
}

function awaited({ Waits = [] }: Tombstone): string[] {
  return Waits.flatMap(({ peer }) => peer ?? []);
}
