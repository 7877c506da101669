// What only a whole graveyard shows: who holds up whom, and what the root cause of a failure is.
import { findCycle } from '../../config/dependencies.js';
import { TIMED_OUT } from '../../log/errors.js';
import { hasSucceeded, type Peer, type PeerState } from '../format/peer.js';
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

/** Says what went wrong with the wrapper that is the root cause of a failure. */
export function faultOf(name: string, record: WrapperRecord | undefined): string {
  if (!record) return `${name} never appeared: check its name, and that its container was started`;
  const { peer, tombstone } = record;
  // The wrapper was released because of the failure, so what counts is its state before that.
  if (peer.end?.reason === 'Released' && tombstone.Born) {
    if (tombstone.Waits?.length) return `${name} never became ready${waitsOf(tombstone)}`;
    return `${name} ${tombstone.Restarts && !tombstone.Ready ? 'kept exiting' : 'was still running'}`;
  }
  if (peer.end) return `${name} ${hasSucceeded(peer.end) ? 'exited with 0' : endOf(record)}`;
  if (tombstone.Restarting) return `${name} keeps exiting, and is being restarted`;
  if (peer.state === 'waiting') return `${name} never started${waitsOf(tombstone)}`;
  if (!tombstone.Ready) return `${name} never became ready${waitsOf(tombstone)}`;
  return `${name} is still ${peer.state === 'stopping' ? 'stopping' : 'running'}`;
}

export function endOf({ peer, tombstone }: WrapperRecord): string {
  if (peer.state === 'lost') return 'was killed, perhaps for lack of memory';
  if (peer.end && hasSucceeded(peer.end)) return 'succeeded';
  return `exited with ${peer.exitCode ?? 'no code'}${tombstone.Message ? `: ${tombstone.Message}` : ''}`;
}

function waitsOf({ Waits = [] }: Tombstone): string {
  const waits = Waits.map(({ label, error }) => (error === undefined ? `waiting for ${label}` : `${label}: ${error}`));
  return waits.length > 0 ? `: ${waits.join(', ')}` : '';
}
