import type { Policy } from '../config/policy.js';
import type { Peer, PeerEnd } from '../graveyard/format/peer.js';
import type { Reason } from '../graveyard/format/tombstone.js';
import type { ProbeStatus } from '../probes/probe.js';
import type { Leftover, ProcessEvent } from '../process/child.js';

/** A time on the system's monotonic clock, or undefined for never. A past deadline stays until a step acts on it. */
export type Deadline = number | undefined;

/** A reason of the wrapper's own to stop its child. A TERM from outside is not a cause. */
export interface Cause {
  kind:
    'death' | 'request' | 'vital' | 'absent' | 'failure' | 'cut-off' | 'unhealthy' | 'unready' | 'overdue' | 'restart';
  why: string;
  /** The code to exit with, for a failure that comes before the child has started. */
  exitCode?: number;
  /** The ids of the peers' ends that this cause is based on. */
  ends?: readonly string[];
  /** The wrappers that led to those ends, directly or through others. */
  because?: readonly string[];
  /** The user planned this stop, as with `stop-when: any`, so a keystone that it interrupts logs no error. */
  isPlanned?: boolean;
}

export type SignalEvent = Extract<ProcessEvent, { type: 'signal' }>;

export interface StopEvent {
  type: 'stop';
  cause: Cause;
}

/** What has been done to end a child. This and the child's exit code decide the outcome. */
export interface Ending {
  /** Oldest first. The first cause decides the outcome, and any cause may bring the KILL forward. */
  causes: readonly Cause[];
  /**
   * An outside TERM began the stop, before any cause. If a pod is deleted and its job ends while the proxy drains, the
   * proxy keeps its own exit code. If the wrapper has to KILL it, the proxy counts as released instead.
   */
  termCameFirst: boolean;
  /** The stop reached the child while it was still running. A child that exits before then keeps its own code. */
  stopDelivered: boolean;
  /** The child has received Ctrl-C, or its stop signal, from outside. */
  interrupted: boolean;
}

export interface Outcome {
  reason: Reason;
  exitCode: number;
  childExitCode?: number | undefined;
  /** The tombstone publishes this, so it must not quote the command. */
  message?: string | undefined;
  /** The peers that the wrapper gave up waiting for, and the peers that they were waiting for. */
  because?: readonly string[];
  /** Copied from the cause: the stop was asked for, so it is no error. */
  isPlanned?: boolean | undefined;
}

/** A phase that ends in a start of the child. */
interface BeforeStart {
  /** How far the task `prepare-start` has come for that start. */
  preparation?: 'under-way' | 'done' | undefined;
}

/** The wrapper waits for its birth dependencies. The child has never run. */
export interface Waiting extends BeforeStart {
  is: 'waiting';
  /** The start waits, at most until then, for one attempt of each probe such as `--death-deps file:///done`. */
  firstProbeBy: number;
  timeout: { is: 'running'; at: Deadline } | { is: 'paused'; left: number };
  remindAt: Deadline;
  hasAnnounced: boolean;
  /** Signals to pass on once the child has started. */
  deferred: readonly SignalEvent[];
}

/** The wrapper has asked for the fork, and waits for the answer. */
export interface Starting {
  is: 'starting';
  deferred: readonly (SignalEvent | StopEvent)[];
  /** The phase to return to if the fork is refused. */
  before: Waiting | Backoff;
}

/** How far the stop of a running child has come. */
type Stage =
  | { is: 'none' }
  /** With `--stop-delay`, the wrapper first waits for the child to be ready, and then for the delay. */
  | { is: 'awaiting-ready' | 'delay'; until: Deadline }
  /** An undo that is owed is running, and then the `--pre-stop` actions. By `until`, all will have timed out. */
  | { is: 'pre-stop'; until: Deadline }
  /** The child has accepted an HTTP request to quit, and gets a moment to exit without a signal. */
  | { is: 'quitting'; until: Deadline }
  /**
   * With `--uncaught-term drop`, an outside TERM waits while the wrapper finds out whether the child has a handler.
   * `isRepeat` means that the child has been sent the stop signal before.
   */
  | { is: 'inspecting'; until: Deadline; isRepeat: boolean }
  | { is: 'signalled' }
  /** At `until`, the wrapper gives up on a child that has survived KILL. */
  | { is: 'killed'; until: Deadline };

