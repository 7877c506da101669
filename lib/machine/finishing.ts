import { isListedForRetry } from '../config/platform-restart.js';
import type { Policy } from '../config/policy.js';
import { signalName, SIGNALS } from '../config/signals.js';
import { isAlive } from '../graveyard/format/peer.js';
import { killedBy, TIMED_OUT } from '../log/exit-codes.js';
import { holds, peerNamed } from './conditions.js';
import type { Event } from './events.js';
import { isOwnFailure } from './outcome.js';
import { asksToStop, countStopSignal, patienceOf } from './patience.js';
import {
  type Cause,
  causesOf,
  type Finishing,
  type FinishingStep,
  type Life,
  type Outcome,
  type SignalEvent,
  type State,
} from './state.js';
import type { Transition } from './transition.js';

/** Settles the outcome. `logged` may say more than the tombstone does. */
export function finish(t: Transition, outcome: Outcome, causes: readonly Cause[] = [], logged = outcome.message): void {
  const explanation = isOwnFailure(outcome) ? (logged ?? outcome.reason) : undefined;
  // While the peers are still as they were when we failed.
  const steps = [...(explanation === undefined ? [] : (['explain'] as const)), ...stepsFor(t.state.policy)];
  t.enter({ phase: 'finishing', outcome, causes, explanation, steps, hasBegunStep: false, until: undefined });
  if (steps.length > 0) t.emit({ type: 'let-go' });
  if (explanation !== undefined) t.log('error', explanation);
  else if (logged !== undefined) t.log('info', `exiting with ${outcome.exitCode}: ${logged}`);
}

export function noteTaskDone(_t: Transition, life: Finishing, { task }: Event & { type: 'task-done' }): void {
  if (task === life.steps[0]) endStep(life);
}

/** The first TERM lets the hooks finish, since they are part of stopping. */
export function signalWhileFinishing(t: Transition, life: Finishing, { signal }: SignalEvent): void {
  if (!asksToStop(t.state, signal)) return;
  const isImpatient = countStopSignal(t, signal);
  if (life.steps[0] === 'await-sidecars') return;
  if (!isImpatient)
    return t.log('info', `got ${signalName(signal)}: letting the hooks finish; another cuts them short`);
  t.log('warn', `got ${signalName(signal)} again: cutting the hooks short`);
  t.emit({ type: 'cancel-actions', which: 'all' });
  life.steps = [];
}

export function advanceFinishing(t: Transition, life: Finishing): void {
  for (let step = life.steps[0]; step; step = life.steps[0]) {
    if (!advanceStep(t, life, step)) return;
    endStep(life);
  }
  if (stepsFor(t.state.policy).length > 0) t.emit({ type: 'kill-strays', sparesLeftovers: t.state.hasKeptLeftovers });
  end(t, life.outcome, life.causes);
}

/** No hook runs, and no result that was settled stands. */
export function endAtOnce(t: Transition, life: Life, { why }: Event & { type: 'killed' }): void {
  t.emit({ type: 'cancel-actions', which: 'all' });
  t.emit({ type: 'kill-strays' });
  t.log('error', why);
  end(t, { reason: 'Interrupted', exitCode: killedBy(SIGNALS.SIGKILL), message: why }, causesOf(life));
}

function end(t: Transition, outcome: Outcome, causes: readonly Cause[]): void {
  t.enter({ phase: 'ended', outcome, causes });
  t.stamp('died');
  t.emit({ type: 'exit', code: outcome.exitCode });
}

