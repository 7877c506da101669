import { signalName, SIGNALS } from '../config/signals.js';
import { killedBy, WRAPPER_FAILED } from '../log/exit-codes.js';
import type { LogLevel } from '../log/logger.js';
import type { Plan } from './plan.js';
import { endOf, type GroupState, type ProcessEnd, workersOf } from './state.js';

export interface Verdict {
  code: number;
  /** What to say of it, if anything. */
  log?: [LogLevel, string];
}

/** How a group that is over exits. */
export function verdictOf(plan: Plan, state: GroupState): Verdict {
  const signal = state.signals?.first;
  const stopped = (by: number): Verdict => ({ code: killedBy(by), log: ['info', `stopped by ${signalName(by)}`] });
  // The processes got a TERM in place of this signal, and may have taken it for a clean end.
  if (signal && signal !== SIGNALS.SIGTERM) return stopped(signal);

  const failure = failureOf(plan, state);
  if (failure) {
    const { name, code } = failure;
    if (signal) return { code, log: ['info', `stopped by ${signalName(signal)}; ${name} ended with code ${code}`] };
    if (plan.setup.includes(name)) return { code, log: ['error', `the set-up step ${name} failed with code ${code}`] };
    return { code, log: ['info', `${name} failed with code ${code}`] };
  }
  // A step may answer its TERM with 0, half done.
  if (signal && state.launched.length <= plan.setup.length) return stopped(signal);
  if (state.launched.length < plan.processes.length) return { code: WRAPPER_FAILED };
  const doubt = doubtOf(state);
  return doubt ? { code: WRAPPER_FAILED, log: ['error', doubt] } : { code: 0 };
}

function failureOf(plan: Plan, { ends, decider }: GroupState): ProcessEnd | undefined {
  const counted = [...plan.setup, ...workersOf(plan)];
  // One that had failed by itself, and was still running its hooks when another ended, was not stopped by that end.
  const wasStopped = ({ because, reason }: ProcessEnd): boolean =>
    because.includes(decider ?? '') && reason !== 'Exited';
  const failures = ends.filter((end) => end.code !== 0 && counted.includes(end.name) && !wasStopped(end));
  // `report` gives up because `job` has failed, and has ended before the hooks of `job` have.
  const follows = ({ because }: ProcessEnd): boolean => failures.some(({ name }) => because.includes(name));
  return failures.find((failure) => !follows(failure)) ?? failures[0];
}

/** Why the work cannot be called a success, although all of it exited 0. */
function doubtOf(state: GroupState): string | undefined {
  for (const [name, address] of state.takenPorts) {
    const end = endOf(name, state);
    if (end?.reason === 'Exited' && end.code !== 0)
      return `${name} failed while another program had ${address}, so the work may have used that one: stop it, and run again`;
  }
  return state.isOutputLost ? 'some of the output could not be written' : undefined;
}