export interface SentSignal {
  signal: number;
  purpose: 'pre-stop' | 'stop' | 'kill' | 'wake' | 'other';
}

export interface Running {
  is: 'running';
  since: number;
  /** Set once the child has exited under `--leftovers wait`. Its leftovers, the successors, then take its place. */
  childExitCode?: number;
  readiness: 'pending' | 'ready' | 'unhealthy';
  readyBy: Deadline;
  /** `at` is when the next check is due, or when the running check was. `error` says why the last check failed. */
  health: { at: Deadline; failures: number; error?: string | undefined };
  reminder: { at: Deadline; nextGap: number };
  stage: Stage;
  killAt: Deadline;
  /** What has become of an outside TERM. A dropped TERM counts as passed, and leaves the stage at `none`. */
  term: { is: 'none' } | { is: 'held'; until: Deadline } | { is: 'passed' };
  /** The signals that were sent to the child and are not yet known to have reached it, oldest first. */
  inFlight: readonly SentSignal[];
  /** A signal such as INT, which may stop the child, waits for the undo. At `until`, the init would pass it on. */
  afterUndo?: { signal: number; until: Deadline } | undefined;
  /** When the child last received its stop signal from outside. */
  stopSignalAt: number | undefined;
  /** When the child last received its stop signal or Ctrl-C from outside. */
  interruptedAt: number | undefined;
  /** The last stop signal or Ctrl-C that went to the child's whole process group. */
  groupSignal: { signal: number; at: number } | undefined;
  ending: Ending;
}

/** The child has exited, and some of its descendants, the leftovers, have not. */
export interface Sweeping {
  is: 'sweeping';
  childExitCode: number;
  ending: Ending;
  next: 'restart' | 'finish';
  /** The child exited 0 after real work, so a restart is routine. */
  hasWorked: boolean;
  /** The child was asked to end, rather than ending by itself. */
  isStop: boolean;
  /** The leftovers took the child's place, so they get its stop signal, and the last of them gives the exit code. */
  areSuccessors: boolean;
  /** Once the filters have finished, the other leftovers are left running. */
  keepsLeftovers: boolean;
  /** A stop signal that the child's process group has received. The leftovers that it reached get no TERM on top. */
  groupSignal: number | undefined;
  /** Undefined until the first `leftovers` event. */
  leftovers: readonly Leftover[] | undefined;
  /** By pid. A leftover with no entry is not a filter, and has not been signalled. */
  statuses: Readonly<Record<number, LeftoverStatus>>;
  /** The first TERM waits for processes that are still starting, but no longer than this. */
  settleBy: Deadline;
  /** When the leftovers that are not filters get KILL. After a stop this is unset, and they have until `killAt`. */
  escalateAt: Deadline;
  /** When every leftover gets KILL. */
  killAt: Deadline;
  /** When the wrapper gives up on the leftovers that have survived KILL. */
  abandonAt: Deadline;
  /** When even the filters get TERM: after the grace period, or at another TERM or Ctrl-C. */
  cutOffAt: Deadline;
}

/**
 * A `filter` reads the child's output, as `tee` does, and is allowed to finish. A `stopping` leftover got its signal
 * together with the child. The wrapper has sent TERM to a `terminated` leftover, and KILL to a `killed` leftover.
 */
export type LeftoverStatus = 'filter' | 'stopping' | 'terminated' | 'killed';

/** The pause before a restart. */
export interface Backoff extends BeforeStart {
  is: 'backoff';
  childExitCode: number;
  ending: Ending;
  until: Deadline;
}

export type FinishingStep =
  'explain' | 'pause' | 'resync-peers' | 'drain' | 'post-stop' | 'resync-keystones' | 'quit' | 'await-sidecars';

