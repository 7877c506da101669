import { signalName, SIGNALS } from '../config/signals.js';
import { killedBy, WRAPPER_FAILED } from '../log/exit-codes.js';
import type { LogLevel } from '../log/logger.js';
import type { Plan } from './plan.js';
import { endOf, type GroupState, type ProcessEnd, workersOf } from './state.js';

type Line = [LogLevel, string];

export interface Verdict {
  code: number;
  /** The closing lines. */
  lines: Line[];
}

/** How a group that is over exits. */
export function verdictOf(plan: Plan, state: GroupState): Verdict {
  const [code, line] = outcomeOf(plan, state);
  const remarks = plan.sidecars.flatMap((name) => remarksOn(endOf(name, state), state));
  return { code, lines: [...remarks.map((remark): Line => ['warn', remark]), ...(line ? [line] : [])] };
}

function outcomeOf(plan: Plan, state: GroupState): [code: number, line?: Line] {
  const signal = state.signals?.first;
  const stopped = (by: number): [number, Line] => [killedBy(by), ['info', `stopped by ${signalName(by)}`]];
  // The processes got a TERM in place of this signal, and may have taken it for a clean end.
  if (signal && signal !== SIGNALS.SIGTERM) return stopped(signal);

  const stranger = state.takenPorts.find(({ passes }) => passes);
  if (stranger) {
    const cause = `the ready probe ${stranger.probe} passes before ${stranger.name} has started`;
    const fix = 'stop the program that answers it, or change the port; to wait for that program, use birth-deps';
    return [WRAPPER_FAILED, ['error', `${cause}: ${fix}`]];
  }
  const failure = failureOf(plan, state);
  if (failure) {
    const { name, code } = failure;
    if (signal) return [code, ['info', `stopped by ${signalName(signal)}; ${name} ended with code ${code}`]];
    if (plan.setup.includes(name)) return [code, ['error', `the set-up step ${name} failed with code ${code}`]];
    return [code, ['info', `${name} failed with code ${code}`]];
  }
  // A step may answer its TERM with 0, half done.
  if (signal && state.launched.length <= plan.setup.length) return stopped(signal);
  if (state.launched.length < plan.processes.length) return [WRAPPER_FAILED];
  const doubt = doubtOf(state);
  if (doubt) return [WRAPPER_FAILED, ['error', doubt]];
  return state.outputLoss ? [killedBy(SIGNALS.SIGPIPE), ['info', 'the reader of the output left before its end']] : [0];
}

/** A sidecar's failure does not change the code, and the line that told of it may be far up the log. */
function remarksOn(end: ProcessEnd | undefined, state: GroupState): string[] {
  if (!end) return [];
  const { name, code, restarts, reason } = end;
  const wasCalledOff = reason === 'NeverStarted' && code === WRAPPER_FAILED;
  const hasFailed = code !== 0 && !wasCalledOff && !state.abortion && !endedBySignal(end, state);
  return [
    ...(restarts ? [`the sidecar ${name} was restarted ${restarts === 1 ? 'once' : `${restarts} times`}`] : []),
    ...(hasFailed ? [`the sidecar ${name} failed with code ${code}`] : []),
  ];
}

/** A process that `up` stopped on a signal may exit with any code. */
function endedBySignal({ reason }: ProcessEnd, { signals }: GroupState): boolean {
  return signals !== undefined && reason !== 'Exited';
}

function failureOf(plan: Plan, state: GroupState): ProcessEnd | undefined {
  const { ends, decider } = state;
  const counted = [...plan.setup, ...workersOf(plan)];
  // One that had failed by itself, and was still running its hooks when another ended, was not stopped by that end.
  const wasStopped = ({ because, reason }: ProcessEnd): boolean =>
    because.includes(decider ?? '') && reason !== 'Exited';
  const failed = ends.filter((end) => end.code !== 0 && !plan.sidecars.includes(end.name) && !wasStopped(end));
  const failures = failed.filter(({ name }) => counted.includes(name));
  // `report` gives up because `job` has failed, and has ended before the hooks of `job` have.
  const follows = ({ because }: ProcessEnd): boolean => failures.some(({ name }) => because.includes(name));
  // A process with no role gives the code only if no keystone does.
  return failures.find((end) => !follows(end)) ?? failures[0] ?? failed.find((end) => !endedBySignal(end, state));
}

/** Why the work cannot be called a success, although all of it exited 0. */
function doubtOf(state: GroupState): string | undefined {
  for (const { name, probe } of state.takenPorts) {
    const end = endOf(name, state);
    if (end?.reason === 'Exited' && end.code !== 0)
      return `${name} failed while another program listened at ${probe}, so the work may have used that one: stop it, and run again`;
  }
  return state.outputLoss === 'failed' ? 'some of the output could not be written' : undefined;
}
