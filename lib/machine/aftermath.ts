import { formatDuration } from '../log/text.js';
import { startChild } from './birth.js';
import { certainCause } from './causes.js';
import { finish, outcomeOfChild } from './outcome.js';
import type { Cause, State } from './state.js';
import { kill } from './stop.js';
import type { Turn } from './turn.js';

const LEFTOVER_GRACE_MS = 2000;
const BACKOFF_MS = { first: 100, last: 10_000 };
const STABLE_AFTER_MS = 60_000;

export function childExited(turn: Turn, code: number, leftovers: boolean): void {
  const { state } = turn;
  state.phase = 'sweeping';
  state.childExitCode = code;
  state.inFlight = [];
  turn.clearTimers('stage', 'hold', 'reminder');
  turn.log('info', `the child exited with ${code}`);
  if (state.now - state.childSince >= STABLE_AFTER_MS) state.restartsInARow = 0;
  if (deservesRestart(turn, code)) {
    state.dates = { born: state.dates.born };
    turn.stamp('restarting');
  } else if (leftovers) turn.stamp('stopping');

  if (!leftovers) return allGone(turn);
  if (state.stage === 'killed') return;
  turn.emit({ type: 'terminate-leftovers' });
  turn.log('info', 'sending TERM to the processes that it left behind');
  if (state.timers.kill === undefined)
    turn.setTimer('kill', state.acted ? state.policy.gracePeriod : LEFTOVER_GRACE_MS);
}

export function allGone(turn: Turn): void {
  const { state } = turn;
  turn.clearTimers('kill');
  if (!isRestarting(state)) return finish(turn, outcomeOfChild(state));
  const backoff = Math.min(BACKOFF_MS.first * 2 ** state.restartsInARow++, BACKOFF_MS.last);
  state.phase = 'backoff';
  state.stage = 'none';
  turn.setTimer('backoff', backoff);
  turn.log('info', `restarting the child in ${formatDuration(backoff)}`);
}

export function advanceAftermath(turn: Turn): void {
  const { state } = turn;
  if (state.phase === 'sweeping' && turn.isDue('kill')) kill(turn, 'sending KILL to the processes that are left');
  if (!isRestarting(state)) return;
  const cause = certainCause(turn);
  if (cause) stopRestarting(turn, cause);
  else if (state.phase === 'backoff' && turn.isDue('backoff') && !state.surveying) startChild(turn);
}

export function isRestarting({ dates }: State): boolean {
  return dates.restarting !== undefined;
}

export function stopRestarting(turn: Turn, cause: Cause): void {
  turn.state.cause = cause;
  callOffRestart(turn, cause.why);
}

/** A child that is between two starts counts as stopped by whatever keeps it from the second. */
export function callOffRestart(turn: Turn, why: string): void {
  const { state } = turn;
  state.acted = true;
  state.dates = { born: state.dates.born };
  turn.stamp('stopping');
  turn.log('info', `not restarting the child: ${why}`);
  if (state.phase === 'backoff') allGone(turn);
}

function deservesRestart(turn: Turn, code: number): boolean {
  const { policy, cause, term, interrupted, restartsInARow } = turn.state;
  if (cause || term !== 'none' || interrupted) return false;
  if (policy.restart === 'no' || (policy.restart === 'on-failure' && code === 0)) return false;
  if (policy.maxRestarts === 'unlimited' || restartsInARow < policy.maxRestarts) return true;
  turn.log('warn', `not restarting the child: the limit of ${policy.maxRestarts} restarts is reached`);
  return false;
}