function stepsFor({ actions, presets, linger }: Policy): FinishingStep[] {
  const { hasPreStop, hasPeerHooks, hasNotifiers, hasPostStop } = actions;
  const wanted: [FinishingStep, boolean][] = [
    // Jobs a and b end together, and a's end stops us. One more look, and `--on-peer-exit` runs for b too.
    ['look-at-peers', hasPeerHooks],
    ['drain', hasPreStop || hasPeerHooks || hasNotifiers],
    ['post-stop', hasPostStop],
    // After our outcome is published: of two keystones that finish together, at least one then sees the other's.
    ['look-at-keystones', presets.length > 0 || linger !== undefined],
    ['quit', presets.length > 0],
    ['await-sidecars', linger !== undefined],
  ];
  return wanted.filter(([, isWanted]) => isWanted).map(([step]) => step);
}

/** True once the step is over. */
function advanceStep(t: Transition, life: Finishing, step: FinishingStep): boolean {
  const { state } = t;
  if (step === 'await-sidecars') return awaitSidecars(t, life);
  if (step === 'look-at-peers' || step === 'look-at-keystones') {
    // A resync that was asked for earlier may have read too early, so it is waited out.
    if (state.isResyncing) return false;
    if (life.hasBegunStep) return true;
    t.requestResync();
  } else if (life.hasBegunStep) {
    if (!t.isDue(life.until)) return false;
    t.log('warn', 'hooks are still running after --action-timeout: ending them');
    t.emit({ type: 'cancel-actions', which: 'all' });
    return true;
  } else if (step === 'explain') {
    t.emit({ type: 'run', task: { name: step, message: life.explanation ?? '' } });
  } else if (step === 'drain') {
    life.until = t.after(state.policy.actions.timeout);
    t.emit({ type: 'run', task: { name: step } });
  } else if (step === 'post-stop') {
    t.emit({ type: 'run', task: { name: step, reason: life.outcome.reason, exitCode: life.outcome.exitCode } });
  } else if (!requestQuit(t, life.outcome)) return true;
  life.hasBegunStep = true;
  return false;
}

/** `compose run tests`, twice in a row, would otherwise find the database still stopping, and so not start it again. */
function awaitSidecars(t: Transition, life: Finishing): boolean {
  const { state } = t;
  const { linger } = state.policy;
  if (!linger || state.stopSignals.count > 0 || objectionToRelease(state, life.outcome)) return true;
  if (!life.hasBegunStep) {
    life.hasBegunStep = true;
    life.until = t.after(linger.timeout);
    releaseHelpers(t);
  }
  return t.isDue(life.until) || !linger.sidecars.some((name) => isAlive(peerNamed(state, name)));
}

/** It is Died that releases them, so it comes before any wait for their ends. */
function releaseHelpers(t: Transition): void {
  t.emit({ type: 'kill-strays', sparesLeftovers: t.state.hasKeptLeftovers });
  t.stamp('died');
}

function endStep(life: Finishing): void {
  life.steps = life.steps.slice(1);
  life.hasBegunStep = false;
  life.until = undefined;
}

/** False if the presets' sidecars are to stay. */
function requestQuit(t: Transition, outcome: Outcome): boolean {
  const { state } = t;
  const sidecars = state.policy.presets;
  const objection = objectionToRelease(state, outcome);
  if (objection) {
    t.log('info', `leaving ${sidecars.map(({ name }) => name).join(', ')} running: ${objection}`);
    return false;
  }
  // No sidecar is waited for after a whole birth timeout spent on it, or after a TERM, which it has had too. Nor by a
  // wrapper that was released: a keystone has probably sent the quit already.
  const hasWaited = outcome.exitCode === TIMED_OUT && state.starts === 0;
  const isPatient = !hasWaited && state.stopSignals.count === 0 && (state.policy.role ?? 'keystone') === 'keystone';
  const seenReady = sidecars.filter(({ ready }) => ready && holds(state, ready, 'birth')).map(({ name }) => name);
  releaseHelpers(t);
  t.emit({ type: 'run', task: { name: 'quit', patience: isPatient ? patienceOf(state.policy) : 0, seenReady } });
  return true;
}

/** Why the sidecars are still needed, if they are. */
function objectionToRelease(state: State, { exitCode }: Outcome): string | undefined {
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
