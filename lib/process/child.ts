import type { CommandSessions } from '../io/signals.js';
import type { User } from '../io/spawn.js';
import type { Environment } from '../values/basic.js';

export type SignalScope = 'child' | 'group';

/** What happened to the wrapper or its child, in the order in which it happened. */
export type ProcessEvent = ProcessNews & {
  /** The number of the init's report. The checkpoint that includes this event carries the same number. */
  report?: number;
};

/**
 * The init has passed a signal on by itself, as the signal `as`. `isLate`: it did so because the supervisor missed its
 * deadline.
 */
export interface Relay {
  as: number;
  isLate: boolean;
  error?: string | undefined;
}

/**
 * What the child does with a signal, which decides whether the signal would reach it as PID 1. `raised-again`: the
 * child is Node, whose built-in handler only raises the signal again.
 */
export type Disposition = 'handled' | 'raised-again' | 'unhandled' | 'unknown';

type ProcessNews =
  /** `reachedChild`: a terminal sent it to the whole foreground group, so passing it on would deliver it twice. */
  | { type: 'signal'; signal: number; reachedChild: boolean; relay?: Relay | undefined; at?: number | undefined }
  | { type: 'child-started'; at?: number }
  /**
   * Nothing was forked, because a signal arrived that the caller of `start` had not seen. That signal has been
   * reported.
   */
  | { type: 'start-refused' }
  /** `message` is one line with the cause and the fix. */
  | { type: 'start-failed'; code: number; message: string }
  /**
   * Answers each `signal` or `killAll` call that found the child running. `error` says why the kernel refused, as with
   * EPERM.
   */
  | { type: 'child-signalled'; error?: string | undefined }
  /** The answer to `inspect`. */
  | { type: 'child-inspected'; disposition: Disposition }
  /** `code` is 128 + the signal if a signal killed the child. `leftovers`: some of its descendants live on. */
  | { type: 'child-exited'; code: number; leftovers: boolean; at?: number | undefined }
  /**
   * Answers `watchLeftovers` with every leftover, parents first. An empty list comes with `lastCode`, the exit code of
   * the first leftover to fail, or else of the last to end.
   */
  | { type: 'leftovers'; processes: readonly Leftover[]; lastCode?: number | undefined }
  /** The answer to `signalLeftovers`. A process that had already gone is in neither list. */
  | { type: 'leftovers-signalled'; signal: number; reached: readonly string[]; refused: readonly string[] };

/** A descendant that has outlived the child. */
export interface Leftover {
  /** A negative pid stands for the child's whole process group, where /proc cannot list the processes in it. */
  pid: number;
  parent: number;
  name: string;
  /** It is in the child's process group, so signals to that group have reached it. */
  isInGroup: boolean;
  /** It has a session of its own, as a daemon does. */
  isDetached: boolean;
  /** Both are masks of the first 31 signals, with bit 0 for signal 1. */
  ignoredSignals: number;
  caughtSignals: number;
  /** It is not asleep, so it may still be setting itself up after a fork. */
  isRunnable: boolean;
  /**
   * Whether it reads a pipe that the child may have written to, as the `tee` in `exec > >(tee log)` does. `soon`: it is
   * a fresh fork that still holds both ends of a pipe.
   */
  readsPipe: 'no' | 'stdin' | 'named' | 'soon' | 'unknown';
  /** The other leftovers that can write to that pipe. */
  writers: readonly number[];
}

/** Whether every change among the leftovers is reported, or only that the last has ended. */
export type LeftoverWatch = 'changes' | 'end';

/** How the child differs from the wrapper. With env files, it is worked out again for each start. */
export interface ChildSetup {
  /** A command to run in place of the one at `commandIndex`. */
  command?: readonly string[] | undefined;
  /** A value of undefined removes a variable. */
  variables: Environment;
}

export interface Launch extends ChildSetup {
  /** Where the command begins in `Host.args`. With an index, bytes that are not UTF-8 never pass through a string. */
  commandIndex: number;
  user: User | undefined;
  /** The child's stdout is our stderr, since our stdout carries a result. */
  printsToStderr?: boolean;
  /** No other child will follow, so `letGo` is called as soon as this child has started. */
  isLast: boolean;
}

/** The wrapped command. No method throws, and each is silent when its target has already gone. */
export interface Child {
  /** The sessions of the wrapper's hooks and probes, whose processes are not the child's descendants. */
  readonly sessions: CommandSessions;
  /** Earlier events are delivered to the first subscriber during this call. Returns a function that unsubscribes. */
  subscribe(listener: (event: ProcessEvent) => void): () => void;
  /**
   * Answered by `child-started`, `start-refused` or `start-failed`. It may be called again once the last child and its
   * descendants have gone.
   */
  start(launch: Launch): void;
  /**
   * Closes the wrapper's copies of stdin, stdout and the other inherited descriptors. Call it when no child will
   * follow.
   */
  letGo?(): void;
  signal(signal: number, scope: SignalScope): void;
  /**
   * Works like `signal`, but if the child then raises the same signal itself, that one is dropped, as it is for PID 1.
   */
  signalShielded?(signal: number): void;
  /** Finds out what the child does with this signal. Answered by `child-inspected`. */
  inspect(signal: number): void;
  /** Returns EPERM if the wrapper may not signal the child. */
  refusal(): string | undefined;
  /** Sends KILL to the child, and then to its descendants. */
  killAll(): void;
  watchLeftovers(watch: LeftoverWatch | undefined): void;
  /** For `--leftovers wait`: signals the leftovers that have taken the child's place. Answered by `child-signalled`. */
  signalSuccessors(signal: number, scope: SignalScope | 'detached'): void;
  signalLeftovers(leftovers: readonly Pick<Leftover, 'pid' | 'name'>[], signal: number): void;
  /**
   * Sends KILL to what hooks and probes have left running and, unless `sparesLeftovers`, to the child and its
   * descendants.
   */
  killStrays(sparesLeftovers?: boolean): void;
}