/** The outcome is settled and published. The hooks and the quit requests remain to be run. */
export interface Finishing {
  is: 'finishing';
  outcome: Outcome;
  causes: readonly Cause[];
  /** Why the wrapper failed, in the words of the log, which may say more than the tombstone does. */
  explanation: string | undefined;
  /** The steps that remain. The first is under way. */
  steps: readonly FinishingStep[];
  hasBegunStep: boolean;
  until: Deadline;
}

interface Ended {
  is: 'ended';
  outcome: Outcome;
  causes: readonly Cause[];
}

export type Phase = Waiting | Starting | Running | Sweeping | Backoff | Finishing | Ended;

/** What a wrapper knows as it begins. */
export interface Origin {
  /** The previous wrapper of this name in this run. It has no exit code if it was lost. */
  predecessor?: { exitCode?: number | undefined; actedOn: readonly string[] } | undefined;
  /**
   * When the wrapper's process began, on the wall clock. A peer's end from before then is an old end. In a declared run
   * (a pod, an `up` or a `--run-id`) this is undefined, and no end is old.
   */
  startedAt?: number | undefined;
  /** The wrapper is PID 1 or a process of `up`, so nothing that its child starts can outlive it. */
  isLastProcess?: boolean;
  ignoredSignals: readonly number[];
}

/** The notifier that must run before the child is stopped, because of `notify --undo`. */
export interface OwedUndo {
  name: string;
  /** The session of its command, once that has started. A new supervisor waits for it, and starts no second one. */
  session?: number | undefined;
}

/** Plain data, so that a new supervisor can resume from JSON. A step replaces nested values, and never mutates them. */
export interface State {
  readonly policy: Policy;
  readonly origin: Origin;
  phase: Phase;
  /** The monotonic time of the last event. */
  now: number;
  appearBy: Deadline;
  /** When `--run-timeout` is over. It is set at the first start. */
  runBy?: Deadline;
  /** When the last child exited. */
  exitedAt?: number;
  undo?: OwedUndo | undefined;
  starts: number;
  restartsInARow: number;
  /** The processes that the last child left running are meant to outlive the wrapper. */
  hasKeptLeftovers: boolean;
  /** How many times the wrapper has received TERM, INT or QUIT, and when it last did. */
  stopSignals: { count: number; at: number };
  /** `ends` has the latest end of each kind that this wrapper has seen. `oldEnd` is the id of the peer's old end. */
  peers: Readonly<Record<string, { peer: Peer; ends: readonly PeerEnd[]; oldEnd?: string | undefined }>>;
  probes: Readonly<Record<string, ProbeStatus>>;
  /** The wrapper has asked for a resync, a fresh reading of every peer, and waits for the answer. */
  isResyncing: boolean;
  /** Wall-clock times for the tombstone. No decision reads them. */
  dates: Readonly<Partial<Record<'born' | 'ready' | 'unhealthy' | 'restarting' | 'stopping' | 'died', number>>>;
}

export const NOT_ENDING: Ending = { causes: [], termCameFirst: false, stopDelivered: false, interrupted: false };

export function causesOf(phase: Phase): readonly Cause[] {
  if (phase.is === 'backoff') return [];
  if ('ending' in phase) return phase.ending.causes;
  return 'causes' in phase ? phase.causes : [];
}

export function outcomeOf(phase: Phase): Outcome | undefined {
  return 'outcome' in phase ? phase.outcome : undefined;
}

/** Whether nothing has yet been done to stop the child. A stop delay may be under way. */
export function isBeforeStop({ stage }: Running): boolean {
  return stage.is === 'none' || stage.is === 'awaiting-ready' || stage.is === 'delay';
}

/** Whether peers should stop relying on the child. */
export function isStopping({ stage, term }: Running): boolean {
  return term.is === 'held' || (stage.is !== 'none' && stage.is !== 'awaiting-ready');
}

/** Whether this cause stops the child for good, so that no restart may follow. */
export function isFinal({ kind }: Cause): boolean {
  return kind !== 'unhealthy' && kind !== 'unready' && kind !== 'restart';
}
