import type { Duration } from '../config/values.js';
import type { Peer, PeerEnd } from '../graveyard/format/peer.js';
import type { Reason } from '../graveyard/format/tombstone.js';
import type { LogLevel } from '../log/logger.js';
import type { ProbeStatus } from '../probes/probe.js';
import type { ProcessEvent } from '../process/child.js';
import type { State, Timer } from './state.js';

export type Event =
  | ProcessEvent
  | { type: 'begin' }
  /** The deadline that `nextDeadline` gave has come. */
  | { type: 'timer' }
  | { type: 'peer'; peer: Peer }
  | { type: 'probe'; key: string; status: ProbeStatus }
  | { type: 'surveyed' }
  /** `accepted`: an HTTP action got a 2xx, so the child is probably leaving by itself. */
  | { type: 'pre-stop-done'; accepted: boolean }
  | { type: 'stop-requested' }
  /** A hook or a notifier wants the child signalled. */
  | { type: 'action-signal'; signal: number }
  | { type: 'failure'; exitCode: number; message: string };

export type Effect =
  | { type: 'start' }
  | { type: 'signal'; signal: number }
  | { type: 'terminate-leftovers' }
  | { type: 'kill' }
  /** `reason`: the one that this stop is heading for. */
  | { type: 'pre-stop'; reason: Reason }
  /** Reread every peer, then send `surveyed`. With `unlisted`, look for wrappers of that role too. */
  | { type: 'survey'; unlisted: boolean }
  | { type: 'peer-ended'; name: string; end: PeerEnd }
  | { type: 'log'; level: LogLevel; message: string };

export interface Time {
  /** Monotonic milliseconds, for every decision. */
  now: number;
  /** The wall clock, which is only ever published. */
  date: number;
}

/** One step in the making: a copy of the state that may be changed, and the effects so far. */
export class Turn {
  readonly state: State;
  readonly effects: Effect[] = [];

  constructor(
    state: State,
    private readonly time: Time,
    /** Whether this step's event is the answer to a survey. */
    readonly isSurveyed: boolean,
  ) {
    this.state = { ...state, now: time.now };
  }

  emit(effect: Effect): void {
    this.effects.push(effect);
  }

  log(level: LogLevel, message: string): void {
    this.emit({ type: 'log', level, message });
  }

  setTimer(timer: Timer, duration: Duration, from = this.state.now): void {
    this.state.timers = { ...this.state.timers, [timer]: duration === 'never' ? undefined : from + duration };
  }

  clearTimers(...timers: Timer[]): void {
    for (const timer of timers) this.setTimer(timer, 'never');
  }

  isDue(timer: Timer): boolean {
    return (this.state.timers[timer] ?? Infinity) <= this.state.now;
  }

  /** Records the first time that something happened. */
  stamp(date: keyof State['dates']): void {
    this.state.dates = { ...this.state.dates, [date]: this.state.dates[date] ?? this.time.date };
  }

  /**
   * News of different peers arrives in any order, and none arrives of a peer that nobody has looked for. So a decision
   * that rests on what has *not* happened waits for a fresh look at all of them: this asks for one, until it has it.
   */
  hasFreshNews(): boolean {
    const { state } = this;
    if (this.isSurveyed) return true;
    if (!state.surveying) this.emit({ type: 'survey', unlisted: state.policy.role === 'sidecar' && state.starts > 0 });
    state.surveying = true;
    return false;
  }
}
