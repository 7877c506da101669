// Whether the policy's conditions hold, given what the state knows of peers and probes.
import {
  type Condition,
  type Dependency,
  gone,
  type HelpersGone,
  isProbe,
  type Leaf,
  leavesOf,
  peerNames,
  probeKey,
} from '../config/dependencies.js';
import { hasAppeared, hasSucceeded, isAlive, type Peer, type PeerEnd } from '../graveyard/format/peer.js';
import type { Probe, ProbeStatus } from '../probes/probe.js';
import type { PeerCondition } from '../values/basic.js';
import type { Cause, State } from './state.js';

/** What a condition is evaluated for. The same condition may hold for one use and not for another. */
export type Use = 'birth' | 'ready' | 'death' | 'vital' | 'hold';

export function holds(state: State, condition: Condition, use: Use): boolean {
  switch (condition.kind) {
    case 'all':
      return condition.of.every((part) => holds(state, part, use));
    case 'any':
      return condition.of.some((part) => holds(state, part, use));
    case 'gone':
      return (condition.onlyOrders && state.starts === 0) || !isAlive(peerNamed(state, condition.name));
    case 'helpers-gone':
      return outlivedPeers(state, condition).length === 0;
    case 'exit-zero':
      return endsMeeting(state, condition, use).length > 0;
    case 'peer':
      if (state.policy.isOrdered && use === 'birth' && condition.condition === 'succeeded')
        return hasLastSucceeded(peerNamed(state, condition.name));
      return (
        meetsNow(peerNamed(state, condition.name), condition.condition) || endsMeeting(state, condition, use).length > 0
      );
    default:
      return probeHolds(state, condition, use);
  }
}

export function unmet<Part extends Leaf>(state: State, leaves: readonly Part[], use: Use): Part[] {
  return leaves.filter((leaf) => !holds(state, leaf, use));
}

/** What a held TERM still waits for, with `helpers-gone` expanded into one condition for each helper. */
export function unmetHold(state: State): Leaf[] {
  const leaves = unmet(state, state.policy.hold, 'hold').flatMap((leaf): Leaf[] =>
    leaf.kind === 'helpers-gone' ? outlivedPeers(state, leaf).map(gone) : [leaf],
  );
  return [...new Map(leaves.map((leaf) => [leaf.label, leaf])).values()];
}

export function mustOutlive({ later }: HelpersGone, peer: Peer | undefined): boolean {
  if (peer === undefined || !isAlive(peer)) return false;
  // rule: a sidecar looks past a next one that has ended
  const isLaterSidecar = later.includes(peer.name);
  return isLaterSidecar || peer.role === 'unlisted';
}

/** The known helpers that a sidecar must outlive. A sidecar whose child never started has no reason to wait for any. */
export function outlivedPeers(state: State, helpers: HelpersGone): string[] {
  if (state.starts === 0) return [];
  return Object.keys(state.peers).filter((name) => mustOutlive(helpers, peerNamed(state, name)));
}

/** The condition by which a started sidecar waits for its turn to stop. Other wrappers have none. */
export function helpersOf({ policy, starts }: State): HelpersGone | undefined {
  if (policy.role !== 'sidecar' || starts === 0) return undefined;
  return [...policy.hold, ...leavesOf(policy.death)].find((leaf) => leaf.kind === 'helpers-gone');
}

/** The cause to stop that this condition gives, if it holds. */
export function causeOf(state: State, condition: Condition, kind: 'death' | 'vital'): Cause | undefined {
  if (!holds(state, condition, kind)) return undefined;
  const met = leavesOf(condition).filter((leaf) => holds(state, leaf, kind));
  const ends = met.flatMap((leaf) => endsMeeting(state, leaf, kind).map((end) => ({ leaf, end })));
  const containerEnds = met.filter(isProbe).flatMap((probe) => containerEndId(state, probe) ?? []);
  const reasons = met
    .filter(({ kind }) => kind !== 'gone' && kind !== 'helpers-gone')
    .map((leaf) => describeMet(state, leaf, kind));
  return {
    kind,
    why: `${kind === 'vital' ? 'a vital dependency has ended: ' : ''}${[...new Set(reasons)].join(', ')}`,
    ends: [...ends.map(({ end }) => end.id), ...containerEnds],
    because: [...new Set(ends.flatMap(({ leaf, end }) => ['name' in leaf ? leaf.name : '', ...end.because]))],
  };
}

