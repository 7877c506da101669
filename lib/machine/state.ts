import type { Policy } from '../config/policy.js';
import type { Peer, PeerEnd } from '../graveyard/format/peer.js';
import type { Reason } from '../graveyard/format/tombstone.js';
import type { ProbeStatus } from '../probes/probe.js';
import type { Leftover, ProcessEvent } from '../process/child.js';

/** A time on the system's monotonic clock, or undefined for never. One that has passed stays until it is acted on. */
export type Deadline = number | undefined;

/** Why the wrapper itself ends its child. An outside TERM is not one of these. */
export interface Cause {
  kind: 'death' | 'request' | 'vital' | 'absent' | 'failure' | 'cut-off' | 'unhealthy' | 'restart';
  why: string;
  /** For a failure that comes before the child: the code to exit with. */
  exitCode?: number;
  /** The ids of the ends that were acted on, and the wrappers that led to them. */
  ends?: readonly string[];
  because?: readonly string[];
  /** The user asked for this in advance, as with `stop-when: any`, so a keystone that it cuts short logs no error. */
  isPlanned?: boolean;
}

export type SignalEvent = Extract<ProcessEvent, { type: 'signal' }>;

export interface StopEvent {
  type: 'stop';
  cause: Cause;
}

/** What has been done to end a child. With the child's code, it decides the outcome. */
export interface Ending {
  /** In the order in which they came. The first decides the outcome, and any may bring the KILL forward. */
  causes: readonly Cause[];
  /**
   * The pod is deleted, and the job ends while the proxy drains. The proxy keeps its own code, unless we have to KILL it:
   * then it is released.
   */
  termCameFirst: boolean;
  /** The child was still running when the stop reached it. Until then its code is its own. */
  stopDelivered: boolean;
  /** The child has had Ctrl-C, or its stop signal, from outside. */
  interrupted: boolean;
}

export interface Outcome {
  reason: Reason;
  exitCode: number;
  childExitCode?: number | undefined;
  /** Published, so it holds nothing of the command. */
  message?: string | undefined;
  /** The wrappers that it gave up waiting for, and those that they were waiting for. */
  because?: readonly string[];
  /** Copied from the cause: the stop was asked for, so it is no error. */
  isPlanned?: boolean | undefined;
}

/** For its birth dependencies. The child has never run. */
export interface Waiting {
  phase: 'waiting';
  /** With `--death-deps file:///done`, the start waits until that file has been looked for once, or until then. */
  firstLookBy: number;
  timeout: { is: 'running'; at: Deadline } | { is: 'paused'; left: number };
  remindAt: Deadline;
  hasAnnounced: boolean;
  /** Signals to give to the child once there is one. */
  deferred: readonly SignalEvent[];
}

/** The fork has been asked for, and not yet answered. */
export interface Starting {
  phase: 'starting';
  deferred: readonly (SignalEvent | StopEvent)[];
  /** What to go back to if the fork is refused. */
  before: Waiting | Backoff;
}

/** How far the stop of a running child has come. `readying` and `delay` come only with a `--stop-delay`. */
export type Stage =
  | { is: 'none' }
  | { is: 'readying' | 'delay'; until: Deadline }
  /** `until`: when every action will have timed out. */
  | { is: 'pre-stop'; until: Deadline }
  /** The child has accepted a request to quit, and has this long to do so. */
  | { is: 'linger'; until: Deadline }
  /** With `--uncaught-term drop`, an outside TERM waits for word of the child's handler. `isRepeat`: it has had one. */
  | { is: 'inspecting'; until: Deadline; isRepeat: boolean }
  | { is: 'signalled' }
  /** `until`: when a child that outlives KILL is given up on. */
  | { is: 'killed'; until: Deadline };

export interface SentSignal {
  signal: number;
  purpose: 'pre-stop' | 'stop' | 'kill' | 'wake' | 'other';
}

export interface Running {
  phase: 'running';
  since: number;
  /** With `--leftovers wait`: the child has exited, and what it left, its successors, stand in for it. */
  childExitCode?: number;
  readiness: 'pending' | 'ready' | 'unhealthy';
  /** `at`: when the next check is due, or the one under way was. `error`: why the last failed. */
  health: { at: Deadline; failures: number; error?: string | undefined };
  reminder: { at: Deadline; nextGap: number };
  stage: Stage;
  killAt: Deadline;
  /** An outside TERM. One that was dropped counts as passed, and leaves the stage at `none`. */
  term: { is: 'none' } | { is: 'held'; until: Deadline } | { is: 'passed' };
  /** What was sent to the child and is not yet known to have reached it, oldest first. */
  inFlight: readonly SentSignal[];
  /** When the child last had its stop signal from outside, and when it last had that or Ctrl-C. */
  stopSignalAt: number | undefined;
  interruptedAt: number | undefined;
  /** The last signal to stop that went to the child's whole process group. */
  groupSignal: { signal: number; at: number } | undefined;
  ending: Ending;
}

