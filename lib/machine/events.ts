import type { HelpersGone } from '../config/dependencies.js';
import type { Peer } from '../graveyard/format/peer.js';
import type { Reason } from '../graveyard/format/tombstone.js';
import type { LogLevel } from '../log/logger.js';
import type { ProbeStatus } from '../probes/probe.js';
import type { Leftover, ProcessEvent } from '../process/child.js';
import type { OwedUndo, StopEvent } from './state.js';

export type Event =
  | ProcessEvent
  | StopEvent
  | { type: 'begin' }
  /** A new supervisor has taken over. What the previous supervisor had asked for will never be answered. */
  | { type: 'resumed' }
  /** The wrapper must end now, as though its container had been killed. Only `up` sends this. */
  | { type: 'killed'; why: string }
  /** The deadline that `nextDeadline` gave has come. */
  | { type: 'timer' }
  | { type: 'peer'; peer: Peer }
  | { type: 'probe'; key: string; status: ProbeStatus }
  /** `error` begins with the label of the probe that failed. */
  | { type: 'health-checked'; error: string | undefined }
  | { type: 'resynced' }
  | ({ type: 'task-done'; task: Task['name'] } & TaskResult)
  /** A hook or a notifier wants the child signalled. */
  | { type: 'action-signal'; signal: number }
  /** A notifier with an undo is about to begin. With `undefined`, that undo has ended. */
  | { type: 'undo'; owed: OwedUndo | undefined };

export interface TaskResult {
  /** An HTTP action of `--pre-stop` got a 2xx, so the child will probably exit by itself. */
  accepted?: boolean;
  /** Why the env files could not be read. */
  failure?: { code: number; message: string };
}

/** Work for the actions port, which answers each task with one `task-done`. A repeated task does not rerun a hook. */
export type Task =
  /** Drain the last child's output, and read the env files. The port keeps their values, which are secrets. */
  | { name: 'prepare-start' }
  /** Wait for any undo, and run the hook. `reason` is the outcome that this stop is heading for. `start` numbers the child. */
  | { name: 'pre-stop'; reason: Reason; start: number }
  /** Write why the wrapper failed to the termination message, which outlasts the graveyard. */
  | { name: 'explain'; message: string }
  /** End the notifiers, and wait for the hooks that are under way. */
  | { name: 'drain' }
  | { name: 'post-stop'; reason: Reason; exitCode: number }
  /** Tell the presets' sidecars to quit. A sidecar that was never seen ready gets `timeout` to start listening. */
  | { name: 'quit'; timeout: number; seenReady: readonly string[] };

export type Effect =
  | { type: 'start' }
  /** With `isShielded`, the child survives the signal if its handler raises it again, as PID 1 would. */
  | { type: 'signal'; signal: number; isShielded?: boolean }
  /** Answered like `signal`. With `isFromTerminal`, the wrapper's process group has received the signal already. */
  | { type: 'signal-successors'; signal: number; isFromTerminal?: true }
  /** Answered by `child-inspected`. */
  | { type: 'inspect'; signal: number }
  | { type: 'kill' }
  /** No child will follow, so nothing needs the wrapper's stdin, stdout and inherited descriptors. */
  | { type: 'close-descriptors' }
  | { type: 'signal-leftovers'; leftovers: readonly Leftover[]; signal: number }
  /** KILL every process that is still the wrapper's, such as those that hooks have left running. */
  | { type: 'kill-strays'; sparesLeftovers?: boolean }
  | { type: 'run'; task: Task }
  | { type: 'cancel-actions'; which: 'pre-stop' | 'all' }
  /** Reread every peer, then send `resynced`. With `helpers`, also look for a helper that is still alive. */
  | { type: 'resync'; helpers: HelpersGone | undefined }
  | { type: 'log'; level: LogLevel; message: string }
  | { type: 'exit'; code: number };

export interface Time {
  /** Monotonic milliseconds, for every decision. */
  now: number;
  /** The wall clock, for tombstones. */
  date: number;
}
