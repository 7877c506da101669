// The `finishing` phase: what a wrapper does between settling its outcome and exiting.
import { isListedForRetry } from '../config/platform-restart.js';
import type { Policy } from '../config/policy.js';
import { isAlive } from '../graveyard/format/peer.js';
import { killedBy, TIMED_OUT } from '../log/errors.js';
import { signalName, SIGNALS } from '../values/signals.js';
import { holds, peerNamed } from './conditions.js';
import type { Event } from './events.js';
import { resumeResync } from './observations.js';
import { isOwnFailure } from './outcome.js';
import {
  type Cause,
  causesOf,
  type Finishing,
  type FinishingStep,
  type Outcome,
  type Phase,
  type SignalEvent,
  type State,
} from './state.js';
import { asksToStop, countStopSignal, finiteBirthTimeout, type Transition } from './transition.js';

/** A server that crashes fails its tests at once, but the `npm run` above it takes up to this long to exit. */
export const DYING_MS = 500;

/** Settles the outcome. `logged` is the text for the log, which may say more than the tombstone does. */
export function finish(t: Transition, outcome: Outcome, causes: readonly Cause[] = [], logged = outcome.message): void {
  const explanation = isOwnFailure(outcome) ? (logged ?? outcome.reason) : undefined;
  const isRelease = outcome.reason === 'Released' && outcome.exitCode === 0 && t.state.starts > 0;
  // The explanation comes first, while the peers are still as they were at the failure.
  const pauses = t.state.policy.pausesAfterFailure && outcome.reason === 'Exited' && outcome.exitCode !== 0;
  const first: FinishingStep[] = explanation !== undefined ? ['explain'] : pauses ? ['pause'] : [];
  const steps = [...first, ...stepsFor(t.state.policy)];
  t.enter({ is: 'finishing', outcome, causes, explanation, steps, hasBegunStep: false, until: undefined });
  if (steps.length > 0) t.emit({ type: 'close-descriptors' });
  if (explanation !== undefined) t.log('error', explanation);
  // The stop that led to a release has been logged already.
  else if (logged !== undefined) t.log(isRelease ? 'debug' : 'info', `exiting with ${outcome.exitCode}: ${logged}`);
}

/** The current step is asked for again. A hook then goes on with its next action, and a quit request is repeated. */
export function resumeFinishing(t: Transition, phase: Finishing): void {
  resumeResync(t);
  phase.hasBegunStep = false;
  phase.until = undefined;
}

export function noteTaskDone(_t: Transition, phase: Finishing, { task }: Event & { type: 'task-done' }): void {
  if (task === phase.steps[0]) endStep(phase);
}

/** The first TERM lets the hooks finish, since they are part of stopping. */
export function signalWhileFinishing(t: Transition, phase: Finishing, { signal }: SignalEvent): void {
  if (!asksToStop(t.state, signal)) return;
  const isRepeat = countStopSignal(t, signal);
  if (phase.steps[0] === 'await-sidecars') return;
  if (!isRepeat) return t.log('info', `got ${signalName(signal)}: letting the hooks finish; another cuts them short`);
  t.log('warn', `got ${signalName(signal)} again: cutting the hooks short`);
  t.emit({ type: 'cancel-actions', which: 'all' });
  phase.steps = [];
}

export function advanceFinishing(t: Transition, phase: Finishing): void {
  for (let step = phase.steps[0]; step; step = phase.steps[0]) {
    if (!advanceStep(t, phase, step)) return;
    endStep(phase);
  }
  if (stepsFor(t.state.policy).length > 0) t.emit({ type: 'kill-strays', sparesLeftovers: t.state.hasKeptLeftovers });
  end(t, phase.outcome, phase.causes);
}

/** Ends as a killed wrapper would: no hook runs, and an outcome that was already settled is replaced. */
export function endAtOnce(t: Transition, phase: Phase, { why }: Event & { type: 'killed' }): void {
  t.emit({ type: 'cancel-actions', which: 'all' });
  t.emit({ type: 'kill-strays' });
  t.log('error', why);
  end(t, { reason: 'Interrupted', exitCode: killedBy(SIGNALS.SIGKILL), message: why }, causesOf(phase));
}

function end(t: Transition, outcome: Outcome, causes: readonly Cause[]): void {
  t.enter({ is: 'ended', outcome, causes });
  t.stamp('died');
  t.emit({ type: 'exit', code: outcome.exitCode });
}

function stepsFor({ actions, presets, linger }: Policy): FinishingStep[] {
  const { hasPreStop, hasPeerHooks, hasNotifiers, hasPostStop } = actions;
  const wanted: [FinishingStep, boolean][] = [
    // If jobs a and b end together and a's end stops this wrapper, a last resync lets `--on-peer-exit` run for b too.
    ['resync-peers', hasPeerHooks],
    ['drain', hasPreStop || hasPeerHooks || hasNotifiers],
    ['post-stop', hasPostStop],
    // The outcome is published by now, so if two keystones finish together, at least one sees the other's outcome.
    ['resync-keystones', presets.length > 0 || linger !== undefined],
    ['quit', presets.length > 0],
    ['await-sidecars', linger !== undefined],
  ];
  return wanted.filter(([, isWanted]) => isWanted).map(([step]) => step);
}

