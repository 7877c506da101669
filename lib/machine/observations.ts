import { hasSucceeded, type Peer, type PeerEnd } from '../graveyard/format/peer.js';
import type { ProbeStatus } from '../probes/probe.js';
import { describeEnd, recordOf } from './conditions.js';
import type { Life } from './state.js';
import type { Transition } from './transition.js';

/** If the job exits and is restarted at once, `job:exited` stays true for a wrapper that saw it. */
export function observePeer(t: Transition, _life: Life, { peer }: { peer: Peer }): void {
  const { state } = t;
  const before = recordOf(state, peer.name);
  // A tombstone also tells how the wrapper before it ended. That counts only if we were already watching: then the peer
  // has ended and been restarted between two of our looks.
  const visible = [before && peer.previous, peer.end].filter((end) => end !== undefined);
  const known = [before?.peer.previous, before?.peer.end, ...(before?.ends ?? [])].map((end) => end?.id);
  // Only the first look can find an old end: we saw every later one come.
  const oldEnd = before ? before.oldEnd : peer.end && isOld(t, peer.end) ? peer.end.id : undefined;
  // An old end is forgotten once the peer runs again.
  let ends = (before?.ends ?? []).filter(({ id }) => id === peer.end?.id || id !== oldEnd);
  // The first copy had succeeded before the second appeared, so the name has not ended after all.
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
  _life: Life,
  { key, status }: { key: string; status: ProbeStatus },
): void {
  const before = state.probes[key];
  const staysSeen = before?.holds && before.endId !== undefined && !status.holds;
  state.probes = { ...state.probes, [key]: staysSeen ? { ...status, holds: true, endId: before.endId } : status };
}

export function observeResync({ state }: Transition): void {
  state.isResyncing = false;
}

/** A lost peer has no time of death, and a time in the future comes from a clock that has been set back since. */
function isOld({ state: { origin }, time }: Transition, { diedAt = 0 }: PeerEnd): boolean {
  return origin.startedAt !== undefined && (diedAt <= origin.startedAt || diedAt > time.date);
}

/** Ends of one kind meet the same conditions, so one of each is enough, however often a peer restarts. */
function kindOf(end: PeerEnd): string {
  return [hasSucceeded(end) ? end.reached : 'failed', end.exitCode === 0, end.isRetried].join();
}
