import { awaitsEnd, type Dependency, peerNames } from '../config/dependencies.js';
import type { Policy } from '../config/policy.js';
import { isFatalSignal, signalName } from '../config/signals.js';
import { isAlive } from '../graveyard/format/peer.js';
import { killedBy, TIMED_OUT, WRAPPER_FAILED } from '../log/exit-codes.js';
import { formatDuration } from '../log/text.js';
import { deathCause, failureCause } from './causes.js';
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
import { finish } from './finishing.js';
import { outcomeWithoutChild } from './outcome.js';
import { countStopSignal, patienceOf, REMINDER_MS } from './patience.js';
import { defer, startChild } from './starting.js';
import type { Cause, Origin, SignalEvent, State, StopEvent, Waiting } from './state.js';
import { endProbes } from './subscriptions.js';
import { deadlineAfter, type Transition } from './transition.js';

const FIRST_LOOK_MS = 2000;

export function initialState(policy: Policy, origin: Origin, now: number): State {
  return {
    policy,
    origin,
    life: {
      phase: 'waiting',
      firstLookBy: now + FIRST_LOOK_MS,
      timeout: { is: 'running', at: deadlineAfter(policy.birthTimeout, now) },
      remindAt: now + REMINDER_MS,
      hasAnnounced: false,
      deferred: [],
    },
    now,
    appearBy: deadlineAfter(policy.appearTimeout, now),
    starts: 0,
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

export function signalWhileWaiting(t: Transition, life: Waiting, event: SignalEvent): void {
  const { signal, reachedChild } = event;
  const { ignoredSignals } = t.state.origin;
  if (isFatalSignal(signal, ignoredSignals)) {
    countStopSignal(t, signal);
    const message = `${signalName(signal)} came before the child was started`;
    finish(t, { reason: 'NeverStarted', exitCode: killedBy(signal), message });
  } else if (!reachedChild && !ignoredSignals.includes(signal)) defer(t, life, event);
}

export function stopWhileWaiting(t: Transition, _life: Waiting, { cause }: StopEvent): void {
  if (cause.kind === 'restart') return;
  if (cause.kind !== 'failure') return callOffStart(t, cause);
  // The cause may quote an option, and so a secret.
  const message = 'it was set up wrongly: see its log';
  finish(t, { reason: 'NeverStarted', exitCode: cause.exitCode ?? WRAPPER_FAILED, message }, [], cause.why);
}

export function advanceWaiting(t: Transition, life: Waiting): void {
  const missing = unmet(t.state, t.state.policy.birth, 'birth');
  runBirthClock(t, life, missing);
  const decision = decide(t, life, missing);
  if (!decision) remind(t, life, missing);
  else if (t.isResynced) decision();
  // Also with no peers: a TERM that is already queued is then handled before the child starts.
  else t.requestResync();
}

function callOffStart(t: Transition, cause: Cause): void {
  finish(t, outcomeWithoutChild(t.state, cause), [cause]);
}

/** In order of precedence. A death dependency overrides all that follows, but with a stop delay it lets a start happen. */
function decide(t: Transition, life: Waiting, missing: Dependency[]): (() => void) | undefined {
  const { state } = t;
  const { policy } = state;
  const isFirstLook = !t.isDue(life.firstLookBy);
  if (isFirstLook && endProbes(state).some((probe) => !probeStatus(state, probe, 'death'))) return undefined;

  const death = deathCause(state);
  const release = death && ((): void => callOffStart(t, death));
  if (release && (policy.stopDelay === 0 || hasHadDelay(state, death))) return release;
  const failure = failureCause(t);
  // A database that ended yesterday may be about to start again, and that is what we wait for.
  const isTooEarly = failure && missing.length > 0 && restsOnOldEnd(state, failure);
  if (failure && !isTooEarly) return release ?? (() => callOffStart(t, failure));
  if (missing.length === 0) return () => startChild(t, life);

  // The app times out while the proxy is between restarts. The proxy comes back with `--vital-deps app`, sees that
  // timeout and fails, and so is away for the app's next try too. Naming the proxy as the cause lets it ignore this end.
  const because = awaitedPeers(state, (peer) => peer.end?.because ?? peer.awaits);
  const fail = (exitCode: number, message: string) => (): void =>
    finish(t, { reason: 'NeverStarted', exitCode, message, because });
  const ended = missing.filter((dependency) => hasEnded(state, dependency));
  if (release && ended.length > 0) return release;
  const hopeless = ended.filter((dependency) => !comesBack(state, dependency));
  if (hopeless.length > 0) return fail(WRAPPER_FAILED, `a dependency can no longer hold: ${listed(state, hopeless)}`);

  // A timeout of 0 means one look, so each probe gets its attempt.
  const isUntried = missing.some(
    (dependency) => dependency.kind !== 'peer' && !probeStatus(state, dependency, 'birth'),
  );
  const isOver = life.timeout.is === 'running' && t.isDue(life.timeout.at);
  if (!isOver || (policy.birthTimeout === 0 && isUntried && isFirstLook)) return undefined;
  const message = `timed out after ${formatDuration(patienceOf(policy))} waiting for ${listed(state, missing)}`;
  const advice = policy.birthTimeout === 0 ? '' : `: to wait longer, raise ${policy.timeoutSetting}`;
  if (policy.onBirthTimeout === 'fail') return release ?? fail(TIMED_OUT, message + advice);
  if (failure) return release ?? (() => callOffStart(t, failure));
  return () => {
    t.log('warn', `${message}: starting anyway`);
    startChild(t, life);
  };
}

/** A shipper that was released for these very ends has sent the logs, however often its platform starts it again. */
function hasHadDelay({ origin }: State, { ends = [] }: Cause): boolean {
  return ends.length > 0 && ends.every((id) => origin.predecessor?.actedOn.includes(`death:${id}`));
}

/** The peer's own word counts. Without it, we guess that a platform which retries us, or our keystones, retries it too. */
function comesBack(state: State, dependency: Dependency): boolean {
  const { policy, origin } = state;
  const name = dependency.kind === 'peer' ? dependency.name : undefined;
  // Whatever the peer's platform does, the user may be about to start it again.
  if (name !== undefined && hasOnlyOldEnd(state, name)) return true;
  // Outside a declared run, a second wrapper of our name is as likely the user's next try as the platform's.
  const wasRetried = origin.predecessor !== undefined && origin.startedAt === undefined;
  const told = name === undefined ? undefined : peerNamed(state, name)?.willRestart;
  return told ?? (policy.expectsRetries || wasRetried);
}

function runBirthClock(t: Transition, life: Waiting, missing: Dependency[]): void {
  const { state } = t;
  const { timeout } = life;
  const isNeeded = !deathCause(state);
  if (isNeeded && state.policy.birthTimeoutPauses && missing.some((dependency) => isAtWork(state, dependency))) {
    if (timeout.is === 'running') life.timeout = { is: 'paused', left: Math.max((timeout.at ?? 0) - state.now, 0) };
  } else if (timeout.is === 'paused') {
    life.timeout = { is: 'running', at: t.after(timeout.left) };
  } else if (timeout.at === undefined && !isNeeded) {
    life.timeout = { is: 'running', at: t.after(patienceOf(state.policy)) };
  }
}

/** A waits for B to end, and B for A. Neither ever will, so neither may pause the other's timeout. */
function isAtWork(state: State, dependency: Dependency): boolean {
  if (!awaitsEnd(dependency)) return false;
  if (dependency.kind !== 'peer') return probeStatus(state, dependency, 'birth')?.running === true;
  const peer = peerNamed(state, dependency.name);
  return isAlive(peer) && !peer?.awaits?.includes(state.policy.name ?? '');
}

function remind(t: Transition, life: Waiting, missing: Dependency[]): void {
  if (missing.length === 0 || t.state.isResyncing) return;
  if (!life.hasAnnounced) {
    life.hasAnnounced = true;
    const old = peerNames(missing).filter((name) => hasOnlyOldEnd(t.state, name));
    const note = old.length > 0 ? ` (${old.join(', ')} ended before this wrapper started, which does not count)` : '';
    t.log('info', `waiting for ${missing.map(({ label }) => label).join(', ')}${note}`);
  } else if (t.isDue(life.remindAt)) {
    life.remindAt = t.after(REMINDER_MS);
    t.log('info', `still waiting for ${listed(t.state, missing)}`);
  }
}

function listed(state: State, dependencies: Dependency[]): string {
  return dependencies.map((dependency) => explain(state, dependency, 'birth')).join(', ');
}
