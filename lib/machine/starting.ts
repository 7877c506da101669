import { isFatalSignal } from '../config/signals.js';
import { NOT_FOUND } from '../log/exit-codes.js';
import type { Event } from './events.js';
import { finish } from './finishing.js';
import { type Backoff, type SignalEvent, type Starting, type State, type StopEvent, type Waiting } from './state.js';
import type { Transition } from './transition.js';

const MAX_DEFERRED = 256;

export function startChild(t: Transition, before: Waiting | Backoff): void {
  t.enter({ phase: 'starting', before, deferred: before.phase === 'waiting' ? before.deferred : [] });
  t.emit({ type: 'start' });
}

/** Keeps an event for the next phase. A flood of signals is cut short, but nothing that asks for a stop is dropped. */
export function defer<Kept extends SignalEvent | StopEvent>(
  _t: Transition,
  life: { deferred: readonly Kept[] },
  event: Kept,
): void {
  const asksForStop = event.type === 'stop' || isFatalSignal(event.signal, []);
  if (asksForStop || life.deferred.length < MAX_DEFERRED) life.deferred = [...life.deferred, event];
}

export function goBack(t: Transition, { before, deferred }: Starting): void {
  t.enter(before.phase === 'waiting' ? { ...before, deferred: [] } : { ...before });
  t.events.push(...deferred);
}

export function failToStart(t: Transition, { before }: Starting, event: Event & { type: 'start-failed' }): void {
  const message = event.code === NOT_FOUND ? 'the command was not found' : 'the command could not be run';
  const ending =
    before.phase === 'backoff'
      ? ({ reason: 'Interrupted', childExitCode: before.childExitCode } as const)
      : ({ reason: 'NeverStarted' } as const);
  finish(t, { ...ending, exitCode: event.code, message }, [], event.message);
}

/** For a supervisor that comes after the init has forked by itself. */
export function alreadyStarting(state: State): State {
  return state.life.phase === 'waiting'
    ? { ...state, life: { phase: 'starting', before: state.life, deferred: [] } }
    : state;
}
