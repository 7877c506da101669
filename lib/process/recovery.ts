import type { Server } from 'node:net';

/** What the init does with one signal by itself. Times are on the monotonic clock. */
export interface RelayRule {
  signal: number;
  /** The signal that the child gets in its place. 0 sends nothing. */
  as: number;
  /**
   * How many milliseconds the init waits for the supervisor to see the signal. With 0, it passes the signal on at once.
   */
  patience: number;
  /** When the init sends the signal although it has received none. */
  dueAt?: number | undefined;
}

/**
 * The rules that the init follows while the supervisor is stuck or gone. A signal with no rule is passed on at once.
 */
export interface StandingOrders {
  rules: readonly RelayRule[];
  toGroup: boolean;
  /** Whether the wrapper may exit 0 after a child's 0 if no supervisor can be started. */
  mayExitZero: boolean;
}

/** With `for-good`, the init exits with the child's code, unless the child leaves processes behind. */
export type Absence = 'until-exit' | 'for-good';

/** How a supervisor carries on from the last one, and saves its state for the next. The npm package has none. */
export interface Recovery {
  /** What the last supervisor saved. */
  readonly checkpoint: unknown;
  /** The init has started the child by itself, before this supervisor. The child's events will follow. */
  readonly hasStartedChild: boolean;
  /** Whether another supervisor could carry on from here. */
  readonly isReplaceable: boolean;
  /** A warning that says how the last supervisor was lost. Losses less than a minute apart get only one. */
  readonly warning: string | undefined;
  readonly lifelineFd: number | undefined;
  /** Saves a checkpoint, and sends the calls to `Child` since the last one. The init applies both or neither. */
  commit(
    checkpoint: object,
    options?: { report?: number | undefined; orders?: StandingOrders; lifeline?: Server | undefined },
  ): void;
  /** The latest note under each key, from this supervisor or an earlier one. */
  readonly notes: ReadonlyMap<string, unknown>;
  /**
   * Saves a value that is too large to send at every step. It is sent with the next checkpoint, and later checkpoints
   * keep it.
   */
  note(key: string, value: unknown): void;
  /** Tells the init that a report is dealt with, where it changes nothing in the checkpoint. */
  acknowledge(report: number): void;
  /** Asks the init to end this supervisor. The init refuses if it has news that the last checkpoint lacks. */
  leave(absence: Absence): void;
  /** Tells the init to start no other supervisor. A subcommand calls this, since it must not be run twice. */
  disableReplacement(): void;
}
