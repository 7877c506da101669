import { isProbe, type Leaf, leavesOf } from '../config/conditions.js';
import type { Policy } from '../config/config.js';
import type { Tombstone } from '../graveyard/format/tombstone.js';
import { awaitedPeers, probeStatus, unmet, type Use } from './knowledge.js';
import type { State } from './state.js';

/** What the tombstone says of this state. `died` is the wall-clock time, once all is over. */
export function recordOfState(state: State, died?: number): Tombstone {
  const { dates, outcome, cause } = state;
  const [use, waitingFor] = currentWait(state);
  const errors = waitingFor.filter(isProbe).map((probe) => [probe.label, probeStatus(state, probe, use)?.error]);
  return {
    WaitingFor: waitingFor.map(({ label }) => label),
    LastErrors: errors.filter(([, error]) => error).map((pair) => pair.join(': ')),
    Awaits: state.phase === 'waiting' ? awaitedPeers(state, (peer) => peer.awaits) : undefined,
    Born: time(dates.born),
    Ready: time(dates.ready),
    Restarts: state.starts > 1 ? state.starts - 1 : undefined,
    Restarting: time(dates.restarting),
    Stopping: time(dates.stopping),
    Message: outcome ? outcome.message : cause?.why,
    Because: cause?.because ?? outcome?.because,
    ActedOn: actedOn(state, died !== undefined && outcome?.exitCode === 0),
    Reason: outcome?.reason,
    ChildExitCode: outcome?.childExitCode,
    ExitCode: outcome?.exitCode,
    Died: time(died),
  };
}

/** The fields that are the same for the wrapper's whole life. */
export function recordOfPolicy({ role, death, vital }: Policy): Tombstone {
  const serves = leavesOf(death).filter(({ kind }) => kind !== 'gone' && kind !== 'unlisted-gone');
  return { Role: role, Serves: serves.map(({ label }) => label), Needs: vital.map(({ label }) => label) };
}

/** A wrapper that gave up waiting goes on saying what it was waiting for. */
function currentWait(state: State): [Use, Leaf[]] {
  const { policy, phase, starts, outcome, cause } = state;
  const gaveUp = outcome?.reason === 'NeverStarted' && outcome.exitCode !== 2 && !cause;
  if (starts === 0 && (!outcome || gaveUp)) return ['birth', unmet(state, policy.birth, 'birth')];
  if (phase !== 'running') return ['ready', []];
  if (state.term === 'held') return ['hold', unmet(state, policy.hold, 'hold')];
  return ['ready', state.dates.stopping === undefined ? unmet(state, policy.ready, 'ready') : []];
}

/** A platform that retries failures starts a failed wrapper again, and then its death dependencies still count. */
function actedOn({ cause, origin }: State, exitedWithZero: boolean): string[] {
  const counts = cause?.kind === 'vital' || exitedWithZero;
  const own = counts ? (cause?.ends ?? []).map((id) => `${cause?.kind}:${id}`) : [];
  const subject = (entry: string): string | undefined => entry.split('@')[0];
  const inherited = origin.predecessor?.actedOn ?? [];
  return [...own, ...inherited.filter((old) => !own.some((entry) => subject(entry) === subject(old)))];
}

function time(date: number | undefined): string | undefined {
  return date === undefined ? undefined : new Date(date).toISOString();
}
