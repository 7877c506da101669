// What a tombstone says about a peer, and what the copies of a name amount to.
import { isListedForRetry, willRestart } from '../../config/platform-restart.js';
import type { Tombstone } from './tombstone.js';

export type PeerState = 'waiting' | 'started' | 'ready' | 'stopping' | 'exited' | 'lost';

export const LOST_EXIT_CODE = 137;

/** How one instance of a wrapper ended. */
export interface PeerEnd {
  /** Unique to this end. */
  id: string;
  reason: string;
  /** The wall-clock time. It is absent if the wrapper was lost, which means killed before it could write its end. */
  diedAt?: number;
  /** Absent if the tombstone does not say. */
  exitCode?: number | undefined;
  childExitCode?: number | undefined;
  /** The exit code is among those that the wrapper's --platform-restart lists. */
  isRetried?: true | undefined;
  /** The furthest state that the wrapper got to. */
  reached: 'waiting' | 'started' | 'ready';
  /** The wrappers whose ends led to this one, directly or through others. */
  because: readonly string[];
}

/** What a reader concludes about one name. It is plain data, so a checkpoint can hold it. */
export interface Peer {
  name: string;
  /** `earlier-run` means that the peer's tombstone is from an earlier run, and does not count. */
  state: PeerState | 'absent' | 'earlier-run';
  role?: string | undefined;
  /** How many wrappers share the name, if it is more than one. */
  copies?: number;
  /** The peer has a role, and was stopped because a keystone or sidecar had ended. */
  wasReleasedByRole?: true | undefined;
  /** The peer's end in an earlier run was a success. */
  hadSucceeded?: true | undefined;
  /** Why the peer is unhealthy, if it is. */
  healthError?: string | undefined;
  /** The wrappers that the peer waits for before it starts, directly or through others. */
  awaits?: readonly string[] | undefined;
  /** This is set before `end` is, while the peer's `--post-stop` hooks still run. */
  exitCode?: number | undefined;
  isRetried?: true | undefined;
  end?: PeerEnd | undefined;
  /** Whether the platform will start the peer again after `end`. Undefined if the peer does not say. */
  willRestart?: boolean | undefined;
  /** The end of the instance before this one. */
  previous?: PeerEnd | undefined;
}

export function describePeer(name: string, tombstone: Tombstone, lost: boolean): Peer {
  const state = stateOf(tombstone, lost);
  const end = state === 'exited' || state === 'lost' ? endOf(name, tombstone) : undefined;
  return {
    name,
    state,
    role: tombstone.Role,
    wasReleasedByRole: wasReleasedByRole(tombstone),
    healthError: tombstone.HealthError,
    awaits: end ? undefined : tombstone.Awaits,
    exitCode: end ? end.exitCode : tombstone.ExitCode,
    isRetried: end ? end.isRetried : isListedForRetry(tombstone.PlatformRestart, tombstone.ExitCode) || undefined,
    end,
    willRestart: end && willRestart(tombstone.PlatformRestart, end.exitCode),
    previous: previousEndOf(name, tombstone),
  };
}

export function describeEarlierRun(name: string, tombstone: Tombstone): Peer {
  const hadSucceeded = hasSucceeded(endOf(name, tombstone)) || undefined;
  return { name, state: 'earlier-run', wasReleasedByRole: wasReleasedByRole(tombstone), hadSucceeded };
}

function wasReleasedByRole({ Role, Reason, Died, Because, Members }: Tombstone): true | undefined {
  const followedKeystone = Because?.some((name) => Members?.includes(name));
  return (Role !== undefined && Reason === 'Released' && Died !== undefined && followedKeystone) || undefined;
}

export function isAlive(peer: Peer | undefined): boolean {
  return (
    peer !== undefined &&
    // rule: a wrapper that never appeared is not alive
    hasAppeared(peer) &&
    !peer.end
  );
}

export function hasAppeared(peer: Peer | undefined): boolean {
  return peer !== undefined && peer.state !== 'absent' && peer.state !== 'earlier-run';
}

export function hasSucceeded(end: PeerEnd): boolean {
  return (
    // rule: work that was stopped does not count as succeeded
    end.reason === 'Exited' && (end.childExitCode ?? end.exitCode) === 0
  );
}

/** The fields in which a wrapper records how the previous instance of its name ended, whether it exited or was lost. */
export function previousFields(predecessor: Tombstone): Tombstone {
  const end = endOf('', predecessor);
  return {
    PreviousInstance: instanceIdOf(predecessor),
    PreviousReason: end.reason,
    PreviousExitCode: end.exitCode,
    PreviousChildExitCode: end.childExitCode,
    PreviousReached: end.reached,
    PreviousBecause: end.because,
  };
}

