import { hasSucceeded, type Peer, type PeerEnd } from '../graveyard/format/peer.js';
import type { ProbeStatus } from '../probes/probe.js';
import { describeEnd, recordOf } from './knowledge.js';
import type { Turn } from './turn.js';

/** An end that was seen stays seen, whatever the peer does next. */
export function learnOfPeer(turn: Turn, peer: Peer): void {
  const { state } = turn;
  const before = recordOf(state, peer.name);
  // At first sight, the end of a peer's predecessor is history. Later it is news that a restart has overtaken.
  const visible = [before && peer.previous, peer.end].filter((end) => end !== undefined);
  const known = [before?.peer.previous, before?.peer.end, ...(before?.ends ?? [])].map((end) => end?.id);
  let ends = before?.ends ?? [];
  for (const end of visible) {
    const isNew = !known.includes(end.id);
    if (isNew || end === peer.end) ends = [...ends.filter((old) => kindOf(old) !== kindOf(end)), end];
    if (isNew) turn.emit({ type: 'peer-ended', name: peer.name, end });
  }
  state.peers = { ...state.peers, [peer.name]: { peer, ends } };
  turn.log('debug', `${peer.name} ${peer.end ? describeEnd(peer.end) : `is ${peer.state}`}`);
}

export function learnOfProbe({ state }: Turn, key: string, status: ProbeStatus): void {
  const before = state.probes[key];
  const staysSeen = before?.holds && before.endId !== undefined && !status.holds;
  state.probes = { ...state.probes, [key]: staysSeen ? { ...status, holds: true, endId: before.endId } : status };
}

/** Ends of one kind meet the same conditions, so one of each is enough, however often a peer restarts. */
function kindOf(end: PeerEnd): string {
  return hasSucceeded(end) ? `succeeded ${end.reached} ${end.exitCode === 0}` : `failed ${end.exitCode === 0}`;
}
