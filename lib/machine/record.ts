import { awaitsEnd, isProbe, type Leaf, leavesOf, peerNames } from '../config/dependencies.js';
import type { Policy } from '../config/policy.js';
import type { Peer } from '../graveyard/format/peer.js';
import type { Tombstone, Wait } from '../graveyard/format/tombstone.js';
import { BAD_USAGE } from '../log/errors.js';
import { awaitedPeers, probeStatus, unmet, unmetHold, type Use } from './conditions.js';
import { causesOf, isStopping, outcomeOf, type State } from './state.js';

/** The tombstone's fields that change with the state. */
export function recordOfState(state: State): Tombstone {
  const { dates, phase } = state;
  const outcome = outcomeOf(phase);
  const [cause] = causesOf(phase);
  const [use, waitingFor] = currentWait(state);
  const health = phase.is === 'running' && phase.readiness === 'unhealthy' ? phase.health : undefined;
  const waits = waitingFor.map((leaf): Wait => ({
    label: leaf.label,
    peer: 'name' in leaf ? leaf.name : undefined,
    error: (isProbe(leaf) && probeStatus(state, leaf, use)?.error) || undefined,
  }));
  // rule: a failed wait is caused by the peers that it waited for
  const awaited = outcome?.because;
  return {
    WaitingFor: waits.map(({ label }) => label),
    LastErrors: waits.flatMap(({ label, error }) => (error ? [`${label}: ${error}`] : [])),
    Waits: waits,
    Awaits: phase.is === 'waiting' ? awaitedPeers(state, (peer) => awaitedBy(state.policy, peer)) : undefined,
    Born: time(dates.born),
    Ready: time(dates.ready),
    Unhealthy: time(dates.unhealthy),
    HealthError: health?.error,
    OwedUndo: state.undo?.name,
    Restarts: state.starts > 1 ? state.starts - 1 : undefined,
    Restarting: time(dates.restarting),
    Stopping: time(dates.stopping),
    Message: outcome ? outcome.message : cause?.why,
    Because: cause?.because ? [...new Set(causesOf(phase).flatMap(({ because = [] }) => because))] : awaited,
    ActedOn: actedOn(state),
    Reason: outcome?.reason,
    ChildExitCode: outcome?.childExitCode,
    ExitCode: outcome?.exitCode,
    Died: time(dates.died),
  };
}

/** The tombstone's fields that stay the same for the wrapper's whole life. */
export function recordOfPolicy({ role, death, vital, platformRestart, members }: Policy): Tombstone {
  const serves = leavesOf(death).filter(({ kind }) => kind !== 'gone' && kind !== 'helpers-gone');
  return {
    Role: role,
    Members: members,
    PlatformRestart: platformRestart,
    Serves: serves.map(({ label }) => label),
    ServesPeers: peerNames(serves),
    Needs: vital.map(({ label }) => label),
    NeedsPeers: peerNames(vital),
  };
}

/**
 * The peers that `peer` waits for. A sidecar omits the keystones and sidecars that the sidecar before it waits for,
 * since otherwise the start of each sidecar would change the tombstones of all later sidecars.
 */
function awaitedBy({ role, members, birth }: Policy, peer: Peer): readonly string[] | undefined {
  // A wait for an end pauses the timeout unless it is part of a cycle, and finding the cycle takes the full list.
  if (role !== 'sidecar' || peer.role !== 'sidecar' || birth.some(awaitsEnd)) return peer.awaits;
  return peer.awaits?.filter((name) => !members.includes(name));
}

/** A wrapper that gave up waiting goes on saying what it was waiting for. */
function currentWait(state: State): [Use, Leaf[]] {
  const { policy, phase, starts } = state;
  const outcome = outcomeOf(phase);
  const gaveUp = outcome?.reason === 'NeverStarted' && outcome.exitCode !== BAD_USAGE && causesOf(phase).length === 0;
  if (starts === 0 && (!outcome || gaveUp)) return ['birth', unmet(state, policy.birth, 'birth')];
  // A wrapper whose child never became ready goes on saying why.
  if (phase.is !== 'running') return ['ready', outcome && starts > 0 ? unmet(state, policy.ready, 'ready') : []];
  if (phase.term.is === 'held') return ['hold', unmetHold(state)];
  return ['ready', isStopping(phase) ? [] : unmet(state, policy.ready, 'ready')];
}

/**
 * The ends that the next wrapper of this name will ignore. If a proxy is stopped for the job's end, but exits 1 and is
 * retried, the retry must stop for that same end, so it is not listed.
 */
function actedOn({ phase, origin }: State): string[] {
  // rule: a wrapper that failed still heeds the end that it acted on
  const exitedWithZero = phase.is === 'ended' && phase.outcome.exitCode === 0;
  const own = causesOf(phase)
    .filter(({ kind }) => kind === 'vital' || exitedWithZero)
    .flatMap(({ kind, ends = [] }) => ends.map((id) => `${kind}:${id}`));
  // Ids that match up to the @ are ends of the same peer, and this wrapper's end replaces its predecessor's.
  const subjects = own.map((id) => id.split('@')[0]);
  return [...own, ...(origin.predecessor?.actedOn ?? []).filter((id) => !subjects.includes(id.split('@')[0]))];
}

function time(date: number | undefined): string | undefined {
  return date === undefined ? undefined : new Date(date).toISOString();
}