/** Begins the step if it has not begun. Returns true once the step is over. */
function advanceStep(t: Transition, phase: Finishing, step: FinishingStep): boolean {
  const { state } = t;
  if (step === 'await-sidecars') return awaitSidecars(t, phase);
  if (step === 'pause') return t.isDue((phase.until ??= t.after(DYING_MS)));
  if (step === 'resync-peers' || step === 'resync-keystones') {
    // A resync that is already under way may have read the peers too early, so the step waits for it and asks again.
    if (state.isResyncing) return false;
    if (phase.hasBegunStep) return true;
    t.requestResync();
  } else if (phase.hasBegunStep) {
    if (!t.isDue(phase.until)) return false;
    t.log('warn', 'hooks are still running after --action-timeout: ending them');
    t.emit({ type: 'cancel-actions', which: 'all' });
    return true;
  } else if (step === 'explain') {
    t.emit({ type: 'run', task: { name: step, message: phase.explanation ?? '' } });
  } else if (step === 'drain') {
    phase.until = t.after(state.policy.actions.timeout);
    t.emit({ type: 'run', task: { name: step } });
  } else if (step === 'post-stop') {
    t.emit({ type: 'run', task: { name: step, reason: phase.outcome.reason, exitCode: phase.outcome.exitCode } });
  } else if (!requestQuit(t, phase.outcome)) return true;
  phase.hasBegunStep = true;
  return false;
}

/**
 * The wait of `--linger`. Without it, a second `compose run tests` would find the database still stopping, and so not
 * start it again.
 */
function awaitSidecars(t: Transition, phase: Finishing): boolean {
  const { state } = t;
  const { linger } = state.policy;
  if (!linger || state.stopSignals.count > 0 || whySidecarsStay(state, phase.outcome)) return true;
  if (!phase.hasBegunStep) {
    phase.hasBegunStep = true;
    phase.until = t.after(linger.timeout);
    releaseHelpers(t);
  }
  return t.isDue(phase.until) || !linger.sidecars.some((name) => isAlive(peerNamed(state, name)));
}

/** Helpers are released by `Died`, so the wrapper writes that before it waits for them to end. */
function releaseHelpers(t: Transition): void {
  t.emit({ type: 'kill-strays', sparesLeftovers: t.state.hasKeptLeftovers });
  t.stamp('died');
}

function endStep(phase: Finishing): void {
  phase.steps = phase.steps.slice(1);
  phase.hasBegunStep = false;
  phase.until = undefined;
}

/** Returns false if the presets' sidecars must keep running. */
function requestQuit(t: Transition, outcome: Outcome): boolean {
  const { state } = t;
  const sidecars = state.policy.presets;
  const why = whySidecarsStay(state, outcome);
  if (why) {
    t.log('info', `leaving ${sidecars.map(({ name }) => name).join(', ')} running: ${why}`);
    return false;
  }
  // The wrapper does not wait for a sidecar to listen if it has already spent the birth timeout on it, or after a TERM,
  // which the sidecar got too. A helper does not wait either, since a keystone has probably sent the quit already.
  const hasWaited = outcome.exitCode === TIMED_OUT && state.starts === 0;
  const mayWait = !hasWaited && state.stopSignals.count === 0 && (state.policy.role ?? 'keystone') === 'keystone';
  const seenReady = sidecars.filter(({ ready }) => ready && holds(state, ready, 'birth')).map(({ name }) => name);
  releaseHelpers(t);
  t.emit({ type: 'run', task: { name: 'quit', timeout: mayWait ? finiteBirthTimeout(state.policy) : 0, seenReady } });
  return true;
}

/** Why the sidecars are still needed, if they are. */
function whySidecarsStay(state: State, { exitCode }: Outcome): string | undefined {
  const { releaseOn, otherKeystones, role } = state.policy;
  if (releaseOn === 'never') return '--release-on is never';
  const releases = (code: number | undefined): boolean => releaseOn === 'exit' || code === 0;
  const doesTheWork = role === undefined || role === 'keystone';
  if (doesTheWork && !releases(exitCode)) return '--release-on is success, and this attempt failed';
  if (doesTheWork && isListedForRetry(state.policy.platformRestart, exitCode)) return `code ${exitCode} is retried`;
  const unfinished = otherKeystones.filter((name) => {
    const peer = peerNamed(state, name);
    return !peer || (!peer.end && peer.exitCode === undefined) || peer.isRetried === true || !releases(peer.exitCode);
  });
  return unfinished.length > 0 ? `${unfinished.join(', ')} may still need it` : undefined;
}
