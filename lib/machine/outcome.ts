// Why a wrapper ends: the causes that stop its child, and the outcome that it then reports.
import { leavesOf } from '../config/dependencies.js';
import type { Policy } from '../config/policy.js';
import { killedBy, NOT_FOUND, TIMED_OUT, WRAPPER_FAILED } from '../log/errors.js';
import { formatDuration } from '../log/text.js';
import { absentPeers, causeOf, restsOnOldEnd } from './conditions.js';
import { type Cause, type Ending, isFinal, type Outcome, type State } from './state.js';
import type { Transition } from './transition.js';

export function deathCause(state: State): Cause | undefined {
  return causeOf(state, state.policy.death, 'death');
}

export function vitalCause(state: State): Cause | undefined {
  return causeOf(state, { kind: 'any', of: state.policy.vital }, 'vital');
}

export function overdueCause(t: Transition): Cause | undefined {
  const { runTimeout } = t.state.policy;
  // rule: the run timeout stops the child
  if (!t.isDue(t.state.runBy) || runTimeout === 'never') return undefined;
  return { kind: 'overdue', why: `the run timeout of ${formatDuration(runTimeout)} is over` };
}

/** A vital dependency has ended, or a death dependency has not appeared in time. */
export function failureCause(t: Transition): Cause | undefined {
  const { state } = t;
  const { death, appearTimeout } = state.policy;
  const ended = vitalCause(state);
  const absent = t.isDue(state.appearBy) ? absentPeers(state, death) : [];
  if (ended || absent.length === 0 || appearTimeout === 'never') return ended;
  const why = `${absent.join(', ')} did not appear within ${formatDuration(appearTimeout)}: check the name and the graveyard`;
  return { kind: 'absent', why };
}

/** The cause to stop a child that has started. If stale news could change the answer, this asks for a resync first. */
export function certainCause(t: Transition): Cause | undefined {
  const death = deathCause(t.state);
  // rule: a release waits for fresh news
  const restsOnAbsence = leavesOf(t.state.policy.death).some(({ kind }) => kind === 'gone');
  if (death && !restsOnAbsence) return death;
  // Suppose that the job ends, and the database exits because of that. A wrapper that heard of the database first would
  // fail where it should be released.
  const cause = death ?? failureCause(t);
  if (!cause || t.isResynced) return cause;
  t.requestResync();
  return undefined;
}

/** The outcome of a wrapper that a cause ends before its child has ever run. */
export function outcomeWithoutChild(state: State, cause: Cause): Outcome {
  const { role, isHelper } = state.policy;
  const message = `the child was not started: ${cause.why}`;
  if (cause.kind === 'absent') return { reason: 'NeverStarted', exitCode: TIMED_OUT, message };
  // rule: a keystone kept from starting fails
  if (role === 'keystone')
    return { reason: 'Interrupted', exitCode: WRAPPER_FAILED, message, isPlanned: cause.isPlanned };
  if (!isRelease(cause)) return { reason: 'NeverStarted', exitCode: WRAPPER_FAILED, message };
  // rule: a latecomer with no role fails
  if (isHelper || !restsOnOldEnd(state, cause)) return { reason: 'Released', exitCode: 0, message };
  const fix = 'list it in --keystones if it is work, or in --sidecars if it is a helper';
  return { reason: 'NeverStarted', exitCode: WRAPPER_FAILED, message: `${message} before this wrapper came: ${fix}` };
}

/**
 * The outcome depends on why the child ended. If a proxy exits 143 because its wrapper stopped it after the job, the
 * wrapper exits 0. A proxy that exits 143 by itself has failed.
 */
export function outcomeOfChild(policy: Policy, ending: Ending, childExitCode: number): Outcome {
  const { stopDelivered, termCameFirst, interrupted } = ending;
  // A restart request that a TERM has cancelled decides nothing, unless it has cut a keystone's work short.
  const first =
    ending.causes.find(({ kind }) => kind !== 'restart') ?? (policy.role === 'keystone' ? ending.causes[0] : undefined);
  // An unhealthy child might have been restarted, so it is the run timeout that has ended the run.
  const deciding = (first && !isFinal(first) && ending.causes.find(({ kind }) => kind === 'overdue')) || first;
  // rule: a stop counts from its delivery
  const delivered = stopDelivered ? deciding : undefined;
  const cause = termCameFirst ? undefined : delivered;
  if (!cause) {
    const wasSignalled =
      interrupted ||
      // rule: a TERM makes it Terminated
      stopDelivered;
    const reason = wasSignalled ? 'Terminated' : 'Exited';
    // A JVM exits 143 when it has shut down in good order after a TERM.
    const obeyedTerm = stopDelivered && policy.stopSignal !== 'none' && childExitCode === killedBy(policy.stopSignal);
    const isForgiven =
      childExitCode !== 0 && (policy.forgive === 'always' || (policy.forgive === 'terminated' && obeyedTerm));
    const message = isForgiven ? `the child's code ${childExitCode} is forgiven` : undefined;
    return { reason, exitCode: isForgiven ? 0 : childExitCode, childExitCode, message };
  }
  if (cause.kind === 'cut-off') {
    return {
      reason: 'Interrupted',
      exitCode: WRAPPER_FAILED,
      childExitCode,
      message: `the child succeeded, but ${cause.why}`,
    };
  }
  // rule: a keystone is not released
  const mayBeReleased = policy.role !== 'keystone';
  if (isRelease(cause) && mayBeReleased) {
    const exitCode = policy.forgive === 'never' ? childExitCode : 0;
    return { reason: 'Released', exitCode, childExitCode, message: `no longer needed, as ${cause.why}` };
  }
  // rule: a timeout exits 124
  const isTimeout = ['absent', 'unready', 'overdue'].includes(cause.kind);
  const ownCode = isTimeout ? TIMED_OUT : cause.kind === 'failure' ? WRAPPER_FAILED : 0;
  // rule: an interrupted 0 becomes 125
  const failedCode = childExitCode === 0 ? WRAPPER_FAILED : childExitCode;
  return {
    reason: 'Interrupted',
    exitCode: ownCode || failedCode,
    childExitCode,
    message: `the child was interrupted: ${cause.why}`,
    isPlanned: cause.isPlanned,
  };
}

/** Whether the wrapper failed or gave up, as opposed to passing on how its child ended. */
export function isOwnFailure({ reason, exitCode, isPlanned }: Outcome): boolean {
  return (reason === 'Interrupted' && !isPlanned) || (reason === 'NeverStarted' && exitCode <= NOT_FOUND);
}

function isRelease({ kind }: Cause): boolean {
  return kind === 'death' || kind === 'request';
}
