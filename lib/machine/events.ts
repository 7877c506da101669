import type { HelpersGone } from '../config/conditions.js';
import type { Peer } from '../graveyard/format/peer.js';
import type { Reason } from '../graveyard/format/tombstone.js';
import type { LogLevel } from '../log/logger.js';
import type { ProbeStatus } from '../probes/probe.js';
import type { Leftover, ProcessEvent } from '../process/child.js';
import type { StopEvent } from './state.js';

export type Event =
  | ProcessEvent
  | StopEvent
  | { type: 'begin' }
  /** A new supervisor has taken the state up. What the last one had under way will never be answered. */
  | { type: 'resumed' }
  /** It ends now, as though its container had been killed. Only a process of a group lives to hear of that. */
  | { type: 'killed'; why: string }
  /** The deadline that `nextDeadline` gave has come. */
  | { type: 'timer' }
  | { type: 'peer'; peer: Peer }
  | { type: 'probe'; key: string; status: ProbeStatus }
  /** `error` begins with the label of the probe that failed. */
  | { type: 'health-checked'; error: string | undefined }
  | { type: 'resynced' }
  /** `accepted`: an HTTP action got a 2xx, so the child is probably leaving by itself. */
  | { type: 'task-done'; task: Task['name']; accepted?: boolean }
  /** A hook or a notifier wants the child signalled. */
  | { type: 'action-signal'; signal: number };

/** Work for the actions. Each is answered by one `task-done`. A hook that is asked for again does not run again. */
export type Task =
  /** `reason`: the one that this stop is heading for. `start`: which start of the child it stops. */
  | { name: 'pre-stop'; reason: Reason; start: number }
  /** Say why the wrapper failed, where that outlasts the graveyard. */
  | { name: 'explain'; message: string }
  /** End the notifiers, and wait for the hooks that are under way. */
  | { name: 'drain' }
  | { name: 'post-stop'; reason: Reason; exitCode: number }
  /** Tell the presets' sidecars to quit. One that was never seen ready may still be starting, and gets `patience`. */
  | { name: 'quit'; patience: number; seenReady: readonly string[] };

export type Effect =
  | { type: 'start' }
  /** `isShielded`: the child is to outlive the signal if it raises it again, as PID 1 would. */
  | { type: 'signal'; signal: number; isShielded?: boolean }
  /** Answered as `signal` is. */
  /** `isFromTerminal`: those in the wrapper's process group have had it. */
  | { type: 'signal-successors'; signal: number; isFromTerminal?: true }
  /** Answered by `child-inspected`. */
  | { type: 'inspect'; signal: number }
  | { type: 'kill' }
  /** No child will follow, so nothing needs the wrapper's stdin, stdout and inherited descriptors. */
  | { type: 'let-go' }
  | { type: 'signal-leftovers'; leftovers: readonly Leftover[]; signal: number }
  | { type: 'kill-strays'; sparesLeftovers?: boolean }
  | { type: 'run'; task: Task }
  | { type: 'cancel-actions'; which: 'pre-stop' | 'all' }
  /** Reread every peer, then send `resynced`. With `helpers`, also find one of them that is alive, if any is. */
  | { type: 'resync'; helpers: HelpersGone | undefined }
  | { type: 'log'; level: LogLevel; message: string }
  | { type: 'exit'; code: number };

export interface Time {
  /** Monotonic milliseconds, for every decision. */
  now: number;
  /** The wall clock, for tombstones. */
  date: number;
}
