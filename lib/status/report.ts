import { type Layout, modifiedAt } from '../graveyard/format/layout.js';
import type { PeerTracker } from '../graveyard/read/peer-tracker.js';
import { diagnose } from './diagnosis.js';
import type { StatusEntry } from './entry.js';

export interface Report {
  /** In order of appearance. */
  entries: StatusEntry[];
  /** The names whose tombstones no longer count. */
  earlierRun: string[];
}

export function makeReport(trackers: readonly PeerTracker[], layout: Layout): Report {
  const entries = trackers.flatMap((tracker) => entryOf(tracker, layout) ?? []);
  const startOf = ({ appeared, born, died }: StatusEntry): number => Date.parse(appeared ?? born ?? died ?? '') || 0;
  entries.sort((a, b) => startOf(a) - startOf(b) || (a.name < b.name ? -1 : 1));
  const earlierRun = trackers.filter(({ peer }) => peer?.state === 'earlier-run').map(({ name }) => name);
  return { entries: diagnose(entries, earlierRun), earlierRun: earlierRun.sort() };
}

function entryOf({ name, peer, tombstone }: PeerTracker, layout: Layout): StatusEntry | undefined {
  if (!peer || !tombstone || peer.state === 'absent' || peer.state === 'earlier-run') return undefined;
  const { Appeared, Born, Ready, Stopping, Died, Format, Generation = 0, LastErrors = [], WaitingFor = [] } = tombstone;
  const lastSignOfLife = (): string | null => {
    const beat = modifiedAt(layout.instance(name, Generation).heartbeat) ?? 0;
    const latest = Math.max(beat, ...[Appeared, Born, Ready, Stopping].map((time) => Date.parse(time ?? '') || 0));
    return latest > 0 ? new Date(latest).toISOString() : null;
  };
  const lastError = (label: string): string | null =>
    LastErrors.find((error) => error.startsWith(`${label}: `))?.slice(label.length + 2) ?? null;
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
    waitingFor: WaitingFor.map((dependency) => ({ dependency, why: lastError(dependency) })),
    serves: tombstone.Serves ?? [],
    needs: tombstone.Needs ?? [],
    notifiers: tombstone.Notifiers ?? [],
    neverAppeared: [],
    cycle: null,
  };
}
