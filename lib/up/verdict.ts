import { killedBy, WRAPPER_FAILED } from '../log/errors.js';
import type { LogLevel } from '../log/logger.js';
import { DYING_MS } from '../machine/finishing.js';
import { signalName, SIGNALS } from '../values/signals.js';
import type { Plan } from './plan.js';
import { endOf, type GroupState, type ProcessEnd, workersOf } from './state.js';

type Line = [LogLevel, string];

interface Verdict {
  code: number;
  /** The closing lines. */
  lines: Line[];
  /** The process that the search for the root cause starts from, unless the group was stopped from outside. */
  failed: string | undefined;
}

/** Decides the exit code of a group that has ended. */
export function verdictOf(plan: Plan, state: GroupState): Verdict {
  const [code, line, failed] = outcomeOf(plan, state);
  const warnings = plan.sidecars.flatMap((name) => sidecarWarnings(endOf(name, state), state));
  return { code, failed, lines: [...warnings.map((warning): Line => ['warn', warning]), ...(line ? [line] : [])] };
}

function outcomeOf(plan: Plan, state: GroupState): [code: number, line?: Line, failed?: string | undefined] {
  const signal = state.signals?.first;
  const stopped = (by: number): [number, Line] => [killedBy(by), ['info', `stopped by ${signalName(by)}`]];
  // The processes got a TERM in place of this signal, and may have taken it for a clean end.
  if (signal && signal !== SIGNALS.SIGTERM) return stopped(signal);

  const takenPort = state.takenPorts.find(({ passes }) => passes);
  if (takenPort) {
    const cause = `the ready probe ${takenPort.probe} passes before ${takenPort.name} has started`;
    const fix =
      'stop the program that answers it, or change the port; to wait for that program, use birth-deps in a file';
    return [WRAPPER_FAILED, ['error', `${cause}: ${fix}`]];
  }
  const failure = failureOf(plan, state);
  if (failure) {
    const { name, code } = failure;
    if (signal) return [code, ['info', `stopped by ${signalName(signal)}; ${name} ended with code ${code}`]];
    const subject = plan.setup.includes(name) ? `the set-up step ${name}` : name;
    return [
      code,
      ['error', `${subject} failed with code ${code}`],
      state.abortReason ? undefined : (deadSidecar(failure, DYING_MS, plan, state) ?? name),
    ];
  }
  // A step may answer its TERM with 0, half done.
  if (signal && state.launched.length <= plan.setup.length) return stopped(signal);
  if (state.launched.length < plan.processes.length) return [WRAPPER_FAILED];
  for (const end of state.ends.filter(({ name, reason }) => plan.keystones.includes(name) && reason === 'Exited')) {
    const dead = deadSidecar(end, 0, plan, state);
    if (dead) return [WRAPPER_FAILED, ['error', `${end.name} exited 0, but ${dead} had already ended`], dead];
  }
  const reason = reasonToFail(state);
  if (reason) return [WRAPPER_FAILED, ['error', reason]];
  return state.outputLoss ? [killedBy(SIGNALS.SIGPIPE), ['info', 'the reader of the output left before its end']] : [0];
}

/**
 * A vital sidecar whose child exited by itself before this process's did, or within `slack` of it. The process's wrapper
 * may not have heard of that, since a sidecar first deals with its leftovers and hooks.
 */
function deadSidecar({ name, at }: ProcessEnd, slack: number, plan: Plan, state: GroupState): string | undefined {
  const vital = plan.processes.find((process) => process.name === name)?.settings['vital-deps'] ?? [];
  return vital
    .flatMap((dependency) => (dependency.kind === 'peer' && plan.sidecars.includes(dependency.name) ? dependency : []))
    .find(({ name: sidecar, condition }) => {
      const end = endOf(sidecar, state);
      if (end?.reason !== 'Exited' || end.at === undefined || at === undefined || end.at >= at + slack) return false;
      return condition === 'exited' || (condition === 'failed') === (end.code !== 0);
    })?.name;
}

/** A sidecar's failure does not change the code, and its own log line may be far up, so it is repeated at the end. */
function sidecarWarnings(end: ProcessEnd | undefined, state: GroupState): string[] {
  if (!end) return [];
  const { name, code, restarts, reason } = end;
  const wasCalledOff = reason === 'NeverStarted' && code === WRAPPER_FAILED;
  const hasFailed = code !== 0 && !wasCalledOff && !state.abortReason && !endedBySignal(end, state);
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
  const { ends, endedKeystone } = state;
  const counted = [...plan.setup, ...workersOf(plan)];
  // A process that had already failed, and was only running its hooks when the keystone ended, counts as failed.
  const wasStopped = ({ because, reason }: ProcessEnd): boolean =>
    because.includes(endedKeystone ?? '') && reason !== 'Exited';
  const failed = ends.filter((end) => end.code !== 0 && !plan.sidecars.includes(end.name) && !wasStopped(end));
  const failures = failed.filter(({ name }) => counted.includes(name));
  // A process that gives up because another failed may end first, while the other runs its hooks. It is not the cause.
  const follows = ({ because }: ProcessEnd): boolean => failures.some(({ name }) => because.includes(name));
  // A process with no role gives the code only if no keystone does.
  return failures.find((end) => !follows(end)) ?? failures[0] ?? failed.find((end) => !endedBySignal(end, state));
}

/** Why the work cannot be called a success, although all of it exited 0. */
function reasonToFail(state: GroupState): string | undefined {
  for (const { name, probe } of state.takenPorts) {
    const end = endOf(name, state);
    if (end?.reason === 'Exited' && end.code !== 0)
      return `${name} failed while another program listened at ${probe}, so the work may have used that one: stop it, and run again`;
  }
  return state.outputLoss === 'failed' ? 'some of the output could not be written' : undefined;
}
