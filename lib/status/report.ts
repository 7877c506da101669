import { type Layout, modifiedAt } from '../graveyard/format/layout.js';
import type { PeerState } from '../graveyard/format/peer.js';
import { Diagnosis, type WrapperRecord } from '../graveyard/read/diagnosis.js';
import type { PeerTracker } from '../graveyard/read/peer-tracker.js';

/** One element of `status --json`. Fields may be added, and none may be removed or change its meaning. */
export interface StatusEntry {
  name: string;
  state: PeerState;
  exitCode: number | null;
  reason: string | null;
  childExitCode: number | null;
  message: string | null;
  role: string | null;
  restarts: number;
  appeared: string | null;
  born: string | null;
  ready: string | null;
  /** Since when the child has been unhealthy, and why the last check failed. */
  unhealthy: string | null;
  healthError: string | null;
  /** Since when the wrapper has been between two starts of its child. */
  restarting: string | null;
  stopping: string | null;
  /** For a lost wrapper, the last time that it is known to have lived. */
  died: string | null;
  /** `why` is a probe's last error, or the state of the peer. */
  waitingFor: { dependency: string; why: string | null }[];
  serves: readonly string[];
  needs: readonly string[];
  notifiers: readonly string[];
  /** The notifier that the wrapper has yet to run, because of `notify --undo`. */
  owedUndo: string | null;
  /** The peers that the wrapper depends on, and that have no tombstone in this run. */
  neverAppeared: string[];
  /** The cycle of waits that the wrapper is in, with the first name repeated at the end. */
  cycle: string[] | null;
}

export interface Report {
  /** In order of appearance. */
  entries: StatusEntry[];
  /** The names whose tombstones are from an earlier run, and so do not count. */
  earlierRun: string[];
}

export function makeReport(trackers: readonly PeerTracker[], layout: Layout): Report {
  const startOf = ({ tombstone: { Appeared, Born, Died } = {} }: PeerTracker): number =>
    Date.parse(Appeared ?? Born ?? Died ?? '') || 0;
  const diagnosis = new Diagnosis(trackers.toSorted((a, b) => startOf(a) - startOf(b) || (a.name < b.name ? -1 : 1)));
  const entries = [...diagnosis.wrappers.values()].map((record) => entryOf(record, diagnosis, layout));
  return { entries, earlierRun: [...diagnosis.earlierRun].sort() };
}

function entryOf(record: WrapperRecord, diagnosis: Diagnosis, layout: Layout): StatusEntry {
  const { peer, tombstone } = record;
  const { name } = peer;
  const { Appeared, Born, Ready, Stopping, Died, Format, Generation = 0, Waits = [] } = tombstone;
  const lastSignOfLife = (): string | null => {
    const beat = modifiedAt(layout.instance(name, Generation).heartbeat) ?? 0;
    const latest = Math.max(beat, ...[Appeared, Born, Ready, Stopping].map((time) => Date.parse(time ?? '') || 0));
    return latest > 0 ? new Date(latest).toISOString() : null;
  };
  return {
    name,
    state: peer.state,
    exitCode: peer.exitCode ?? null,
    reason: peer.end?.reason ?? tombstone.Reason ?? null,
    childExitCode: tombstone.ChildExitCode ?? null,
    message: tombstone.Message ?? null,
    role: tombstone.Role ?? null,
    restarts: tombstone.Restarts ?? 0,
    appeared: Appeared ?? null,
    born: Born ?? null,
    ready: (Format === undefined ? Born : Ready) ?? null,
    unhealthy: tombstone.Unhealthy ?? null,
    healthError: tombstone.HealthError ?? null,
    restarting: tombstone.Restarting ?? null,
    stopping: Stopping ?? null,
    died: peer.state === 'lost' ? lastSignOfLife() : (Died ?? null),
    waitingFor: Waits.map((wait) => ({
      dependency: wait.label,
      why: wait.peer === undefined ? (wait.error ?? null) : describeState(wait.peer, diagnosis),
    })),
    serves: tombstone.Serves ?? [],
    needs: tombstone.Needs ?? [],
    notifiers: tombstone.Notifiers ?? [],
    owedUndo: tombstone.OwedUndo ?? null,
    neverAppeared: diagnosis.neverAppeared(record),
    cycle: diagnosis.cycles.get(name) ?? null,
  };
}

function describeState(name: string, { wrappers, earlierRun }: Diagnosis): string {
  const peer = wrappers.get(name)?.peer;
  if (!peer) return earlierRun.has(name) ? 'its tombstone is from an earlier run' : 'it has not appeared';
  return peer.state === 'exited' ? `it ended with ${peer.exitCode ?? 'no code'}` : `it is ${peer.state}`;
}
