// Prints the last lines of a job: why it failed, if it did, and the table of `status`.
import { join } from 'node:path';
import { isatty } from 'node:tty';
import { peerNames } from '../config/dependencies.js';
import { Layout } from '../graveyard/format/layout.js';
import type { Tombstone } from '../graveyard/format/tombstone.js';
import { readTombstone } from '../graveyard/read/read-tombstone.js';
import { GRAVEYARD_MOUNT } from '../inject/compose/delivery.js';
import { docker } from '../inject/compose/docker.js';
import { gateOf } from '../inject/compose/order.js';
import { isAddedService, RUN_ID } from '../inject/compose/plan.js';
import { createLog, writeStderr } from '../log/logger.js';
import { painterFor } from '../log/text.js';
import { tableOf, type TableRow } from '../status/render.js';
import type { CallResources } from './call.js';
import type { Container } from './containers.js';
import type { Job } from './job.js';

const LONGEST_QUOTE = 300;

interface JobOutcome {
  job: Job;
  /** The call's containers after we have stopped them. */
  containers: readonly Container[];
  /** The project's containers when the work ended, before we stopped any. */
  atEnd: readonly Container[];
  code: number;
  isInterrupted: boolean;
}

type Tombstones = ReadonlyMap<string, Tombstone | undefined>;

export async function reportJob(outcome: JobOutcome, resources: CallResources): Promise<void> {
  const oneOff = outcome.containers.find(({ isOneOff }) => isOneOff);
  const containers = outcome.containers.filter(({ isOneOff, service }) => isOneOff || service !== oneOff?.service);
  const tombstones = await readTombstones(
    containers.filter((container) => hasStarted(container, outcome)),
    resources,
  );
  if (outcome.code !== 0) createLog()('error', explain({ ...outcome, containers }, tombstones));

  const project = `${outcome.job.call.request.project.resolved.name}-`;
  const rows = containers
    .filter(({ service }) => !isAddedService(service))
    .map((container) => {
      const isAlone = containers.every((other) => other === container || other.service !== container.service);
      return {
        ...rowOf(container, tombstones.get(container.id), outcome),
        name: isAlone ? container.service : container.name.replace(project, ''),
      };
    });
  rows.sort((a, b) => (Date.parse(a.born ?? '') || Infinity) - (Date.parse(b.born ?? '') || Infinity) || 0);
  const lines = tableOf(rows, Date.now(), { paint: painterFor(isatty(2), resources.host.env) });
  writeStderr(lines.map((line) => `${line}\n`).join(''));
}

/** Returns the tombstones of the wrapped containers, by container id. `docker cp` also works on a stopped container. */
async function readTombstones(
  containers: readonly Container[],
  { host, directory }: CallResources,
): Promise<Tombstones> {
  const wrapped = containers.filter(({ isWrapped }) => isWrapped);
  if (!wrapped[0]) return new Map();
  const copy = new Layout(join(directory, 'graveyard'), undefined);
  await docker(
    ['cp', `${wrapped[0].id}:${new Layout(GRAVEYARD_MOUNT.path, RUN_ID).directory}`, copy.directory],
    host.env,
  );
  const found = await Promise.all(
    copy.names().map(async (name) => (await readTombstone(copy.tombstone(name))).tombstone),
  );
  const tombstoneOf = ({ service, hostname, startedAt = '' }: Container): Tombstone | undefined =>
    found.find(
      (tombstone) =>
        tombstone?.CopyOf === service &&
        tombstone.Host === hostname &&
        Date.parse(tombstone.Appeared ?? '') >= Date.parse(startedAt) - 1000,
    );
  return new Map(wrapped.map((container) => [container.id, tombstoneOf(container)]));
}

function hasStarted(container: Container, { job }: JobOutcome): boolean {
  return container.isRunning || job.hasRun(container);
}

/** Whether the container was still running when the work ended. */
function outlivedWork(container: Container, { atEnd }: JobOutcome): boolean {
  return atEnd.some(({ id, isRunning }) => id === container.id && isRunning);
}

function rowOf(container: Container, tombstone: Tombstone | undefined, outcome: JobOutcome): Omit<TableRow, 'name'> {
  const { isRunning, exitCode, startedAt = null, finishedAt } = container;
  const row = {
    exitCode: null,
    reason: null,
    born: null,
    ready: tombstone?.Ready ?? null,
    died: null,
    unhealthy: null,
  };
  if (!hasStarted(container, outcome)) return { ...row, state: 'waiting', reason: 'NeverStarted' };
  const born = tombstone ? (tombstone.Born ?? null) : startedAt;
  if (isRunning) return { ...row, state: row.ready ? 'ready' : 'started', born };
  const stopped = outcome.isInterrupted ? 'Terminated' : 'Released';
  const reason = outlivedWork(container, outcome)
    ? stopped
    : (tombstone?.Reason ?? (container.ranOutOfMemory ? 'OOMKilled' : 'Exited'));
  return { ...row, state: 'exited', exitCode, reason, born, died: finishedAt };
}

/**
 * Describes the root cause, which is the first failure among the work's dependencies, and then the work's own result.
 */
function explain(outcome: JobOutcome, tombstones: Tombstones): string {
  const { containers, atEnd, code } = outcome;
  const { call, expected: work } = outcome.job;
  if (outcome.isInterrupted) return `the job was interrupted, and exits with ${code}`;
  const faultOf = (container: Container): string | undefined => {
    const { id, service, exitCode, error, ranOutOfMemory } = container;
    const { healthError } = atEnd.find((other) => other.id === id) ?? {};
    const { Message, LastErrors = [] } = tombstones.get(id) ?? {};
    const detail = (text: string | undefined): string => (text ? `: ${text.slice(0, LONGEST_QUOTE)}` : '');
    if (!hasStarted(container, outcome)) return error ? `${service} could not be started${detail(error)}` : undefined;
    if (!outlivedWork(container, outcome))
      return exitCode === 0
        ? undefined
        : `${service} exited with ${exitCode}${detail(ranOutOfMemory ? 'it ran out of memory' : Message)}`;
    const gate = containers.find((other) => other.service === gateOf(service));
    if (gate && hasStarted(gate, outcome) && gate.exitCode !== 0)
      return `${service} never became ready${detail(LastErrors.join(', '))}`;
    return healthError === undefined ? undefined : `${service} is unhealthy${detail(healthError)}`;
  };
  const vital = call.plan.group.units
    .filter(({ name }) => work.includes(name))
    .flatMap(({ given }) => peerNames(given.settings['vital-deps']));
  const needed = call.plan.order.neededBy(...work, ...vital);
  const endOf = (container: Container): number =>
    outlivedWork(container, outcome) ? 0 : Date.parse(container.finishedAt);
  // The work's dependencies rank first, then other services. Added services rank last, as a gate fails only because of
  // its sidecar.
  const rank = (container: Container): number =>
    isAddedService(container.service) ? 2 : needed.has(container.service) ? 0 : 1;
  const faulty = containers.filter(faultOf).sort((a, b) => rank(a) - rank(b) || endOf(a) - endOf(b));
  const [rootCause] = faulty;
  const failed = faulty.find(({ service }) => work.includes(service));
  const unstarted = work.filter(
    (name) => !containers.some((container) => container.service === name && hasStarted(container, outcome)),
  );
  const result = failed
    ? faultOf(failed)
    : unstarted.length > 0
      ? `${unstarted.join(', ')} never started`
      : `docker compose exited with ${code}`;
  return rootCause && rootCause !== failed ? `${faultOf(rootCause)}; then ${result}` : `${result}`;
}
