import { isInspected, type Launch } from './launch.js';
import type { Evidence } from './platform.js';

/** Each gives one line for each thing that went wrong. The children's journal is the truth, and a wrapper's word is not. */
export const DETECTORS = {
  hangs: ({ stuck }) => stuck.map(({ who }) => `${who} was still running`),
  'false successes': (evidence) => evidence.launches.flatMap((launch) => falseSuccesses(evidence, launch)),
  'leftover processes': (evidence) => evidence.launches.flatMap((launch) => leftovers(evidence, launch)),
  'helpers stopped too soon': (evidence) => evidence.launches.flatMap((launch) => earlyStops(evidence, launch)),
  'children harmed by the loss of a supervisor': (evidence) =>
    evidence.launches.flatMap((launch) => harmOfLoss(evidence, launch)),
} satisfies Record<string, (evidence: Evidence) => string[]>;

/** What a run put to the test, counted in launches. */
export const SITUATIONS = {
  wrappers: () => true,
  'children started': (evidence, launch) => did(evidence, launch, 'starts'),
  'restarted by the platform': (_, { who }) => !who.endsWith(' 1'),
  'sent TERM': (_, { signals }) => signals.includes('SIGTERM'),
  killed: (_, launch) => wasKilled(launch),
  'lost a supervisor': (evidence, launch) => did(evidence, launch, 'loses its supervisor'),
  'killed before their first tombstone': ({ tombstones }, launch) => wasKilled(launch) && !tombstones.has(launch),
  'killed between a Died with 0 and their exit': wasKilledAfterSuccess,
  'ended by --appear-timeout': ({ tombstones }, launch) => /did not appear/.test(tombstones.get(launch)?.Message ?? ''),
  'work stopped before it finished': (evidence, launch) => launch.container.isWork && did(evidence, launch, 'asked'),
  'had a filter that finished': (evidence, launch) => did(evidence, launch, 'flushes'),
  'inspected for leftovers': (evidence, launch) =>
    did(evidence, launch, 'starts') && did(evidence, launch, 'inspected'),
} satisfies Record<string, (evidence: Evidence, launch: Launch) => boolean>;

function falseSuccesses(evidence: Evidence, launch: Launch): string[] {
  const { who, code, container, signals } = launch;
  const tombstone = evidence.tombstones.get(launch);
  const hasFinished = did(evidence, launch, 'finishes 0');
  // After an outside TERM the code is the child's own to choose.
  const choseZero = signals.includes('SIGTERM') && did(evidence, launch, 'asked') && container.child.ON_TERM === '0';
  const isFilterCut = container.child.DESCENDANT === 'filter' && hasFinished && !did(evidence, launch, 'flushes');
  const before = evidence.journal.slice(0, Math.max(placeOf(evidence, launch, 'starts'), 0));
  const needsJob = container.options.BIRTH_DEPS?.includes('job:succeeded') && did(evidence, launch, 'starts');
  return [
    container.isWork && code === 0 && !hasFinished && !choseZero && `${who} exited 0 with its work unfinished`,
    container.isWork && code === 0 && isFilterCut && `${who} exited 0 with its filter unfinished`,
    tombstone?.Reason === 'Exited' &&
      tombstone.ChildExitCode === 0 &&
      !hasFinished &&
      `${who} claims to have succeeded`,
    needsJob && !before.some((line) => /^job \d+ finishes 0$/.test(line)) && `${who} started before job had succeeded`,
  ].filter((finding) => typeof finding === 'string');
}

function leftovers(evidence: Evidence, launch: Launch): string[] {
  const { who, container } = launch;
  const found = evidence.journal.filter((line) => line.startsWith(`${who} leaves `));
  if (wasKilled(launch) || !did(evidence, launch, 'starts')) return found;
  // The inspection is a hook, and so may be cut off with the supervisor.
  const wasCutOff =
    did(evidence, launch, 'loses its supervisor') && evidence.log.includes('--post-stop failed: it was cut off');
  // A second TERM skips the hooks.
  const isExcused = wasCutOff || launch.signals.filter((signal) => signal === 'SIGTERM').length > 1;
  if (isInspected(container))
    return did(evidence, launch, 'inspected') || isExcused ? found : [`${who} was never inspected`];
  return did(evidence, launch, 'exits') ? [] : [`${who} left its child to die with the namespace`];
}

/** A helper that is stopped too soon has its own detector. */
function harmOfLoss(evidence: Evidence, launch: Launch): string[] {
  if (!did(evidence, launch, 'loses its supervisor') || wasKilled(launch)) return [];
  const { who, container, signals, code } = launch;
  const starts = evidence.journal.filter((line) => line === `${who} starts`).length;
  const hasReason = signals.length > 0 || Boolean(container.options.VITAL_DEPS);
  return [
    starts > 1 && container.options.RESTART !== 'on-failure' && `${who} was started ${starts} times`,
    container.isWork && !hasReason && starts > 0 && !did(evidence, launch, 'exits') && `${who} was killed`,
    container.isWork && !hasReason && did(evidence, launch, 'asked') && `${who} was stopped`,
    evidence.tombstones.get(launch)?.ExitCode !== code && `${who} exited ${code}, and its tombstone does not say so`,
  ].filter((finding) => typeof finding === 'string');
}

/** Work that started only after the helper's TERM may not have appeared in time to be waited for. */
function earlyStops(evidence: Evidence, helper: Launch): string[] {
  const asked = placeOf(evidence, helper, 'asked');
  if (!helper.container.outlivesWork || asked < 0) return [];
  const term = placeOf(evidence, helper, 'SIGTERM');
  return evidence.launches
    .filter((launch) => launch.container.isWork && placeOf(evidence, launch, 'exits') > asked)
    .filter((launch) => term < 0 || placeOf(evidence, launch, 'starts') < term)
    .filter((launch) => !(placeOf(evidence, launch, 'starts') > asked && retriesASuccess(evidence, launch)))
    .map(({ who }) => `${helper.who} was stopped while ${who} ran`);
}

/** The platform retries a wrapper that is killed between its Died and its exit, and no peer can know that it will. */
function retriesASuccess(evidence: Evidence, retry: Launch): boolean {
  const earlier = evidence.launches.slice(0, evidence.launches.indexOf(retry));
  return earlier.some((launch) => launch.container === retry.container && wasKilledAfterSuccess(evidence, launch));
}

function wasKilledAfterSuccess({ tombstones }: Evidence, launch: Launch): boolean {
  const { Died, ExitCode } = tombstones.get(launch) ?? {};
  return wasKilled(launch) && launch.code !== 0 && Died !== undefined && ExitCode === 0;
}

function wasKilled({ signals }: Launch): boolean {
  return signals.includes('SIGKILL');
}

function did(evidence: Evidence, launch: Launch, event: string): boolean {
  return placeOf(evidence, launch, event) >= 0;
}

function placeOf({ journal }: Evidence, { who }: Launch, event: string): number {
  return journal.indexOf(`${who} ${event}`);
}
