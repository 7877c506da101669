export type SignalScope = 'child' | 'group';

/** What happened to the wrapper or its child, in the order in which it happened. */
export type ProcessEvent =
  /** `reachedChild`: a terminal sent it to the whole foreground group, so passing it on would deliver it twice. */
  | { type: 'signal'; signal: number; reachedChild: boolean }
  | { type: 'child-started' }
  /** A signal had arrived that was not yet reported when `start` was called. It has been now, and nothing was forked. */
  | { type: 'start-refused' }
  /** `message` is one line with the cause and the fix. */
  | { type: 'start-failed'; code: number; message: string }
  /** The child was still running when a `signal` or `killAll` call reached it. One event for each such call. */
  | { type: 'child-signalled' }
  /** `code` is 128 + the signal for a child that one killed. `leftovers`: some of its descendants live on. */
  | { type: 'child-exited'; code: number; leftovers: boolean }
  /** Follows every `child-exited` with leftovers. `abandoned`: some outlived KILL and are no longer waited for. */
  | { type: 'leftovers-gone'; abandoned: boolean };

export interface Launch {
  /** Where the command begins in `Host.args`. An index, so that bytes which are not UTF-8 never pass through a string. */
  commandIndex: number;
  /** Variables that the child must not inherit. */
  withheld: readonly string[];
}

/** The wrapped command. No method throws, and each is silent when its target has already gone. */
export interface Child {
  /** Events that came before the first subscriber are delivered to it during this call. Returns the undo. */
  subscribe(listener: (event: ProcessEvent) => void): () => void;
  /** Answered by `child-started`, `start-refused` or `start-failed`. May be called again once all of the last child is gone. */
  start(launch: Launch): void;
  signal(signal: number, scope: SignalScope): void;
  /** TERM, then CONT, to the descendants that an exited child left behind. */
  terminateLeftovers(): void;
  /** KILL to the child and every descendant, repeated until none is left. */
  killAll(): void;
}