function stateOf(tombstone: Tombstone, lost: boolean): PeerState {
  if (tombstone.Died) return 'exited';
  // rule: a lost wrapper has ended
  if (lost) return 'lost';
  if (tombstone.Stopping ?? tombstone.Reason) return 'stopping';
  return tombstone.Restarting ? 'waiting' : furthestState(tombstone);
}

/** A tombstone with no Format is kubexit's. kubexit has no readiness, so its child counts as ready once it is born. */
function furthestState({ Format, Born, Ready }: Tombstone): PeerEnd['reached'] {
  if (!Born) return 'waiting';
  return Ready || Format === undefined ? 'ready' : 'started';
}

function instanceIdOf(tombstone: Tombstone): string | undefined {
  return tombstone.Instance ?? tombstone.Died ?? tombstone.Born;
}

function endOf(name: string, tombstone: Tombstone): PeerEnd {
  const { Died, Reason = 'Exited', ExitCode, ChildExitCode } = tombstone;
  return {
    id: `${name}@${instanceIdOf(tombstone)}`,
    reached: furthestState(tombstone),
    because: tombstone.Because ?? [],
    isRetried: isListedForRetry(tombstone.PlatformRestart, Died ? ExitCode : LOST_EXIT_CODE) || undefined,
    ...(Died
      ? { reason: Reason, diedAt: Date.parse(Died), exitCode: ExitCode, childExitCode: ChildExitCode }
      : { reason: 'Lost', exitCode: LOST_EXIT_CODE }),
  };
}

function previousEndOf(name: string, tombstone: Tombstone): PeerEnd | undefined {
  const { PreviousInstance, PreviousReason = 'Lost', PreviousReached: reached } = tombstone;
  if (PreviousInstance === undefined) return undefined;
  return {
    id: `${name}@${PreviousInstance}`,
    reason: PreviousReason,
    exitCode: tombstone.PreviousExitCode,
    childExitCode: tombstone.PreviousChildExitCode,
    reached: reached === 'ready' || reached === 'started' ? reached : 'waiting',
    because: tombstone.PreviousBecause ?? [],
    isRetried: isListedForRetry(tombstone.PlatformRestart, tombstone.PreviousExitCode) || undefined,
  };
}

export const MAX_COPIES = 256;
/** While any copy lives, the shared name has the first of these states that a copy is in. */
const LIVING_STATES = ['ready', 'started', 'waiting', 'stopping'] as const;

/** Wrappers with --replicas share a name, and each copy takes the lowest free place: NAME, NAME.2, NAME.3 and so on. */
export function copyName(name: string, place: number): string {
  return place === 1 ? name : `${name}.${place}`;
}

/** Describes all copies as one peer, which is ready when any copy is, and has ended or succeeded when all have. */
export function mergeCopies(name: string, [first, ...others]: readonly [Peer, ...Peer[]]): Peer {
  const copies = [first, ...others].filter(hasAppeared);
  // rule: every copy counts
  if (!others.some(hasAppeared)) return first;
  const living = LIVING_STATES.flatMap((state) => copies.filter((copy) => copy.state === state));
  const hasCodes = copies.every(({ exitCode }) => exitCode !== undefined);
  const exitCode = hasCodes ? (copies.find((copy) => copy.exitCode !== 0)?.exitCode ?? 0) : undefined;
  const isRetried = copies.some((copy) => copy.isRetried) || undefined;
  if (living[0]) return { ...living[0], name, exitCode, isRetried, copies: copies.length, previous: undefined };

  const ends = copies.flatMap(({ end }) => end ?? []);
  const worst =
    ends.find((end) => end.exitCode !== 0) ??
    ends.find((end) => !hasSucceeded(end)) ??
    ends.find(({ reached }) => reached === 'ready');
  const worstCopy = copies.find(({ end }) => end === worst) ?? copies[0] ?? first;
  const end = worstCopy.end && {
    ...worstCopy.end,
    id: combinedId(name, ends),
    because: [...new Set(ends.flatMap(({ because }) => because))],
    isRetried,
  };
  const willRestart = copies.some((copy) => copy.willRestart) || worstCopy.willRestart;
  return { ...worstCopy, name, exitCode, isRetried, willRestart, end, copies: copies.length, previous: undefined };
}

/** The id changes whenever any copy's end does. It is a hash, because tombstones publish it and must stay small. */
function combinedId(name: string, ends: readonly PeerEnd[]): string {
  const hash = [...ends.map(({ id }) => id).join()].reduce(
    (sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 2 ** 47,
    0,
  );
  return `${name}@${ends.length}x${hash.toString(36)}`;
}
