import { isListedForRetry, willRestart } from '../../config/platform-restart.js';
import type { Tombstone } from './tombstone.js';

export type PeerState = 'waiting' | 'started' | 'ready' | 'stopping' | 'exited' | 'lost';

export const LOST_EXIT_CODE = 137;

/** How one instance of a wrapper ended. */
export interface PeerEnd {
  /** Tells this end from every other. */
  id: string;
  reason: string;
  /** On the wall clock. Absent for one that was lost. */
  diedAt?: number;
  /** Absent if the tombstone does not say. */
  exitCode?: number | undefined;
  childExitCode?: number | undefined;
  /** Its code is among those that its platform retries. */
  isRetried?: true | undefined;
  reached: 'waiting' | 'started' | 'ready';
  /** The wrappers whose ends led to this one, directly or through others. */
  because: readonly string[];
}

/** What a reader concludes about one name. Plain data. */
export interface Peer {
  name: string;
  /** `earlier-run`: it has a tombstone, which does not count. */
  state: PeerState | 'absent' | 'earlier-run';
  role?: string | undefined;
  /** How many wrappers share the name, if it is more than one. */
  copies?: number;
  wasReleasedByRole?: true | undefined;
  /** Its end in an earlier run was a success. */
  hadSucceeded?: true | undefined;
  /** Why it is unhealthy, if it is. */
  healthError?: string | undefined;
  /** The wrappers that it waits for before it starts, directly or through others. */
  awaits?: readonly string[] | undefined;
  /** Known while its `--post-stop` still runs. */
  exitCode?: number | undefined;
  isRetried?: true | undefined;
  end?: PeerEnd | undefined;
  /** Whether its platform will start it again after `end`. Undefined if the peer does not say. */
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
  return peer !== undefined && hasAppeared(peer) && !peer.end;
}

export function hasAppeared(peer: Peer | undefined): boolean {
  return peer !== undefined && peer.state !== 'absent' && peer.state !== 'earlier-run';
}

export function hasSucceeded(end: PeerEnd): boolean {
  return end.reason === 'Exited' && (end.childExitCode ?? end.exitCode) === 0;
}

/** The fields in which a wrapper carries the end of the one it replaces, be that exited or lost. */
export function previousFields(predecessor: Tombstone): Tombstone {
  const end = endOf('', predecessor);
  return {
    PreviousInstance: instanceOf(predecessor),
    PreviousReason: end.reason,
    PreviousExitCode: end.exitCode,
    PreviousChildExitCode: end.childExitCode,
    PreviousReached: end.reached,
    PreviousBecause: end.because,
  };
}

function stateOf(tombstone: Tombstone, lost: boolean): PeerState {
  if (tombstone.Died) return 'exited';
  if (lost) return 'lost';
  if (tombstone.Stopping ?? tombstone.Reason) return 'stopping';
  return tombstone.Restarting ? 'waiting' : furthestState(tombstone);
}

/** kubexit writes no Format, and knows nothing of readiness. */
function furthestState({ Format, Born, Ready }: Tombstone): PeerEnd['reached'] {
  if (!Born) return 'waiting';
  return Ready || Format === undefined ? 'ready' : 'started';
}

function instanceOf(tombstone: Tombstone): string | undefined {
  return tombstone.Instance ?? tombstone.Died ?? tombstone.Born;
}

function endOf(name: string, tombstone: Tombstone): PeerEnd {
  const { Died, Reason = 'Exited', ExitCode, ChildExitCode } = tombstone;
  return {
    id: `${name}@${instanceOf(tombstone)}`,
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
