import { REMINDER_MS } from './birth.js';
import { certainCause } from './causes.js';
import { absentPeers, explain, unmet } from './knowledge.js';
import { advanceHold, replayDeferred } from './signals.js';
import { advanceStop, beginStop } from './stop.js';
import type { Turn } from './turn.js';

export function beginRunning(turn: Turn): void {
  const { state } = turn;
  state.phase = 'running';
  state.starts++;
  state.childSince = state.now;
  state.dates = {};
  state.probes = Object.fromEntries(Object.entries(state.probes).filter(([key]) => !key.startsWith('ready ')));
  state.reminderGap = 3 * REMINDER_MS;
  turn.stamp('born');
  turn.clearTimers('firstLook', 'birth', 'backoff');
  turn.setTimer('reminder', REMINDER_MS);
  turn.log('info', state.starts > 1 ? 'restarted the child' : 'started the child');
  replayDeferred(turn);
}

export function advanceRunning(turn: Turn): void {
  const { state } = turn;
  const { ready } = state.policy;
  if (state.dates.ready === undefined && unmet(state, ready, 'ready').length === 0) {
    turn.stamp('ready');
    if (ready.length > 0) turn.log('info', 'ready');
  }
  const cause = state.cause ? undefined : certainCause(turn);
  if (cause) beginStop(turn, cause);
  advanceHold(turn);
  advanceStop(turn);
  if (turn.isDue('reminder')) remind(turn);
}

/** These waits may be long and harmless, so the reminders grow rare. */
function remind(turn: Turn): void {
  const { state } = turn;
  const isStopping = state.dates.stopping !== undefined;
  const absent = isStopping || state.cause ? [] : absentPeers(state, state.policy.death);
  const unready = isStopping ? [] : unmet(state, state.policy.ready, 'ready');
  if (absent.length > 0) {
    turn.log('warn', `${absent.join(', ')} has not appeared, and the child runs until it has ended: check the name`);
  }
  if (unready.length > 0) {
    turn.log('info', `not ready yet: waiting for ${unready.map((probe) => explain(state, probe, 'ready')).join(', ')}`);
  }
  turn.setTimer('reminder', absent.length + unready.length > 0 ? state.reminderGap : 'never');
  state.reminderGap *= 3;
}
