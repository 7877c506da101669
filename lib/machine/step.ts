import { NOT_FOUND } from '../log/exit-codes.js';
import { advanceAftermath, allGone, childExited, isRestarting, stopRestarting } from './aftermath.js';
import { advanceWaiting, beginWaiting } from './birth.js';
import { learnOfPeer, learnOfProbe } from './news.js';
import { finish, finishUnstarted } from './outcome.js';
import { advanceRunning, beginRunning } from './running.js';
import { receiveSignal, replayDeferred } from './signals.js';
import type { Cause, State } from './state.js';
import { act, beginStop, endPreStop, isDelayed, noteDelivery, signalChild } from './stop.js';
import { type Effect, type Event, type Time, Turn } from './turn.js';

/** The whole lifecycle, with no I/O and no clock: take the event in, then do whatever the state now calls for. */
export function step(before: State, event: Event, time: Time): { state: State; effects: Effect[] } {
  const turn = new Turn(before, time, event.type === 'surveyed');
  if (event.type === 'peer') learnOfPeer(turn, event.peer);
  if (before.phase !== 'ended') {
    receive(turn, event);
    advance(turn);
  }
  return { state: turn.state, effects: turn.effects };
}

function receive(turn: Turn, event: Event): void {
  const { state } = turn;
  switch (event.type) {
    case 'begin':
      return beginWaiting(turn);
    case 'timer':
    case 'peer':
      return;
    case 'probe':
      return learnOfProbe(turn, event.key, event.status);
    case 'surveyed':
      state.surveying = false;
      return;
    case 'signal':
      return receiveSignal(turn, event);
    case 'action-signal':
      if (state.phase === 'running') signalChild(turn, event.signal);
      return;
    case 'stop-requested':
      return stopFor(turn, { kind: 'request', why: 'epitaph stop asked for it' });
    case 'failure':
      if (state.phase !== 'waiting') return stopFor(turn, { kind: 'failure', why: event.message });
      // The message may quote an option, and so a secret.
      return finish(
        turn,
        { reason: 'NeverStarted', exitCode: event.exitCode, message: 'it was set up wrongly: see its log' },
        event.message,
      );
    case 'pre-stop-done':
      return endPreStop(turn, event.accepted);
    case 'child-started':
      return beginRunning(turn);
    case 'start-refused':
      state.phase = state.starts > 0 ? 'backoff' : 'waiting';
      return replayDeferred(turn);
    case 'start-failed': {
      const reason = state.starts > 0 ? 'Interrupted' : 'NeverStarted';
      const message = event.code === NOT_FOUND ? 'the command was not found' : 'the command could not be run';
      return finish(turn, { reason, exitCode: event.code, childExitCode: state.childExitCode, message }, event.message);
    }
    case 'child-signalled':
      return noteDelivery(turn);
    case 'child-exited':
      return childExited(turn, event.code, event.leftovers);
    case 'leftovers-gone':
      if (event.abandoned) turn.log('warn', 'some processes outlived KILL: leaving them');
      return allGone(turn);
  }
}

function advance(turn: Turn): void {
  const { state } = turn;
  const { pendingCause } = state;
  if (pendingCause && state.phase !== 'starting') {
    state.pendingCause = undefined;
    stopFor(turn, pendingCause);
  }
  switch (state.phase) {
    case 'waiting':
      return advanceWaiting(turn);
    case 'running':
      return advanceRunning(turn);
    case 'sweeping':
    case 'backoff':
      return advanceAftermath(turn);
    case 'starting':
    case 'ended':
      return;
  }
}

/** A cause that is not a condition, and so would not be found again by looking. */
function stopFor(turn: Turn, cause: Cause): void {
  const { state } = turn;
  switch (state.phase) {
    case 'waiting':
      return finishUnstarted(turn, cause);
    case 'starting':
      state.pendingCause ??= cause;
      return;
    case 'running':
      if (!state.cause) beginStop(turn, cause);
      else if (isDelayed(state)) act(turn);
      return;
    case 'sweeping':
    case 'backoff':
      if (isRestarting(state)) stopRestarting(turn, cause);
      return;
    case 'ended':
      return;
  }
}
