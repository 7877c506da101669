// The two phases before the child runs: `waiting` for the birth dependencies, and `starting`.
import { awaitsEnd, type Dependency, peerNames } from '../config/dependencies.js';
import type { Policy } from '../config/policy.js';
import { isAlive } from '../graveyard/format/peer.js';
import { killedBy, NOT_FOUND, TIMED_OUT, WRAPPER_FAILED } from '../log/errors.js';
import { formatDuration } from '../log/text.js';
import { isFatalSignal, signalName } from '../values/signals.js';
import {
  awaitedPeers,
  explain,
  hasEnded,
  hasOnlyOldEnd,
  peerNamed,
  probeStatus,
  restsOnOldEnd,
  unmet,
} from './conditions.js';
import type { Event, TaskResult } from './events.js';
import { finish } from './finishing.js';
import { resumeResync } from './observations.js';
import { deathCause, failureCause, outcomeWithoutChild } from './outcome.js';
import type { Backoff, Cause, Origin, SignalEvent, Starting, State, StopEvent, Waiting } from './state.js';
import { endProbes } from './subscriptions.js';
import {
  countStopSignal,
  deadlineAfter,
  finiteBirthTimeout,
  FIRST_PROBE_MS,
  REMINDER_MS,
  type Transition,
} from './transition.js';

const MAX_DEFERRED = 256;

export function initialState(policy: Policy, origin: Origin, now: number): State {
  return {
    policy,
    origin,
    phase: {
      is: 'waiting',
      firstProbeBy: now + FIRST_PROBE_MS,
      timeout: { is: 'running', at: deadlineAfter(policy.birthTimeout, now) },
      remindAt: now + REMINDER_MS,
      hasAnnounced: false,
      deferred: [],
    },
    now,
    appearBy: deadlineAfter(policy.appearTimeout, now),
    starts: 0,
    // rule: the state is plain JSON
    restartsInARow: 0,
    hasKeptLeftovers: false,
    stopSignals: { count: 0, at: 0 },
    peers: {},
    probes: {},
    isResyncing: false,
    dates: {},
  };
}

export function beginWaiting(t: Transition): void {
  t.requestResync();
}

export function signalWhileWaiting(t: Transition, phase: Waiting, event: SignalEvent): void {
  const { signal, reachedChild } = event;
  const { ignoredSignals } = t.state.origin;
  // rule: a fatal signal ends the wait
  if (isFatalSignal(signal, ignoredSignals)) {
    countStopSignal(t, signal);
    const message = `${signalName(signal)} came before the child was started`;
    finish(t, { reason: 'NeverStarted', exitCode: killedBy(signal), message });
  } else if (!reachedChild && !ignoredSignals.includes(signal)) defer(t, phase, event);
}

export function stopWhileWaiting(t: Transition, _phase: Waiting, { cause }: StopEvent): void {
  if (cause.kind === 'restart') return;
  if (cause.kind !== 'failure') return callOffStart(t, cause);
  // The cause may quote an option, and so a secret.
  const message = 'it could not start: see its log';
  finish(t, { reason: 'NeverStarted', exitCode: cause.exitCode ?? WRAPPER_FAILED, message }, [], cause.why);
}

export function advanceWaiting(t: Transition, phase: Waiting): void {
  const missing = unmet(t.state, t.state.policy.birth, 'birth');
  updateBirthTimeout(t, phase, missing);
  const decision = decide(t, phase, missing);
  // A dependency has ceased to hold, and may write the env files again before it holds once more.
  if (!decision && phase.preparation === 'done') phase.preparation = undefined;
  if (!decision) return remind(t, phase, missing);
  // rule: a start waits for fresh news
  if (t.isResynced) decision();
  // A wrapper with no peers resyncs too, so that a TERM which is already queued is handled before the child starts.
  else t.requestResync();
}

function callOffStart(t: Transition, cause: Cause): void {
  finish(t, outcomeWithoutChild(t.state, cause), [cause]);
}

/**
 * Returns what ends the wait, if anything does. The checks are in order of precedence. A death dependency that holds
 * overrides every failure, but with a stop delay it still lets the child start.
 */
