import type { Server } from 'node:net';

/** What the init does about one signal when it is not told. Times are on the monotonic clock. */
export interface RelayRule {
  signal: number;
  /** What the child gets for it. 0 is nothing. */
  as: number;
  /** How long it waits for the supervisor to see it. With 0 it is passed on at once. */
  patience: number;
  /** When to send it even though none has come. */
  dueAt?: number | undefined;
}

/** What the init goes by while the supervisor is stuck or gone. A signal with no rule is passed on at once. */
export interface StandingOrders {
  rules: readonly RelayRule[];
  toGroup: boolean;
  /** Whether a child's 0 may become the wrapper's, with no supervisor to see to the end. */
  mayExitZero: boolean;
}

/** How a supervisor takes over from the last, and provides for the next. The npm form has no such thing. */
export interface Succession {
  /** What the last supervisor saved. */
  readonly checkpoint: unknown;
  /** The init has started the child by itself, and its events are on their way. */
  readonly isLate: boolean;
  /** Whether another supervisor could carry on from here. */
  readonly isReplaceable: boolean;
  /** A warning about the last supervisor, unless one was given a moment ago. */
  readonly warning: string | undefined;
  readonly lifelineFd: number | undefined;
  /** Sends the child's commands since the last call. The init obeys them only together with this checkpoint. */
  commit(
    checkpoint: object,
    options?: { report?: number | undefined; orders?: StandingOrders; lifeline?: Server | undefined },
  ): void;
  /** The latest note under each key, from this supervisor or an earlier one. */
  readonly notes: ReadonlyMap<string, unknown>;
  /** For what is too large to save at every step. It goes with the next checkpoint, and outlasts those that follow. */
  note(key: string, value: unknown): void;
  /** For a report that changes nothing in the checkpoint. */
  passOver(report: number): void;
  /** For a subcommand, which must not be run twice. */
  renounce(): void;
}
