import type { CommandSessions } from '../io/command-sessions.js';

export type SignalScope = 'child' | 'group';

/** What happened to the wrapper or its child, in the order in which it happened. */
export type ProcessEvent = ProcessNews & {
  /** The number of the init's report. A checkpoint that takes this event in names it. */
  report?: number;
};

/** The init has passed a signal on by itself. `isLate`: the supervisor had had its time, and had not. */
export interface Relay {
  as: number;
  isLate: boolean;
  error?: string | undefined;
}

/** Whether a signal would reach the child if it were PID 1. `raised-again`: its handler may only send it the signal once more. */
export type Disposition = 'handled' | 'raised-again' | 'unhandled' | 'unknown';

type ProcessNews =
  /** `reachedChild`: a terminal sent it to the whole foreground group, so passing it on would deliver it twice. */
  | { type: 'signal'; signal: number; reachedChild: boolean; relay?: Relay | undefined; at?: number | undefined }
  | { type: 'child-started'; at?: number }
  /** A signal had arrived that was not yet reported when `start` was called. It has been now, and nothing was forked. */
  | { type: 'start-refused' }
  /** `message` is one line with the cause and the fix. */
  | { type: 'start-failed'; code: number; message: string }
  /** One for each `signal` or `killAll` call that found the child running. `error`: it was refused, as with EPERM. */
  | { type: 'child-signalled'; error?: string | undefined }
  /** The answer to `inspect`. */
  | { type: 'child-inspected'; disposition: Disposition }
  /** `code` is 128 + the signal for a child that one killed. `leftovers`: some of its descendants live on. */
  | { type: 'child-exited'; code: number; leftovers: boolean }
  /** While they are watched: all of them, parents first. An empty list comes with the code of the last to end. */
  | { type: 'leftovers'; processes: readonly Leftover[]; lastCode?: number | undefined }
  /** The answer to `signalLeftovers`. Those that had gone are in neither list. */
  | { type: 'leftovers-signalled'; signal: number; reached: readonly string[]; refused: readonly string[] };

/** A descendant that has outlived the child. */
export interface Leftover {
  /** Negative for the child's process group, where /proc does not show its members. */
  pid: number;
  parent: number;
  name: string;
  /** What was sent to the child's process group has reached it too. */
  isInGroup: boolean;
  /** It has a session of its own, as a daemon does. */
  isDetached: boolean;
  /** Of the first 31 signals, with bit 0 for signal 1. */
  ignoredSignals: number;
  caughtSignals: number;
  /** It is running or about to, and so may not yet be what it is going to be. */
  isRunnable: boolean;
  /**
   * Whether it reads a pipe that the child may have written to, as the `tee` in `exec > >(tee log)` does. `soon`: it is a
   * fork that still holds both ends of one.
   */
  readsPipe: 'no' | 'stdin' | 'named' | 'soon' | 'unknown';
  /** The other leftovers that can write to that pipe. */
  writers: readonly number[];
}

/** Whether every change among the leftovers is reported, or only that the last has ended. */
export type LeftoverWatch = 'changes' | 'end';

export interface Launch {
  /** Where the command begins in `Host.args`. An index, so that bytes which are not UTF-8 never pass through a string. */
  commandIndex: number;
  /** A command to run in place of that one. */
  command?: readonly string[];
  /** Variables that the child must not inherit. */
  withheld: readonly string[];
  /** No other child will follow, so the wrapper lets go as soon as this one has started. */
  isLast: boolean;
}

/** The wrapped command. No method throws, and each is silent when its target has already gone. */
export interface Child {
  /** Those of the wrapper's hooks and probes, which are no part of the child's tree. */
  readonly sessions: CommandSessions;
  /** Events that came before the first subscriber are delivered to it during this call. Returns the undo. */
  subscribe(listener: (event: ProcessEvent) => void): () => void;
  /** Answered by `child-started`, `start-refused` or `start-failed`. May be called again once all of the last child is gone. */
  start(launch: Launch): void;
  /** No child will follow: closes the wrapper's own copies of stdin, stdout and the descriptors that it inherited. */
  letGo?(): void;
  signal(signal: number, scope: SignalScope): void;
  /** As `signal`, but the child does not get the signal again if it raises it itself. */
  signalShielded?(signal: number): void;
  /** Finds out what the child does with this signal. Answered by `child-inspected`. */
  inspect(signal: number): void;
  /** Why a signal would not reach the child, if it would not. */
  refusal(): string | undefined;
  /** KILL to the child, and then to its descendants. */
  killAll(): void;
  watchLeftovers(watch: LeftoverWatch | undefined): void;
  /** Signals the leftovers in the child's place. Answered by `child-signalled`. */
  signalSuccessors(signal: number, scope: SignalScope | 'detached'): void;
  signalLeftovers(leftovers: readonly Pick<Leftover, 'pid' | 'name'>[], signal: number): void;
  /** KILL to all that is still ours: what hooks have left running, and the tree of a child that was given up on. */
  killStrays(sparesLeftovers?: boolean): void;
}
