import type { Duration } from '../config/values.js';
import type { LogLevel } from '../log/logger.js';
import { helpersOf } from './conditions.js';
import type { Effect, Event, Time } from './events.js';
import type { Deadline, Life, State } from './state.js';

/** One step in the making: copies of the state and of its `life` that may be changed, and the effects so far. */
export class Transition {
  readonly state: State;
  readonly effects: Effect[] = [];
  /** The events that this step has still to take in. */
  readonly events: Event[];
  /** Whether this step's event is the answer to a resync, so that what is known of the peers is fresh. */
  readonly isResynced: boolean;

  constructor(
    state: State,
    event: Event,
    readonly time: Time,
  ) {
    this.state = { ...state, life: { ...state.life }, now: time.now };
    this.events = [event];
    this.isResynced = event.type === 'resynced';
  }

  enter<Next extends Life>(life: Next): Next {
    this.state.life = life;
    return life;
  }

  emit(effect: Effect): void {
    this.effects.push(effect);
  }

  log(level: LogLevel, message: string): void {
    this.emit({ type: 'log', level, message });
  }

  /** For what happens in every life, and so is no news from a plain init. */
  logRoutine(message: string): void {
    this.log(this.state.policy.isPlain ? 'debug' : 'info', message);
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
   * News of different peers comes in any order: a sidecar may hear that the job has ended before it hears that the job
   * was started again. So a decision that rests on what has *not* happened asks for this, and waits for `isResynced`.
   */
  requestResync(): void {
    const { state } = this;
    if (!state.isResyncing) this.emit({ type: 'resync', helpers: helpersOf(state) });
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