function decide(t: Transition, phase: Waiting, missing: Dependency[]): (() => void) | undefined {
  const { state } = t;
  const { policy } = state;
  const mayAwaitProbes = !t.isDue(phase.firstProbeBy);
  if (mayAwaitProbes && endProbes(state).some((probe) => !probeStatus(state, probe, 'death'))) return undefined;

  const death = deathCause(state);
  const release = death && ((): void => callOffStart(t, death));
  if (release && (policy.stopDelay === 0 || hasServedStopDelay(state, death))) return release;
  const failure = failureCause(t);
  // A vital dependency with only an old end may be about to start again, so the wait goes on.
  const isTooEarly = failure && missing.length > 0 && restsOnOldEnd(state, failure);
  if (failure && !isTooEarly) return release ?? (() => callOffStart(t, failure));
  if (missing.length === 0) return () => isPrepared(t, phase) && startChild(t, phase);

  // Suppose that the app times out while the proxy is between restarts. The proxy comes back with `--vital-deps app`,
  // fails for that timeout, and so misses the app's next try too. Naming the proxy as a cause makes it ignore this end.
  const because = awaitedPeers(state, (peer) => peer.end?.because ?? peer.awaits);
  const fail = (exitCode: number, message: string) => (): void =>
    finish(t, { reason: 'NeverStarted', exitCode, message, because });
  const ended = missing.filter((dependency) => hasEnded(state, dependency));
  if (release && ended.length > 0) return release;
  const hopeless = ended.filter((dependency) => !mayBeRestarted(state, dependency));
  if (hopeless.length > 0)
    return fail(WRAPPER_FAILED, `a dependency can no longer be met: ${explainAll(state, hopeless)}`);

  // A timeout of 0 means one check, so each probe gets one attempt.
  const isUntried = missing.some(
    (dependency) => dependency.kind !== 'peer' && !probeStatus(state, dependency, 'birth'),
  );
  const isOver = phase.timeout.is === 'running' && t.isDue(phase.timeout.at);
  if (!isOver || (policy.birthTimeout === 0 && isUntried && mayAwaitProbes)) return undefined;
  const message = `timed out after ${formatDuration(finiteBirthTimeout(policy))} waiting for ${explainAll(state, missing)}`;
  const advice = policy.birthTimeout === 0 ? '' : `: to wait longer, raise ${policy.timeoutSetting}`;
  if (policy.onBirthTimeout === 'fail') return release ?? fail(TIMED_OUT, message + advice);
  if (failure) return release ?? (() => callOffStart(t, failure));
  return () => {
    if (!isPrepared(t, phase)) return;
    t.log('warn', `${message}: starting anyway`);
    startChild(t, phase);
  };
}

/** Whether the predecessor was released for these same ends. A log shipper has then sent its logs already. */
function hasServedStopDelay({ origin }: State, { ends = [] }: Cause): boolean {
  return ends.length > 0 && ends.every((id) => origin.predecessor?.actedOn.includes(`death:${id}`));
}

/**
 * Whether an ended dependency may be started again. The peer's `--platform-restart` decides. Without that, we guess
 * that a platform which retries this wrapper, or its keystones, retries the peer too.
 */
function mayBeRestarted(state: State, dependency: Dependency): boolean {
  const { policy, origin } = state;
  const name = dependency.kind === 'peer' ? dependency.name : undefined;
  // Whatever the peer's platform does, the user may be about to start it again.
  if (name !== undefined && hasOnlyOldEnd(state, name)) return true;
  // Outside a declared run, a predecessor may as well mean that the user tried again as that the platform did.
  const wasRetried = origin.predecessor !== undefined && origin.startedAt === undefined;
  // rule: the peer's --platform-restart decides
  const declared = name === undefined ? undefined : peerNamed(state, name)?.willRestart;
  return declared ?? (policy.expectsRetries || wasRetried);
}

function updateBirthTimeout(t: Transition, phase: Waiting, missing: Dependency[]): void {
  const { state } = t;
  const { timeout } = phase;
  const isNeeded = !deathCause(state);
  if (isNeeded && state.policy.birthTimeoutPauses && missing.some((dependency) => isAtWork(state, dependency))) {
    if (timeout.is === 'running') phase.timeout = { is: 'paused', left: Math.max((timeout.at ?? 0) - state.now, 0) };
  } else if (timeout.is === 'paused') {
    phase.timeout = { is: 'running', at: t.after(timeout.left) };
  } else if (timeout.at === undefined && !isNeeded) {
    phase.timeout = { is: 'running', at: t.after(finiteBirthTimeout(state.policy)) };
  }
}

