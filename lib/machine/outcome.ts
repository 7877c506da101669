import { TIMED_OUT, WRAPPER_FAILED } from '../log/exit-codes.js';
import type { Cause, Outcome, State } from './state.js';
import type { Turn } from './turn.js';

export function finish(turn: Turn, outcome: Outcome, logged = outcome.message): void {
  const { state } = turn;
  state.phase = 'ended';
  state.outcome = outcome;
  state.timers = {};
  const { reason, exitCode } = outcome;
  const isOurFailure = reason === 'Interrupted' || (reason === 'NeverStarted' && exitCode < 128);
  if (isOurFailure) turn.log('error', logged ?? reason);
  else if (logged !== undefined) turn.log('info', `exiting with ${exitCode}: ${logged}`);
}

/** Ends a wrapper whose child has never run. */
export function finishUnstarted(turn: Turn, cause: Cause): void {
  turn.state.cause = cause;
  const message = `the child was not started: ${cause.why}`;
  if (cause.kind === 'absent') return finish(turn, { reason: 'NeverStarted', exitCode: TIMED_OUT, message });
  if (turn.state.policy.role === 'keystone') {
    return finish(turn, { reason: 'Interrupted', exitCode: WRAPPER_FAILED, message });
  }
  if (isRelease(cause)) return finish(turn, { reason: 'Released', exitCode: 0, message });
  finish(turn, { reason: 'NeverStarted', exitCode: WRAPPER_FAILED, message });
}

/** A code is forgiven for why the child ended, never for what the code is. */
export function outcomeOfChild(state: State): Outcome {
  const { policy, acted, childExitCode = WRAPPER_FAILED } = state;
  const cause = acted && !state.termCameFirst ? state.cause : undefined;
  if (!cause) {
    const reason = acted || state.interrupted ? 'Terminated' : 'Exited';
    const isForgiven = policy.forgive === 'always' && childExitCode !== 0;
    const message = isForgiven ? `the child's code ${childExitCode} is forgiven` : undefined;
    return { reason, exitCode: isForgiven ? 0 : childExitCode, childExitCode, message };
  }
  if (isRelease(cause) && policy.role !== 'keystone') {
    const exitCode = policy.forgive === 'never' ? childExitCode : 0;
    return { reason: 'Released', exitCode, childExitCode, message: `released, as ${cause.why}` };
  }
  const ownCode = { absent: TIMED_OUT, failure: WRAPPER_FAILED, death: 0, request: 0, vital: 0 }[cause.kind];
  return {
    reason: 'Interrupted',
    exitCode: ownCode || childExitCode || WRAPPER_FAILED,
    childExitCode,
    message: `the child was interrupted: ${cause.why}`,
  };
}

function isRelease({ kind }: Cause): boolean {
  return kind === 'death' || kind === 'request';
}
