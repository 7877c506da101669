import type { Policy } from '../config/config.js';
import type { Peer, PeerEnd } from '../graveyard/format/peer.js';
import type { Reason } from '../graveyard/format/tombstone.js';
import type { ProbeStatus } from '../probes/probe.js';
import type { ProcessEvent } from '../process/child.js';

/** `sweeping`: the child has exited, and its descendants have not. */
export type Phase = 'waiting' | 'starting' | 'running' | 'sweeping' | 'backoff' | 'ended';

/** How far the ending of a running child has come. `readying` and `delay` precede a stop with a `--stop-delay`. */
export type Stage = 'none' | 'readying' | 'delay' | 'pre-stop' | 'linger' | 'signalled' | 'killed';

export type Timer = 'firstLook' | 'birth' | 'reminder' | 'appear' | 'stage' | 'kill' | 'hold' | 'backoff';

/** Why a signal is sent to the child. */
export type Purpose = 'pre-stop' | 'stop' | 'kill' | 'other';

export type SignalEvent = Extract<ProcessEvent, { type: 'signal' }>;

/** Why the wrapper itself ends its child. An outside TERM is not one of these. */
export interface Cause {
  kind: 'death' | 'request' | 'vital' | 'absent' | 'failure';
  why: string;
  /** The ids of the ends that were acted on, and the wrappers that are behind them. */
  ends?: readonly string[];
  because?: readonly string[];
}

export interface Outcome {
  reason: Reason;
  exitCode: number;
  childExitCode?: number | undefined;
  /** Published, so it holds nothing of the command. */
  message?: string | undefined;
  /** The wrappers that it gave up waiting for, and those behind them. */
  because?: readonly string[];
}

/** What a wrapper knows as it begins. */
export interface Origin {
  /** The last wrapper of this name in this run. A lost one has no code. */
  predecessor?: { exitCode?: number | undefined; actedOn: readonly string[] } | undefined;
  ignoredSignals: readonly number[];
}

/** Plain data, which survives a trip through JSON. A step replaces a nested value, and never changes one. */
export interface State {
  readonly policy: Policy;
  readonly origin: Origin;
  phase: Phase;
  /** The monotonic time of the last event. */
  now: number;
  /** Monotonic deadlines. One that has passed stays until it has been acted on. */
  timers: Readonly<Partial<Record<Timer, number>>>;
  /** Wall-clock times, for the tombstone. */
  dates: Readonly<Partial<Record<'born' | 'ready' | 'restarting' | 'stopping', number>>>;

  /** `ends`: the latest end of each kind that this wrapper has seen. */
  peers: Readonly<Record<string, { peer: Peer; ends: readonly PeerEnd[] }>>;
  probes: Readonly<Record<string, ProbeStatus>>;
  surveying: boolean;
  /** What is left of the birth timeout while it is paused. */
  birthTimeLeft?: number | undefined;
  /** The time to the reminder after the next. */
  reminderGap: number;
  hasAnnouncedWait: boolean;

  starts: number;
  restartsInARow: number;
  childSince: number;
  childExitCode?: number | undefined;
  /** Signals that came while there was no child to give them to. */
  deferred: readonly SignalEvent[];
  /** What was sent to the child and is not yet known to have reached it. */
  inFlight: readonly Purpose[];

  cause?: Cause | undefined;
  /** One that came while the child was being forked. */
  pendingCause?: Cause | undefined;
  stage: Stage;
  term: 'none' | 'held' | 'passed';
  /** An outside TERM began the ending, so a later cause of ours counts only if it comes to KILL. */
  termCameFirst: boolean;
  /** The child was still running when the stop reached it. Until then its code is its own. */
  acted: boolean;
  /** The child has had Ctrl-C, or its stop signal, from outside. */
  interrupted: boolean;
  outcome?: Outcome | undefined;
}

export function initialState(policy: Policy, origin: Origin): State {
  return {
    policy,
    origin,
    phase: 'waiting',
    now: 0,
    timers: {},
    dates: {},
    peers: {},
    probes: {},
    surveying: false,
    reminderGap: 0,
    hasAnnouncedWait: false,
    starts: 0,
    restartsInARow: 0,
    childSince: 0,
    deferred: [],
    inFlight: [],
    stage: 'none',
    term: 'none',
    termCameFirst: false,
    acted: false,
    interrupted: false,
  };
}
