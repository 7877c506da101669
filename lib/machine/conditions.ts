import {
  type Condition,
  gone,
  type HelpersGone,
  isProbe,
  type Leaf,
  leavesOf,
  probeKey,
} from '../config/conditions.js';
import { type Dependency, type PeerCondition, peerNames, type Probe } from '../config/dependencies.js';
import { hasAppeared, hasSucceeded, isAlive, type Peer, type PeerEnd } from '../graveyard/format/peer.js';
import type { ProbeStatus } from '../probes/probe.js';
import type { Cause, State } from './state.js';

/** What a condition is being asked for. The same one may hold for one use and not for another. */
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
        isNow(peerNamed(state, condition.name), condition.condition) || endsMeeting(state, condition, use).length > 0
      );
    default:
      return probeHolds(state, condition, use);
  }
}

export function unmet<Part extends Leaf>(state: State, leaves: readonly Part[], use: Use): Part[] {
  return leaves.filter((leaf) => !holds(state, leaf, use));
}

/** What a held TERM still waits for, with each helper by its name. */
export function unmetHold(state: State): Leaf[] {
  const leaves = unmet(state, state.policy.hold, 'hold').flatMap((leaf): Leaf[] =>
    leaf.kind === 'helpers-gone' ? outlivedPeers(state, leaf).map(gone) : [leaf],
  );
  return [...new Map(leaves.map((leaf) => [leaf.label, leaf])).values()];
}

export function mustOutlive({ later }: HelpersGone, peer: Peer | undefined): boolean {
  return peer !== undefined && isAlive(peer) && (peer.role === 'unlisted' || later.includes(peer.name));
}

/** Those that a sidecar knows of. One whose child has never started has nothing to keep up for them. */
export function outlivedPeers(state: State, helpers: HelpersGone): string[] {
  if (state.starts === 0) return [];
  return Object.keys(state.peers).filter((name) => mustOutlive(helpers, peerNamed(state, name)));
}

/** Undefined for all but a sidecar that has started, and that waits for its turn to stop. */
export function helpersOf({ policy, starts }: State): HelpersGone | undefined {
  if (policy.role !== 'sidecar' || starts === 0) return undefined;
  return [...policy.hold, ...leavesOf(policy.death)].find((leaf) => leaf.kind === 'helpers-gone');
}

/** The cause that these conditions give, if they hold. */
export function causeOf(state: State, condition: Condition, kind: 'death' | 'vital'): Cause | undefined {
  if (!holds(state, condition, kind)) return undefined;
  const met = leavesOf(condition).filter((leaf) => holds(state, leaf, kind));
  const ends = met.flatMap((leaf) => endsMeeting(state, leaf, kind).map((end) => ({ leaf, end })));
  const containerEnds = met.filter(isProbe).flatMap((probe) => containerEndId(state, probe) ?? []);
  const reasons = met
    .filter(({ kind }) => kind !== 'gone' && kind !== 'helpers-gone')
    .map((leaf) => tell(state, leaf, kind));
  return {
    kind,
    why: `${kind === 'vital' ? 'a vital dependency has ended: ' : ''}${[...new Set(reasons)].join(', ')}`,
    ends: [...ends.map(({ end }) => end.id), ...containerEnds],
    because: [...new Set(ends.flatMap(({ leaf, end }) => ['name' in leaf ? leaf.name : '', ...end.because]))],
  };
}

/** Whether a birth dependency that does not hold has ended, and so will not unless it is started again. */
export function hasEnded(state: State, dependency: Dependency): boolean {
  if (dependency.kind === 'peer') return peerNamed(state, dependency.name)?.end !== undefined;
  return probeStatus(state, dependency, 'birth')?.impossible === true;
}

/** Whether the peer's last end is older than this wrapper, and the peer has not started again. */
export function hasOnlyOldEnd(state: State, name: string): boolean {
  const { peer, oldEnd } = recordOf(state, name) ?? {};
  return peer?.state === 'earlier-run' || (oldEnd !== undefined && oldEnd === peer?.end?.id);
}

export function restsOnOldEnd({ peers }: State, { ends = [] }: Cause): boolean {
  return Object.values(peers).some(({ oldEnd }) => oldEnd !== undefined && ends.includes(oldEnd));
}

export function absentPeers(state: State, condition: Condition): string[] {
  const awaited = leavesOf(condition).filter((leaf) => leaf.kind === 'peer' || leaf.kind === 'exit-zero');
  return [...new Set(awaited.map(({ name }) => name))].filter((name) => !hasAppeared(peerNamed(state, name)));
}

/** The peers that keep the child from starting, and those behind each of them. */
export function awaitedPeers(state: State, behind: (peer: Peer) => readonly string[] | undefined): string[] {
  const names = peerNames(unmet(state, state.policy.birth, 'birth'));
  const peers = names.flatMap((name) => peerNamed(state, name) ?? []);
  return [...new Set([...names, ...peers.flatMap((peer) => behind(peer) ?? [])])].sort();
}

export function peerNamed(state: State, name: string): Peer | undefined {
  return recordOf(state, name)?.peer;
}

export function recordOf(state: State, name: string): State['peers'][string] | undefined {
  // "constructor" is a name like any other.
  return Object.hasOwn(state.peers, name) ? state.peers[name] : undefined;
}

/** Death, vital and hold conditions share their probes, which run for the wrapper's whole life. */
export function statusKey(probe: Probe, use: Use): string {
  return `${use === 'birth' || use === 'ready' ? use : 'end'} ${probeKey(probe)}`;
}