/** Whether an unmet birth dependency has ended, so that it cannot be met unless it is started again. */
export function hasEnded(state: State, dependency: Dependency): boolean {
  if (dependency.kind === 'peer') return peerNamed(state, dependency.name)?.end !== undefined;
  return probeStatus(state, dependency, 'birth')?.impossible === true;
}

/** Whether the peer's last end is older than this wrapper, and the peer has not started again. */
export function hasOnlyOldEnd(state: State, name: string): boolean {
  const { peer, oldEnd } = knownPeer(state, name) ?? {};
  return peer?.state === 'earlier-run' || (oldEnd !== undefined && oldEnd === peer?.end?.id);
}

export function restsOnOldEnd({ peers }: State, { ends = [] }: Cause): boolean {
  return Object.values(peers).some(({ oldEnd }) => oldEnd !== undefined && ends.includes(oldEnd));
}

export function absentPeers(state: State, condition: Condition): string[] {
  const awaited = leavesOf(condition).filter((leaf) => leaf.kind === 'peer' || leaf.kind === 'exit-zero');
  return peerNames(awaited).filter((name) => !hasAppeared(peerNamed(state, name)));
}

/** The peers that keep the child from starting, and the peers that each of those waits for in turn. */
export function awaitedPeers(state: State, awaitedBy: (peer: Peer) => readonly string[] | undefined): string[] {
  const names = peerNames(unmet(state, state.policy.birth, 'birth'));
  const peers = names.flatMap((name) => peerNamed(state, name) ?? []);
  return [...new Set([...names, ...peers.flatMap((peer) => awaitedBy(peer) ?? [])])].sort();
}

export function peerNamed(state: State, name: string): Peer | undefined {
  return knownPeer(state, name)?.peer;
}

export function knownPeer(state: State, name: string): State['peers'][string] | undefined {
  // A peer may be named "constructor".
  return Object.hasOwn(state.peers, name) ? state.peers[name] : undefined;
}

/** Death, vital and hold conditions share their probes, which run for the wrapper's whole life. */
export function statusKey(probe: Probe, use: Use): string {
  return `${use === 'birth' || use === 'ready' ? use : 'end'} ${probeKey(probe)}`;
}

export function probeStatus(state: State, probe: Probe, use: Use): ProbeStatus | undefined {
  return state.probes[statusKey(probe, use)];
}

/** The condition's label, with the reason why it does not hold. */
export function explain(state: State, leaf: Leaf, use: Use): string {
  const detail = isProbe(leaf)
    ? probeStatus(state, leaf, use)?.error
    : 'name' in leaf && describePeerState(state, leaf.name);
  return detail ? `${leaf.label} (${detail})` : leaf.label;
}

export function describeEnd({ reason, exitCode }: PeerEnd): string {
  if (reason === 'Lost') return 'was lost';
  return `ended with ${exitCode ?? 'no code'}${reason === 'Exited' ? '' : `, ${reason}`}`;
}

function describePeerState(state: State, name: string): string {
  const peer = peerNamed(state, name);
  // `compose restart app` ends the app, and so releases its database for good.
  const advice = 'to keep it up while a keystone is restarted, give it --release-on never';
  if (peer?.wasReleasedByRole) return `it was stopped when its keystones ended: start it again, or ${advice}`;
  if (hasOnlyOldEnd(state, name)) {
    const when = peer?.end ? `it ${describeEnd(peer.end)} before this wrapper started` : 'it ended in an earlier run';
    return `${when}: to count that end give both one --run-id, or let compose wait with service_completed_successfully`;
  }
  if (peer?.end) return `it ${describeEnd(peer.end)}`;
  if (peer?.healthError) return `it is unhealthy: ${peer.healthError}`;
  return hasAppeared(peer) ? `it is ${peer?.state}` : 'it has not appeared';
}

function describeMet(state: State, leaf: Leaf, use: Use): string {
  const end = endsMeeting(state, leaf, use).at(-1);
  return end && 'name' in leaf ? `${leaf.name} ${describeEnd(end)}` : `${leaf.label} is met`;
}