/**
 * Whether a dependency is working towards the end that we wait for, which pauses the birth timeout. If A waits for B to
 * end and B waits for A, neither ever will, so neither pauses the other's timeout.
 */
function isAtWork(state: State, dependency: Dependency): boolean {
  if (!awaitsEnd(dependency)) return false;
  if (dependency.kind !== 'peer') return probeStatus(state, dependency, 'birth')?.running === true;
  const peer = peerNamed(state, dependency.name);
  // rule: a cycle of waits does not pause the timeout
  const waitsForUs = peer?.awaits?.includes(state.policy.name ?? '');
  return isAlive(peer) && !waitsForUs;
}

function remind(t: Transition, phase: Waiting, missing: Dependency[]): void {
  if (missing.length === 0 || t.state.isResyncing) return;
  if (!phase.hasAnnounced) {
    phase.hasAnnounced = true;
    const old = peerNames(missing).filter((name) => hasOnlyOldEnd(t.state, name));
    const note = old.length > 0 ? ` (${old.join(', ')} ended before this wrapper started, which does not count)` : '';
    t.log('info', `waiting for ${missing.map(({ label }) => label).join(', ')}${note}`);
  } else if (t.isDue(phase.remindAt)) {
    phase.remindAt = t.after(REMINDER_MS);
    t.log('info', `still waiting for ${explainAll(t.state, missing)}`);
  }
}

function explainAll(state: State, dependencies: Dependency[]): string {
  return dependencies.map((dependency) => explain(state, dependency, 'birth')).join(', ');
}

/** Asks for the start to be prepared, unless that has been done for this start. */
export function isPrepared(t: Transition, phase: Waiting | Backoff): boolean {
  // rule: the env files are read for each start
  if (!t.state.policy.preparesStart || phase.preparation === 'done') return true;
  if (!phase.preparation) t.emit({ type: 'run', task: { name: 'prepare-start' } });
  phase.preparation = 'under-way';
  return false;
}

export function notePreparation(
  t: Transition,
  phase: Waiting | Backoff,
  { task, failure }: Event & { type: 'task-done' },
): void {
  if (task !== 'prepare-start') return;
  if (failure) giveUpStart(t, phase, failure, 'its env file could not be used');
  else phase.preparation = 'done';
}

/** Nothing will answer what the previous supervisor asked for, so a new supervisor asks again. */
export function resumeBeforeStart(t: Transition, phase: Waiting | Backoff): void {
  resumeResync(t);
  // rule: a new supervisor reads the env files again
  if (phase.preparation === 'under-way') phase.preparation = undefined;
}

export function startChild(t: Transition, before: Waiting | Backoff): void {
  t.enter({ is: 'starting', before, deferred: before.is === 'waiting' ? before.deferred : [] });
  t.emit({ type: 'start' });
}

/** Keeps an event for the next phase. A flood of signals is cut short, but nothing that asks for a stop is dropped. */
export function defer<Kept extends SignalEvent | StopEvent>(
  _t: Transition,
  phase: { deferred: readonly Kept[] },
  event: Kept,
): void {
  const asksForStop = event.type === 'stop' || isFatalSignal(event.signal, []);
  if (asksForStop || phase.deferred.length < MAX_DEFERRED) phase.deferred = [...phase.deferred, event];
}

export function cancelStart(t: Transition, { before, deferred }: Starting): void {
  t.enter(before.is === 'waiting' ? { ...before, deferred: [] } : { ...before });
  t.events.push(...deferred);
}

export function failToStart(t: Transition, { before }: Starting, event: Event & { type: 'start-failed' }): void {
  const message = event.code === NOT_FOUND ? 'the command was not found' : 'the command could not be run';
  giveUpStart(t, before, event, message);
}

/** The tombstone gets `message`. The failure's own message may quote the command, and goes only to the log. */
function giveUpStart(
  t: Transition,
  before: Waiting | Backoff,
  failure: NonNullable<TaskResult['failure']>,
  message: string,
): void {
  const ending =
    before.is === 'backoff'
      ? ({ reason: 'Interrupted', childExitCode: before.childExitCode } as const)
      : ({ reason: 'NeverStarted' } as const);
  finish(t, { ...ending, exitCode: failure.code, message }, [], failure.message);
}

/** The first state of a supervisor that was started after the init had forked the child by itself. */
export function alreadyStarting(state: State): State {
  return state.phase.is === 'waiting'
    ? { ...state, phase: { is: 'starting', before: state.phase, deferred: [] } }
    : state;
}