/** The child has exited, and some of its descendants have not. */
export interface Sweeping {
  phase: 'sweeping';
  childExitCode: number;
  ending: Ending;
  next: 'restart' | 'finish';
  /** The child was asked to end, and did not just happen to. */
  isStop: boolean;
  /** They stood in for the child, so they get its stop signal, and the last of them gives the exit code. */
  areSuccessors: boolean;
  /** Once the filters have finished, the rest are left running. */
  keepsLeftovers: boolean;
  /** A signal to stop that the child's process group has had. Those whom it reached get no other. */
  groupSignal: number | undefined;
  /** Undefined until the first report. */
  leftovers: readonly Leftover[] | undefined;
  /** What has been decided about each, by pid. */
  fates: Readonly<Record<number, Fate>>;
  /** Until then, the first TERM waits for processes that are still starting. */
  settleBy: Deadline;
  /** When those that have had TERM get KILL. After a stop they have until `killAt`. */
  stubbornAt: Deadline;
  /** When all get KILL, and when those that outlive it are given up on. */
  killAt: Deadline;
  abandonAt: Deadline;
  /** When nobody is let finish any longer: after the grace period, or at another TERM or Ctrl-C. */
  hurryAt: Deadline;
}

/** A `filter` reads what the child wrote, and is let finish. One that is `stopping` had its signal with the child. */
export type Fate = 'filter' | 'stopping' | 'terminated' | 'killed';

/** The pause before a restart. */
export interface Backoff {
  phase: 'backoff';
  childExitCode: number;
  ending: Ending;
  until: Deadline;
}

export type FinishingStep =
  'explain' | 'look-at-peers' | 'drain' | 'post-stop' | 'look-at-keystones' | 'quit' | 'await-sidecars';

/** The outcome is settled and published. Hooks and quit requests are left. */
export interface Finishing {
  phase: 'finishing';
  outcome: Outcome;
  causes: readonly Cause[];
  /** Why it failed, in the words of the log, which may say more than the tombstone does. */
  explanation: string | undefined;
  /** The first is the one under way. */
  steps: readonly FinishingStep[];
  hasBegunStep: boolean;
  until: Deadline;
}

export interface Ended {
  phase: 'ended';
  outcome: Outcome;
  causes: readonly Cause[];
}

export type Life = Waiting | Starting | Running | Sweeping | Backoff | Finishing | Ended;

/** What a wrapper knows as it begins. */
export interface Origin {
  /** The last wrapper of this name in this run. A lost one has no code. */
  predecessor?: { exitCode?: number | undefined; actedOn: readonly string[] } | undefined;
  /**
   * When its process began, on the wall clock. An end from before then is old. In a declared run, which is a pod, an `up`
   * or a `--run-id`, this is undefined and no end is old.
   */
  startedAt?: number | undefined;
  /** It is PID 1 or a process of a group, so nothing that its child starts can outlive it. */
  isLastProcess?: boolean;
  ignoredSignals: readonly number[];
}

/** Plain data, so another process can take it up from JSON. A step replaces a nested value, and never changes one. */
export interface State {
  readonly policy: Policy;
  readonly origin: Origin;
  life: Life;
  /** The monotonic time of the last event. */
  now: number;
  appearBy: Deadline;
  starts: number;
  restartsInARow: number;
  /** What the last child left running is to outlive the wrapper. */
  hasKeptLeftovers: boolean;
  /** How often the wrapper has had TERM, INT or QUIT, and when it last did. */
  stopSignals: { count: number; at: number };
  /** `ends`: the latest end of each kind that this wrapper has seen. `oldEnd`: the id of the one that is old. */
  peers: Readonly<Record<string, { peer: Peer; ends: readonly PeerEnd[]; oldEnd?: string | undefined }>>;
  probes: Readonly<Record<string, ProbeStatus>>;
  /** A resync, which reads every peer afresh, has been asked for and not yet answered. */
  isResyncing: boolean;
  /** Wall-clock times for the tombstone. No decision reads them. */
  dates: Readonly<Partial<Record<'born' | 'ready' | 'unhealthy' | 'restarting' | 'stopping' | 'died', number>>>;
}

export const NOT_ENDING: Ending = { causes: [], termCameFirst: false, stopDelivered: false, interrupted: false };

export function causesOf(life: Life): readonly Cause[] {
  if (life.phase === 'backoff') return [];
  if ('ending' in life) return life.ending.causes;
  return 'causes' in life ? life.causes : [];
}

export function outcomeOf(life: Life): Outcome | undefined {
  return 'outcome' in life ? life.outcome : undefined;
}

export function isDelayed({ stage }: Running): boolean {
  return stage.is === 'readying' || stage.is === 'delay';
}

/** Whether peers should no longer count on the child. */
export function isStopping({ stage, term }: Running): boolean {
  return term.is === 'held' || (stage.is !== 'none' && stage.is !== 'readying');
}

/** Whether the child is being stopped for good. After the other two causes it may be started again. */
export function isFinal({ kind }: Cause): boolean {
  return kind !== 'unhealthy' && kind !== 'restart';
}