/**
 * Under `--order platform`, compose has already waited for a migration, unless it was told not to or Docker is
 * restarting this container. So the last migration counts however old it is, but it must have run and succeeded.
 */
function hasLastSucceeded(peer: Peer | undefined): boolean {
  return peer?.end ? hasSucceeded(peer.end) : peer?.hadSucceeded === true;
}

function meetsNow(peer: Peer | undefined, condition: PeerCondition): boolean {
  if (peer?.state === 'ready') return condition === 'ready' || condition === 'started';
  return peer?.state === 'started' && condition === 'started';
}

function endsMeeting(state: State, leaf: Leaf, use: Use): PeerEnd[] {
  if (leaf.kind !== 'peer' && leaf.kind !== 'exit-zero') return [];
  const meets = leaf.kind === 'peer' ? END_MEETS[leaf.condition] : hasExitedWithZero;
  const counts = (end: PeerEnd): boolean => meets(end) && !(end.isRetried && leaf.kind === 'peer' && leaf.skipsRetried);
  const { peer, ends = [], oldEnd } = knownPeer(state, leaf.name) ?? {};
  // A restarted proxy must stop again for an end that its predecessor handled, if the job will never end again: the job
  // has succeeded, or says that it will not be restarted. An old end is not the last, as the user may rerun the job.
  // rule: a success counts every time
  const awaitsSuccess = leaf.kind === 'exit-zero' || leaf.condition === 'succeeded';
  const isLast = ({ id }: PeerEnd): boolean => peer?.willRestart === false && id === peer.end?.id && id !== oldEnd;
  const alwaysCounts = (end: PeerEnd): boolean => use === 'death' && (awaitsSuccess || isLast(end));
  // A migration that ended before this wrapper started must not let its child start.
  // rule: an old end starts nothing
  const skipsOldEnd = use === 'birth';
  const recent = skipsOldEnd ? ends.filter(({ id }) => id !== oldEnd) : ends;
  return recent.filter((end) => counts(end) && (alwaysCounts(end) || !isAlreadyHandled(state, end, use)));
}

function hasExitedWithZero(end: PeerEnd): boolean {
  // rule: --release-on success goes by the code
  return end.exitCode === 0;
}

const END_MEETS: Record<PeerCondition, (end: PeerEnd) => boolean> = {
  started: (end) => hasSucceeded(end) && end.reached !== 'waiting',
  ready: (end) => hasSucceeded(end) && end.reached === 'ready',
  exited: () => true,
  succeeded: hasSucceeded,
  failed: (end) => !hasSucceeded(end),
};

/**
 * Whether the previous wrapper of this name acted on this end, or caused it. Suppose that an app and a proxy need each
 * other, and the platform restarts both. The app crashes, so the proxy stops. The new proxy ignores the app's crash,
 * which the old proxy acted on. The new app ignores the proxy's end, which the old app caused. Otherwise each would
 * stop for the other's latest end, for ever.
 */
function isAlreadyHandled({ origin, policy }: State, end: Pick<PeerEnd, 'id' | 'because'>, use: Use): boolean {
  const { predecessor } = origin;
  if (!predecessor || (use !== 'death' && use !== 'vital')) return false;
  // rule: an end that the predecessor acted on is ignored
  if (predecessor.actedOn.includes(`${use}:${end.id}`)) return true;
  // rule: a keystone ignores an end that it caused, whatever its code
  const isKeystone = policy.role === 'keystone';
  // The retry of a failed helper must still stop when the work is over.
  const isRetriedHelper = use === 'death' && predecessor.exitCode !== 0 && !isKeystone;
  // rule: an end that the predecessor caused is ignored
  return !isRetriedHelper && end.because.includes(policy.name ?? '');
}

function probeHolds(state: State, probe: Probe, use: Use): boolean {
  const status = probeStatus(state, probe, use);
  if (use === 'hold' && probe.kind === 'k8s') return !status?.running;
  const id = containerEndId(state, probe);
  return status?.holds === true && !(id !== undefined && isAlreadyHandled(state, { id, because: [] }, use));
}

function containerEndId(state: State, probe: Probe): string | undefined {
  const endId = probeStatus(state, probe, 'death')?.endId;
  return endId === undefined ? undefined : `${probe.label}@${endId}`;
}
