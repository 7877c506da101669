import type { Policy } from '../config/policy.js';
import { killedBy, NOT_FOUND, TIMED_OUT, WRAPPER_FAILED } from '../log/exit-codes.js';
import { restsOnOldEnd } from './conditions.js';
import type { Cause, Ending, Outcome, State } from './state.js';

/** For a wrapper whose child has never run. */
export function outcomeWithoutChild(state: State, cause: Cause): Outcome {
  const { role, isHelper } = state.policy;
  const message = `the child was not started: ${cause.why}`;
  if (cause.kind === 'absent') return { reason: 'NeverStarted', exitCode: TIMED_OUT, message };
  if (role === 'keystone')
    return { reason: 'Interrupted', exitCode: WRAPPER_FAILED, message, isPlanned: cause.isPlanned };
  if (!isRelease(cause)) return { reason: 'NeverStarted', exitCode: WRAPPER_FAILED, message };
  if (isHelper || !restsOnOldEnd(state, cause)) return { reason: 'Released', exitCode: 0, message };
  const fix = 'list it in --keystones if it is work, or in --sidecars if it is a helper';
  return { reason: 'NeverStarted', exitCode: WRAPPER_FAILED, message: `${message} before this wrapper came: ${fix}` };
}

/**
 * What counts is why the child ended. A proxy that exits 143 because we stopped it after the job is forgiven, and its
 * wrapper exits 0. A proxy that exits 143 by itself has failed.
 */
export function outcomeOfChild(policy: Policy, ending: Ending, childExitCode: number): Outcome {
  const { stopDelivered, termCameFirst, interrupted } = ending;
  // A restart that a TERM has called off decides nothing, unless it has cut a keystone's work short.
  const deciding =
    ending.causes.find(({ kind }) => kind !== 'restart') ?? (policy.role === 'keystone' ? ending.causes[0] : undefined);
  const cause = stopDelivered && !termCameFirst ? deciding : undefined;
  if (!cause) {
    const reason = stopDelivered || interrupted ? 'Terminated' : 'Exited';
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
  if (isRelease(cause) && policy.role !== 'keystone') {
    const exitCode = policy.forgive === 'never' ? childExitCode : 0;
    return { reason: 'Released', exitCode, childExitCode, message: `released, as ${cause.why}` };
  }
  const ownCode = cause.kind === 'absent' ? TIMED_OUT : cause.kind === 'failure' ? WRAPPER_FAILED : 0;
  return {
    reason: 'Interrupted',
    exitCode: ownCode || childExitCode || WRAPPER_FAILED,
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
