// What the handlers of every phase work with: the step in progress, deadlines, and the count of stop signals.
import type { Policy } from '../config/policy.js';
import type { LogLevel } from '../log/logger.js';
import type { Duration } from '../values/basic.js';
import { isFatalSignal, SIGNALS } from '../values/signals.js';
import { helpersOf } from './conditions.js';
import type { Effect, Event, Time } from './events.js';
import type { Deadline, Phase, State } from './state.js';

export const REMINDER_MS = 5000;
/** How long a decision waits for the first result of a probe. */
export const FIRST_PROBE_MS = 2000;
const FALLBACK_TIMEOUT_MS = 30_000;
/** A process that survives KILL for this long is stuck in the kernel, or belongs to a user whom we may not signal. */
export const ABANDON_AFTER_MS = 5000;
/** `npm run` and `timeout` deliver a Ctrl-C or a TERM twice, so two signals this close together count as one. */
const DUPLICATE_SIGNAL_MS = 50;

/** A step in progress. Handlers change its copies of the state and of the phase, and add to its effects. */
export class Transition {
  readonly state: State;
  readonly effects: Effect[] = [];
  /** The events that this step handles, in order. A handler may add the events that an earlier phase deferred. */
  readonly events: Event[];
  /** Whether this step's event is the answer to a resync, so that what is known of the peers is fresh. */
  readonly isResynced: boolean;

  constructor(
    state: State,
    event: Event,
    readonly time: Time,
  ) {
    this.state = { ...state, phase: { ...state.phase }, now: time.now };
    this.events = [event];
    this.isResynced = event.type === 'resynced';
  }

  enter<Next extends Phase>(phase: Next): Next {
    this.state.phase = phase;
    return phase;
  }

  emit(effect: Effect): void {
    this.effects.push(effect);
  }

  log(level: LogLevel, message: string): void {
    this.emit({ type: 'log', level, message });
  }

  /** Logs what a plain init would keep to itself. */
  logUnlessQuiet(message: string): void {
    this.log(this.state.policy.isQuiet ? 'debug' : 'info', message);
  }

  after(duration: Duration, from = this.state.now): Deadline {
    return deadlineAfter(duration, from);
  }

  isDue(deadline: Deadline): boolean {
    return (deadline ?? Infinity) <= this.state.now;
  }

  /** Records the first time that something happened. `at` is on the monotonic clock. */
  stamp(date: keyof State['dates'], at = this.state.now): void {
    const { dates, now } = this.state;
    this.state.dates = { ...dates, [date]: dates[date] ?? this.time.date - (now - at) };
  }

  /**
   * News of different peers comes in any order: a sidecar may hear that the job has ended before it hears of its retry.
   * So a decision that relies on something *not* having happened calls this, and waits for `isResynced`.
   */
  requestResync(): void {
    const { state } = this;
    // rule: a sidecar looks for unlisted wrappers
    const helpers = helpersOf(state);
    if (!state.isResyncing) this.emit({ type: 'resync', helpers });
    state.isResyncing = true;
  }
}

export function deadlineAfter(duration: Duration, from: number): Deadline {
  return duration === 'never' ? undefined : from + duration;
}

export function earliest(...deadlines: Deadline[]): Deadline {
  const set = deadlines.filter((deadline) => deadline !== undefined);
  return set.length > 0 ? Math.min(...set) : undefined;
}

/** The birth timeout, for a wait that must end even with `never`, because it only delays the end of a finished job. */
export function finiteBirthTimeout({ birthTimeout }: Policy): number {
  return birthTimeout === 'never' ? FALLBACK_TIMEOUT_MS : birthTimeout;
}

/** Counts a TERM, INT or QUIT. Returns true if it is not the first, which means that the sender wants a quicker end. */
export function countStopSignal({ state }: Transition, signal: number): boolean {
  if (!asksToStop(state, signal)) return false;
  const { count, at } = state.stopSignals;
  if (count > 0 && state.now - at < DUPLICATE_SIGNAL_MS) return false;
  state.stopSignals = { count: count + 1, at: state.now };
  return count > 0;
}

/** HUP is left out, since it asks a running program to reload. */
export function asksToStop({ origin }: State, signal: number): boolean {
  return signal !== SIGNALS.SIGHUP && isFatalSignal(signal, origin.ignoredSignals);
}

/** An image's STOPSIGNAL may be INT or QUIT without our knowing, so these wait for an undo as TERM does. */
export function waitsForUndo(state: State, signal: number): boolean {
  // rule: an undo comes before INT and QUIT
  return state.undo !== undefined && (asksToStop(state, signal) || signal === state.policy.stopSignal);
}

/** Whether a signal is recent enough to matter. An interactive program may have survived a Ctrl-C an hour ago. */
export function isRecent({ policy, now }: State, at: number | undefined): boolean {
  return at !== undefined && (policy.gracePeriod === 'never' || now - at <= Math.max(policy.gracePeriod, REMINDER_MS));
}