export function probeStatus(state: State, probe: Probe, use: Use): ProbeStatus | undefined {
  return state.probes[statusKey(probe, use)];
}

/** A condition, with what stands in its way. */
export function explain(state: State, leaf: Leaf, use: Use): string {
  const detail = isProbe(leaf) ? probeStatus(state, leaf, use)?.error : 'name' in leaf && condition(state, leaf.name);
  return detail ? `${leaf.label} (${detail})` : leaf.label;
}

export function describeEnd({ reason, exitCode }: PeerEnd): string {
  if (reason === 'Lost') return 'was lost';
  return `ended with ${exitCode ?? 'no code'}${reason === 'Exited' ? '' : `, ${reason}`}`;
}

function condition(state: State, name: string): string {
  const peer = peerNamed(state, name);
  // `compose restart app` ends the app, and so releases its database for good.
  const advice = 'to keep it up while a keystone is restarted, give it --release-on never';
  if (peer?.wasReleasedByRole) return `it was released when its keystones ended: start it again, or ${advice}`;
  if (hasOnlyOldEnd(state, name)) {
    const when = peer?.end ? `it ${describeEnd(peer.end)} before this wrapper started` : 'it ended in an earlier run';
    return `${when}: to count that end give both one --run-id, or let compose wait with service_completed_successfully`;
  }
  if (peer?.end) return `it ${describeEnd(peer.end)}`;
  if (peer?.healthError) return `it is unhealthy: ${peer.healthError}`;
  return hasAppeared(peer) ? `it is ${peer?.state}` : 'it has not appeared';
}

function tell(state: State, leaf: Leaf, use: Use): string {
  const end = endsMeeting(state, leaf, use).at(-1);
  return end && 'name' in leaf ? `${leaf.name} ${describeEnd(end)}` : `${leaf.label} is met`;
}

/**
 * Compose has waited for today's migration, unless it was told not to or Docker is restarting us. Then the last
 * migration counts, however old it is, but there has to be one.
 */
function hasLastSucceeded(peer: Peer | undefined): boolean {
  return peer?.end ? hasSucceeded(peer.end) : peer?.hadSucceeded === true;
}

function isNow(peer: Peer | undefined, condition: PeerCondition): boolean {
  if (peer?.state === 'ready') return condition === 'ready' || condition === 'started';
  return peer?.state === 'started' && condition === 'started';
}

function endsMeeting(state: State, leaf: Leaf, use: Use): PeerEnd[] {
  if (leaf.kind !== 'peer' && leaf.kind !== 'exit-zero') return [];
  const meets = leaf.kind === 'peer' ? END_MEETS[leaf.condition] : (end: PeerEnd): boolean => end.exitCode === 0;
  const counts = (end: PeerEnd): boolean => meets(end) && !(end.isRetried && leaf.kind === 'peer' && leaf.skipsRetried);
  const { peer, ends = [], oldEnd } = recordOf(state, leaf.name) ?? {};
  // A restarted proxy must still leave, even if its last wrapper already did, once the job will never end again: it has
  // succeeded, or says that it will not be restarted. After an old end, the user may be about to start it again.
  const awaitsSuccess = leaf.kind === 'exit-zero' || leaf.condition === 'succeeded';
  const isLast = ({ id }: PeerEnd): boolean => peer?.willRestart === false && id === peer.end?.id && id !== oldEnd;
  const isFinal = (end: PeerEnd): boolean => use === 'death' && (awaitsSuccess || isLast(end));
  // Yesterday's migration must not start today's tests.
  const recent = use === 'birth' ? ends.filter(({ id }) => id !== oldEnd) : ends;
  return recent.filter((end) => counts(end) && (isFinal(end) || !isSpent(state, end, use)));
}

const END_MEETS: Record<PeerCondition, (end: PeerEnd) => boolean> = {
  started: (end) => hasSucceeded(end) && end.reached !== 'waiting',
  ready: (end) => hasSucceeded(end) && end.reached === 'ready',
  exited: () => true,
  succeeded: hasSucceeded,
  failed: (end) => !hasSucceeded(end),
};

/**
 * The app and the proxy need each other, and the platform restarts both. The app crashes, so the proxy stops. The new
 * proxy passes over the app's crash, which the old proxy has acted on. The new app passes over the proxy's end, which
 * the old app caused. Without the second rule, each would stop for the other's latest end, by turns and for ever.
 */
function isSpent({ origin, policy }: State, end: Pick<PeerEnd, 'id' | 'because'>, use: Use): boolean {
  const { predecessor } = origin;
  if (!predecessor || (use !== 'death' && use !== 'vital')) return false;
  if (predecessor.actedOn.includes(`${use}:${end.id}`)) return true;
  // A retry of a failed helper must still leave when the work is over. A keystone is the work, and never leaves with 0.
  const isRetriedHelper = use === 'death' && predecessor.exitCode !== 0 && policy.role !== 'keystone';
  return !isRetriedHelper && end.because.includes(policy.name ?? '');
}

function probeHolds(state: State, probe: Probe, use: Use): boolean {
  const status = probeStatus(state, probe, use);
  if (use === 'hold' && probe.kind === 'k8s') return !status?.running;
  const id = containerEndId(state, probe);
  return status?.holds === true && !(id !== undefined && isSpent(state, { id, because: [] }, use));
}

function containerEndId(state: State, probe: Probe): string | undefined {
  const endId = probeStatus(state, probe, 'death')?.endId;
  return endId === undefined ? undefined : `${probe.label}@${endId}`;
}
