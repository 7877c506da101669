// The `running` phase: readiness, health, and signals from outside. stop.ts has the stages of a stop.
import { formatDuration } from '../log/text.js';
import type { Relay } from '../process/child.js';
import { signalName, SIGNALS } from '../values/signals.js';
import { absentPeers, explain, unmet, unmetHold } from './conditions.js';
import { resumeResync } from './observations.js';
import { certainCause, overdueCause, vitalCause } from './outcome.js';
import {
  type Cause,
  isBeforeStop,
  isFinal,
  isStopping,
  NOT_ENDING,
  type Running,
  type SignalEvent,
  type Starting,
} from './state.js';
import {
  adoptStop,
  advanceStop,
  noteArrival,
  requestStop,
  resumeStop,
  sendStopSignal,
  signalChild,
  startStopSequence,
} from './stop.js';
import { dueHealthCheck } from './subscriptions.js';
import { resendToSuccessors, stopSuccessors } from './sweeping.js';
import { countStopSignal, FIRST_PROBE_MS, REMINDER_MS, type Transition, waitsForUndo } from './transition.js';

const { SIGINT, SIGKILL, SIGQUIT, SIGTERM } = SIGNALS;

export function beginRunning(t: Transition, { deferred }: Starting, { at }: { at?: number }): void {
  const { state } = t;
  t.enter({
    is: 'running',
    since: at ?? state.now,
    readiness: 'pending',
    readyBy: t.after(state.policy.readyTimeout),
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
  // rule: the run timeout counts from the first start
  const isFirst = state.starts === 0;
  if (isFirst) state.runBy = t.after(state.policy.runTimeout, at);
  state.starts++;
  state.probes = Object.fromEntries(Object.entries(state.probes).filter(([key]) => !key.startsWith('ready ')));
  state.dates = {};
  t.stamp('born', at);
  t.log('debug', state.starts > 1 ? 'restarted the child' : 'started the child');
  t.events.push(...deferred);
}

export function advanceRunning(t: Transition, phase: Running): void {
  const { ready } = t.state.policy;
  if (phase.readiness === 'pending' && unmet(t.state, ready, 'ready').length === 0) {
    becomeReady(t, phase);
    if (ready.length > 0) t.log('debug', 'ready');
  }
  const cause = phase.ending.causes.some(isFinal) ? undefined : certainCause(t);
  if (cause) requestStop(t, phase, { cause });
  // A log shipper that is in its stop delay cannot go on once the database that it ships to has ended.
  const vital = phase.ending.causes[0]?.kind === 'death' && t.state.policy.stopDelay !== 0 && vitalCause(t.state);
  // rule: a vital dependency ends a stop delay
  if (vital) requestStop(t, phase, { cause: vital });
  const timeout = overdueCause(t) ?? unreadyCause(t, phase);
  if (timeout) requestStop(t, phase, { cause: timeout });
  advanceHold(t, phase);
  if (phase.afterUndo && !t.state.undo) {
    signalChild(t, phase, phase.afterUndo.signal);
    phase.afterUndo = undefined;
  }
  if (t.isDue(phase.reminder.at)) remind(t, phase);
  advanceStop(t, phase);
  stopSuccessors(t, phase);
}

function unreadyCause(t: Transition, phase: Running): Cause | undefined {
  const { ready, readyTimeout } = t.state.policy;
  // rule: a child that is not ready in time is stopped
  const isLate = phase.readiness === 'pending' && t.isDue(phase.readyBy);
  if (!isLate || readyTimeout === 'never' || isStopping(phase) || phase.ending.causes.length > 0) return undefined;
  const probes = unmet(t.state, ready, 'ready').map((probe) => explain(t.state, probe, 'ready'));
  return { kind: 'unready', why: `it was not ready within ${formatDuration(readyTimeout)}: ${probes.join(', ')}` };
}

/** The init has kept the child's signals and its exit, and reports them again, so they need nothing here. */
export function resumeRunning(t: Transition, phase: Running): void {
  // The child may have become ready while no supervisor was looking.
  phase.readyBy &&= Math.max(phase.readyBy, t.state.now + FIRST_PROBE_MS);
  resumeResync(t);
  resumeStop(t, phase);
  resendToSuccessors(t, phase);
}

/** A wait for readiness or for a peer to appear may be long and harmless, so each gap is three times the last. */
function remind(t: Transition, phase: Running): void {
  const { state } = t;
  const absent = isStopping(phase) || phase.ending.causes.length > 0 ? [] : absentPeers(state, state.policy.death);
  const unready = isStopping(phase) ? [] : unmet(state, state.policy.ready, 'ready');
  for (const name of absent) {
    t.log('warn', `${name} has not appeared, and the child runs until it has ended: check the name`);
  }
  if (unready.length > 0) {
    t.log('info', `not ready yet: waiting for ${unready.map((probe) => explain(state, probe, 'ready')).join(', ')}`);
  }
  const { nextGap } = phase.reminder;
  phase.reminder = { at: t.after(absent.length + unready.length > 0 ? nextGap : 'never'), nextGap: 3 * nextGap };
}

function becomeReady(t: Transition, phase: Running): void {
  phase.readiness = 'ready';
  phase.health = { at: t.after(t.state.policy.health?.interval ?? 'never'), failures: 0 };
  t.state.dates = { ...t.state.dates, unhealthy: undefined };
  t.stamp('ready');
}

export function noteHealth(t: Transition, phase: Running, { error }: { error: string | undefined }): void {
  const { health } = t.state.policy;
  if (!health || dueHealthCheck(t.state) === undefined) return;
  if (error === undefined) {
    if (phase.readiness === 'unhealthy') t.log('info', 'healthy again, and so ready');
    return becomeReady(t, phase);
  }
  const failures = phase.health.failures + 1;
  phase.health = { at: t.after(health.interval), failures, error };
  if (failures < health.failures)
    return t.log('info', `health check ${failures} of ${health.failures} failed: ${error}`);
  if (phase.readiness === 'unhealthy') return;

  phase.readiness = 'unhealthy';
  // rule: an unhealthy child is not ready
  t.state.dates = { ...t.state.dates, ready: undefined };
  t.stamp('unhealthy');
  const why = `it is unhealthy: ${error}`;
  if (health.stops) requestStop(t, phase, { cause: { kind: 'unhealthy', why } });
  else t.log('warn', `no longer ready, as ${why}`);
}

export function signalWhileRunning(t: Transition, phase: Running, event: SignalEvent): void {
  const { policy, origin } = t.state;
  // A supervisor that starts late hears of signals long after they came, so `at` may be in the past.
  const { reachedChild, relay, at = t.state.now } = event;
  const signal = reachedChild ? event.signal : (policy.signalMap[event.signal] ?? event.signal);
  if (signal === 0) return t.log('debug', `dropped ${signalName(event.signal)}`);
  // An image's STOPSIGNAL makes the platform send that in place of TERM.
  const mayStandForTerm = policy.hold.length > 0 || policy.dropsUncaughtTerm || phase.ending.causes.length > 0;
  const isTerm = signal === SIGTERM || (mayStandForTerm && signal === policy.stopSignal && !reachedChild);
  // The supervisor missed a deadline, so the init sent this signal by itself. It is not a new signal from outside.
  if (relay?.isLate && relay.as === phase.afterUndo?.signal) phase.afterUndo = undefined;
  if (relay?.isLate) return isTerm || signal === SIGKILL ? adoptStop(t, phase, relay) : undefined;
  if (isTerm) countStopSignal(t, signal);
  if (isTerm) return relay ? passTerm(t, phase, relay) : receiveTerm(t, phase, at);
  if (relay) noteArrival(t, phase, { signal: relay.as, purpose: 'other' }, relay.error);
  else if (!reachedChild && waitsForUndo(t.state, signal))
    phase.afterUndo ??= { signal, until: t.after(policy.actions.undoTakes) };
  else if (!reachedChild) signalChild(t, phase, signal);
  else if (phase.childExitCode !== undefined) signalDaemons(t, phase, signal);
  t.log('debug', `got ${signalName(signal)}`);
  const isInterrupt =
    [signal, event.signal].includes(SIGINT) || signal === policy.stopSignal || (signal === SIGQUIT && reachedChild);
  if (!isInterrupt || origin.ignoredSignals.includes(signal)) return;
  phase.ending = { ...phase.ending, interrupted: true };
  phase.interruptedAt = at;
  countStopSignal(t, signal);
  if (signal === policy.stopSignal && !reachedChild) phase.stopSignalAt = at;
  if (reachedChild) phase.groupSignal = { signal, at };
}

export function signalForAction(t: Transition, phase: Running, { signal }: { signal: number }): void {
  signalChild(t, phase, signal);
}

function advanceHold(t: Transition, phase: Running): void {
  const { state } = t;
  if (phase.term.is !== 'held') return;
  const awaited = unmetHold(state);
  // rule: a hold times out
  if (t.isDue(phase.term.until)) {
    const list = awaited.map((leaf) => explain(state, leaf, 'hold')).join(', ');
    t.log('warn', `the hold timeout is over${list && `: passing TERM on without waiting for ${list}`}`);
    passTerm(t, phase);
  } else if (phase.stage.is === 'none' && awaited.length === 0) {
    if (t.isResynced) passTerm(t, phase);
    else t.requestResync();
  }
}

/** A terminal's signal does not reach a successor that has a session of its own, so the wrapper passes it on. */
function signalDaemons(t: Transition, phase: Running, signal: number): void {
  phase.inFlight = [...phase.inFlight, { signal, purpose: 'other' }];
  t.emit({ type: 'signal-successors', signal, isFromTerminal: true });
}

function receiveTerm(t: Transition, phase: Running, at: number): void {
  const { state } = t;
  // rule: a sidecar holds TERM
  const canHold = state.policy.hold.length > 0 && isBeforeStop(phase);
  if (phase.term.is !== 'none' || !canHold) return passTerm(t, phase);
  phase.term = { is: 'held', until: t.after(state.policy.holdTimeout, at) };
  t.stamp('stopping');
  const awaited = unmetHold(state).map(({ label }) => label);
  t.log('info', `got TERM: holding it back${awaited.length > 0 ? ` until ${awaited.join(', ')}` : ''}`);
}

function passTerm(t: Transition, phase: Running, relay?: Relay): void {
  const [stage, term] = [phase.stage.is, phase.term.is];
  // rule: a first TERM adds nothing to a stop
  const isSecondTerm = term === 'passed';
  phase.term = { is: 'passed' };
  t.logUnlessQuiet(term === 'held' ? 'passing on the TERM that was held back' : 'got TERM');
  if (stage === 'none') phase.ending = { ...phase.ending, termCameFirst: true };
  if (relay) adoptStop(t, phase, relay);
  else if (isBeforeStop(phase)) startStopSequence(t, phase);
  // During a stop, only a second TERM sends the stop signal again. Even that does not overtake an undo.
  else if (isSecondTerm && stage !== 'killed' && !(stage === 'pre-stop' && t.state.undo)) sendStopSignal(t, phase);
}
