import { certainCause, vitalCause } from './causes.js';
import { absentPeers, explain, unmet } from './conditions.js';
import { becomeReady } from './health.js';
import { REMINDER_MS } from './patience.js';
import { advanceHold } from './signals.js';
import { isFinal, isStopping, NOT_ENDING, type Running, type Starting } from './state.js';
import { advanceStop, requestStop } from './stop.js';
import { stopSuccessors } from './sweeping.js';
import type { Transition } from './transition.js';

export function beginRunning(t: Transition, { deferred }: Starting, { at }: { at?: number }): void {
  const { state } = t;
  t.enter({
    phase: 'running',
    since: at ?? state.now,
    readiness: 'pending',
    health: { at: undefined, failures: 0 },
    reminder: { at: t.after(REMINDER_MS), nextGap: 3 * REMINDER_MS },
    stage: { is: 'none' },
    killAt: undefined,
    term: { is: 'none' },
    inFlight: [],
    stopSignalAt: undefined,
    interruptedAt: undefined,
    groupSignal: undefined,
    ending: NOT_ENDING,
  });
  state.starts++;
  state.probes = Object.fromEntries(Object.entries(state.probes).filter(([key]) => !key.startsWith('ready ')));
  state.dates = {};
  t.stamp('born', at);
  t.logRoutine(state.starts > 1 ? 'restarted the child' : 'started the child');
  t.events.push(...deferred);
}

export function advanceRunning(t: Transition, life: Running): void {
  const { ready } = t.state.policy;
  if (life.readiness === 'pending' && unmet(t.state, ready, 'ready').length === 0) {
    becomeReady(t, life);
    if (ready.length > 0) t.log('info', 'ready');
  }
  const cause = life.ending.causes.some(isFinal) ? undefined : certainCause(t);
  if (cause) requestStop(t, life, { cause });
  // A shipper is in its stop delay after the job, and then the database that it ships to goes. It cannot wait that out.
  const vital = life.ending.causes[0]?.kind === 'death' && t.state.policy.stopDelay !== 0 && vitalCause(t.state);
  if (vital) requestStop(t, life, { cause: vital });
  advanceHold(t, life);
  if (t.isDue(life.reminder.at)) remind(t, life);
  advanceStop(t, life);
  stopSuccessors(t, life);
}

/** These waits may be long and harmless, so the reminders grow rare. */
function remind(t: Transition, life: Running): void {
  const { state } = t;
  const absent = isStopping(life) || life.ending.causes.length > 0 ? [] : absentPeers(state, state.policy.death);
  const unready = isStopping(life) ? [] : unmet(state, state.policy.ready, 'ready');
  if (absent.length > 0) {
    t.log('warn', `${absent.join(', ')} has not appeared, and the child runs until it has ended: check the name`);
  }
  if (unready.length > 0) {
    t.log('info', `not ready yet: waiting for ${unready.map((probe) => explain(state, probe, 'ready')).join(', ')}`);
  }
  const { nextGap } = life.reminder;
  life.reminder = { at: t.after(absent.length + unready.length > 0 ? nextGap : 'never'), nextGap: 3 * nextGap };
}
