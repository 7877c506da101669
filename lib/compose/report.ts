// The last lines of a job: why it failed, if it did, and the table of `status`.
import { join } from 'node:path';
import { isatty } from 'node:tty';
import { peerNames } from '../config/dependencies.js';
import { Layout } from '../graveyard/format/layout.js';
import type { Tombstone } from '../graveyard/format/tombstone.js';
import { readTombstone } from '../graveyard/read/read-tombstone.js';
import { GRAVEYARD } from '../inject/compose/delivery.js';
import { docker } from '../inject/compose/docker.js';
import { gateOf } from '../inject/compose/order.js';
import { isOwnService, RUN_ID } from '../inject/compose/plan.js';
import { painterFor } from '../log/colour.js';
import { createLog } from '../log/logger.js';
import { writeStderr } from '../log/stderr.js';
import { type TableRow, tableOf } from '../status/render.js';
import type { Call, Tools } from './call.js';
import type { Container } from './containers.js';

const LONGEST_QUOTE = 300;

export interface Ending {
  call: Call;
  /** The services whose result counts. */
  work: readonly string[];
  /** Those of the call, now that it has stopped them. */
  containers: readonly Container[];
  /** The same just before the stop. */
  atEnd: readonly Container[];
  hasRun: (container: Container) => boolean;
  code: number;
  isInterrupted: boolean;
}

type Tombstones = ReadonlyMap<string, Tombstone | undefined>;

export async function reportJob(ending: Ending, tools: Tools): Promise<void> {
  const oneOff = ending.containers.find(({ isOneOff }) => isOneOff);
  const containers = ending.containers.filter((one) => one.isOneOff || one.service !== oneOff?.service);
  const tombstones = await readTombstones(containers.filter(ending.hasRun), tools);
  if (ending.code !== 0) createLog()('error', explain({ ...ending, containers }, tombstones));

  const project = `${ending.call.request.project.resolved.name}-`;
  const rows = containers
    .filter(({ service }) => !isOwnService(service))
    .map((container) => {
      const isAlone = containers.every((other) => other === container || other.service !== container.service);
      return {
        ...rowOf(container, tombstones.get(container.id), ending),
        name: isAlone ? container.service : container.name.replace(project, ''),
      };
    });
  rows.sort((a, b) => (Date.parse(a.born ?? '') || Infinity) - (Date.parse(b.born ?? '') || Infinity) || 0);
  const lines = tableOf(rows, Date.now(), { paint: painterFor(isatty(2), tools.host.env) });
  writeStderr(lines.map((line) => `${line}\n`).join(''));
}

/** Gives the tombstone of each container that has a wrapper. Docker copies a volume out of a container that has ended too. */
async function readTombstones(containers: readonly Container[], { host, directory }: Tools): Promise<Tombstones> {
  const wrapped = containers.filter(({ isWrapped }) => isWrapped);
  if (!wrapped[0]) return new Map();
  const copy = new Layout(join(directory, 'graveyard'), undefined);
  await docker(['cp', `${wrapped[0].id}:${new Layout(GRAVEYARD.path, RUN_ID).directory}`, copy.directory], host.env);
  const found = await Promise.all(
    copy.names().map(async (name) => (await readTombstone(copy.tombstone(name))).tombstone),
  );
  const tombstoneOf = ({ service, hostname, startedAt = '' }: Container): Tombstone | undefined =>
    found.find(
      (one) =>
        one?.CopyOf === service &&
        one.Host === hostname &&
        Date.parse(one.Appeared ?? '') >= Date.parse(startedAt) - 1000,
    );
  return new Map(wrapped.map((container) => [container.id, tombstoneOf(container)]));
}

/** Whether it was still running when the work ended. */
function isCutOff(container: Container, { atEnd }: Ending): boolean {
  return atEnd.some(({ id, isRunning }) => id === container.id && isRunning);
}

function rowOf(container: Container, tombstone: Tombstone | undefined, ending: Ending): Omit<TableRow, 'name'> {
  const { isRunning, exitCode, startedAt = null, finishedAt } = container;
  const row = {
    exitCode: null,
    reason: null,
    born: null,
    ready: tombstone?.Ready ?? null,
    died: null,
    unhealthy: null,
  };
  if (!ending.hasRun(container)) return { ...row, state: 'waiting', reason: 'NeverStarted' };
  const born = tombstone ? (tombstone.Born ?? null) : startedAt;
  if (isRunning) return { ...row, state: row.ready ? 'ready' : 'started', born };
  const stopped = ending.isInterrupted ? 'Terminated' : 'Released';
  const reason = isCutOff(container, ending)
    ? stopped
    : (tombstone?.Reason ?? (container.ranOutOfMemory ? 'OOMKilled' : 'Exited'));
  return { ...row, state: 'exited', exitCode, reason, born, died: finishedAt };
}

/** Names the work that failed, and before it the first failure among what that work needs. */
function explain(ending: Ending, tombstones: Tombstones): string {
  const { call, work, containers, atEnd, code } = ending;
  if (ending.isInterrupted) return `the job was interrupted, and exits with ${code}`;
  const faultOf = (container: Container): string | undefined => {
    const { id, service, exitCode, error, ranOutOfMemory } = container;
    const { healthError } = atEnd.find((one) => one.id === id) ?? {};
    const { Message, LastErrors = [] } = tombstones.get(id) ?? {};
    const said = (text: string | undefined): string => (text ? `: ${text.slice(0, LONGEST_QUOTE)}` : '');
    if (!ending.hasRun(container)) return error ? `${service} could not be started${said(error)}` : undefined;
    if (!isCutOff(container, ending))
      return exitCode === 0
        ? undefined
        : `${service} exited with ${exitCode}${said(ranOutOfMemory ? 'it ran out of memory' : Message)}`;
    const gate = containers.find((one) => one.service === gateOf(service));
    if (gate && ending.hasRun(gate) && gate.exitCode !== 0)
      return `${service} never became ready${said(LastErrors.join(', '))}`;
    return healthError === undefined ? undefined : `${service} is unhealthy${said(healthError)}`;
  };
  const vital = call.plan.group.units
    .filter(({ name }) => work.includes(name))
    .flatMap(({ given }) => peerNames(given.settings['vital-deps']));
  const needed = call.plan.order.neededBy(...work, ...vital);
  const endOf = (one: Container): number => (isCutOff(one, ending) ? 0 : Date.parse(one.finishedAt));
  // A gate fails only because of its sidecar. What the work does not need comes last.
  const rank = (one: Container): number => (isOwnService(one.service) ? 2 : needed.has(one.service) ? 0 : 1);
  const faulty = containers.filter(faultOf).sort((a, b) => rank(a) - rank(b) || endOf(a) - endOf(b));
  const [root] = faulty;
  const failed = faulty.find(({ service }) => work.includes(service));
  const unstarted = work.filter((name) => !containers.some((one) => one.service === name && ending.hasRun(one)));
  const result = failed
    ? faultOf(failed)
    : unstarted.length > 0
      ? `${unstarted.join(', ')} never started`
      : `docker compose exited with ${code}`;
  return root && root !== failed ? `${faultOf(root)}; then ${result}` : `${result}`;
}
