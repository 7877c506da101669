// Records the news of peers, probes and undos in the state. The phases share these handlers.
import { hasSucceeded, type Peer, type PeerEnd } from '../graveyard/format/peer.js';
import type { ProbeStatus } from '../probes/probe.js';
import { describeEnd, knownPeer } from './conditions.js';
import type { OwedUndo, Phase } from './state.js';
import type { Transition } from './transition.js';

/** Remembers the peer's ends, so that `job:exited` stays true even if the job is restarted at once. */
export function observePeer(t: Transition, _phase: Phase, { peer }: { peer: Peer }): void {
  const { state } = t;
  const before = knownPeer(state, peer.name);
  // A tombstone also says how the previous wrapper of that name ended. That end counts only if we were already
  // watching, since the peer has then ended and been restarted between two readings.
  // rule: an end that was seen stays seen
  const missed = before && peer.previous;
  const visible = [missed, peer.end].filter((end) => end !== undefined);
  const known = [before?.peer.previous, before?.peer.end, ...(before?.ends ?? [])].map((end) => end?.id);
  // Only the first reading can find an old end, since this wrapper was running when any later end happened.
  const oldEnd = before ? before.oldEnd : peer.end && isOld(t, peer.end) ? peer.end.id : undefined;
  // An old end is forgotten once the peer runs again.
  let ends = (before?.ends ?? []).filter(({ id }) => id === peer.end?.id || id !== oldEnd);
  // The first replica may end before the second appears, and then the name has not ended after all.
  if ((peer.copies ?? 1) > (before?.peer.copies ?? 1)) ends = [];
  for (const end of visible) {
    const isNew = !known.includes(end.id);
    if (isNew || end === peer.end) ends = [...ends.filter((old) => kindOf(old) !== kindOf(end)), end];
  }
  state.peers = { ...state.peers, [peer.name]: { peer, ends, oldEnd } };
  t.log('debug', `${peer.name} ${peer.end ? describeEnd(peer.end) : `is ${peer.state}`}`);
}

export function observeProbe(
  { state }: Transition,
  _phase: Phase,
  { key, status }: { key: string; status: ProbeStatus },
): void {
  const before = state.probes[key];
  // The end of a container stays seen after the container has been restarted.
  const staysSeen = before?.holds && before.endId !== undefined && !status.holds;
  state.probes = { ...state.probes, [key]: staysSeen ? { ...status, holds: true, endId: before.endId } : status };
}

export function observeResync({ state }: Transition): void {
  state.isResyncing = false;
}

/** Nothing will answer a resync that the previous supervisor asked for, so a new supervisor asks again. */
export function resumeResync(t: Transition): void {
  // rule: a new supervisor asks for a resync again
  if (!t.state.isResyncing) return;
  t.state.isResyncing = false;
  t.requestResync();
}

/** A lost peer has no time of death, and a time in the future comes from a clock that has been set back since. */
function isOld({ state: { origin }, time }: Transition, { diedAt = 0 }: PeerEnd): boolean {
  return origin.startedAt !== undefined && (diedAt <= origin.startedAt || diedAt > time.date);
}

/** Ends of one kind meet the same conditions, so the state keeps one of each, however often a peer restarts. */
function kindOf(end: PeerEnd): string {
  // rule: only the latest end of each kind is kept
  return [hasSucceeded(end) ? end.reached : 'failed', end.exitCode === 0, end.isRetried].join();
}

export function observeUndo(t: Transition, _phase: Phase, { owed }: { owed: OwedUndo | undefined }): void {
  t.state.undo = owed;
}
