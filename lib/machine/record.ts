import { isProbe, type Leaf, leavesOf } from '../config/conditions.js';
import { awaitsEnd } from '../config/dependencies.js';
import type { Policy } from '../config/policy.js';
import type { Peer } from '../graveyard/format/peer.js';
import type { Tombstone } from '../graveyard/format/tombstone.js';
import { BAD_USAGE } from '../log/exit-codes.js';
import { awaitedPeers, probeStatus, unmet, unmetHold, type Use } from './conditions.js';
import { causesOf, isStopping, outcomeOf, type State } from './state.js';

/** What the tombstone says of this state. */
export function recordOfState(state: State): Tombstone {
  const { dates, life } = state;
  const outcome = outcomeOf(life);
  const [cause] = causesOf(life);
  const [use, waitingFor] = currentWait(state);
  const health = life.phase === 'running' && life.readiness === 'unhealthy' ? life.health : undefined;
  const errors = waitingFor.filter(isProbe).map((probe) => [probe.label, probeStatus(state, probe, use)?.error]);
  return {
    WaitingFor: waitingFor.map(({ label }) => label),
    LastErrors: errors.filter(([, error]) => error).map((pair) => pair.join(': ')),
    Awaits: life.phase === 'waiting' ? awaitedPeers(state, (peer) => behind(state.policy, peer)) : undefined,
    Born: time(dates.born),
    Ready: time(dates.ready),
    Unhealthy: time(dates.unhealthy),
    HealthError: health?.error,
    Restarts: state.starts > 1 ? state.starts - 1 : undefined,
    Restarting: time(dates.restarting),
    Stopping: time(dates.stopping),
    Message: outcome ? outcome.message : cause?.why,
    Because: cause?.because ? [...new Set(causesOf(life).flatMap(({ because = [] }) => because))] : outcome?.because,
    ActedOn: actedOn(state),
    Reason: outcome?.reason,
    ChildExitCode: outcome?.childExitCode,
    ExitCode: outcome?.exitCode,
    Died: time(dates.died),
  };
}

/** The fields that are the same for the wrapper's whole life. */
export function recordOfPolicy({ role, death, vital, platformRestart, members }: Policy): Tombstone {
  const serves = leavesOf(death).filter(({ kind }) => kind !== 'gone' && kind !== 'helpers-gone');
  return {
    Role: role,
    Members: members,
    PlatformRestart: platformRestart,
    Serves: serves.map(({ label }) => label),
    Needs: vital.map(({ label }) => label),
  };
}

/** A sidecar leaves out those behind the sidecar before it, or each one's start would change all later tombstones. */
function behind({ role, members, birth }: Policy, peer: Peer): readonly string[] | undefined {
  // A wait for an end pauses the timeout, unless it is seen to be a cycle.
  if (role !== 'sidecar' || peer.role !== 'sidecar' || birth.some(awaitsEnd)) return peer.awaits;
  return peer.awaits?.filter((name) => !members.includes(name));
}

/** A wrapper that gave up waiting goes on saying what it was waiting for. */
function currentWait(state: State): [Use, Leaf[]] {
  const { policy, life, starts } = state;
  const outcome = outcomeOf(life);
  const gaveUp = outcome?.reason === 'NeverStarted' && outcome.exitCode !== BAD_USAGE && causesOf(life).length === 0;
  if (starts === 0 && (!outcome || gaveUp)) return ['birth', unmet(state, policy.birth, 'birth')];
  if (life.phase !== 'running') return ['ready', []];
  if (life.term.is === 'held') return ['hold', unmetHold(state)];
  return ['ready', isStopping(life) ? [] : unmet(state, policy.ready, 'ready')];
}

/** A proxy is stopped for the job's end, but exits 1 and is retried. The retry must stop for that same end too. */
function actedOn({ life, origin }: State): string[] {
  const exitedWithZero = life.phase === 'ended' && life.outcome.exitCode === 0;
  const own = causesOf(life)
    .filter(({ kind }) => kind === 'vital' || exitedWithZero)
    .flatMap(({ kind, ends = [] }) => ends.map((id) => `${kind}:${id}`));
  // Two ids that are the same up to the @ are about one peer, and our own is the later.
  const subjects = own.map((id) => id.split('@')[0]);
  return [...own, ...(origin.predecessor?.actedOn ?? []).filter((id) => !subjects.includes(id.split('@')[0]))];
}

function time(date: number | undefined): string | undefined {
  return date === undefined ? undefined : new Date(date).toISOString();
}
