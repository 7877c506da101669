// Stops the containers that a job's call has started, and no others.
import { docker } from '../inject/compose/docker.js';
import { now, pause } from '../io/time.js';
import { Failure } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import type { CallResources } from './call.js';
import { type Container, copiesOf, POLL_MS } from './containers.js';
import type { Job } from './job.js';

/** How long `up` may take to print its last lines before we kill it. */
const LAST_LINES_MS = 2000;

/** Returns when the containers have stopped and compose has exited. `named` are the services that compose was given. */
export async function stopJob(job: Job, named: readonly string[], resources: CallResources): Promise<void> {
  const { foreground } = resources;
  await (foreground.interruptedCode ? awaitStopByCompose(job, named, resources) : awaitStopDelay(job, resources));
  const isAnyLeftRunning = await stopContainers(job, resources);
  // Compose may still start a container after our stop, and it does not exit while it is attached to a running one.
  for (let hasExited = false; !hasExited;) {
    if (foreground.exitCode === undefined) await pause(LAST_LINES_MS, foreground.nextChange);
    if (foreground.exitCode === undefined && (isAnyLeftRunning || foreground.interruptedCode)) foreground.kill();
    hasExited = foreground.exitCode !== undefined;
    await stopContainers(job, resources);
  }
  await foreground.ended();
}

/** Compose got the same signal as we did, and is stopping the services that it was given. It may still start others. */
async function awaitStopByCompose(job: Job, named: readonly string[], { foreground }: CallResources): Promise<void> {
  const { call, isRun } = job;
  const isNamed = (container: Container): boolean =>
    isRun
      ? job.isOurOneOff(container)
      : !container.isOneOff && (named.length === 0 || named.includes(container.service));
  const signalled = idsOf(
    (await call.listContainers()).filter((container) => container.isRunning && isNamed(container)),
  );
  const graces = call.request.all.map(({ gracePeriod }) => gracePeriod);
  // The wait needs a deadline, because `run` only passes the signal on, and the command may ignore it.
  const deadline = now() + (isRun ? Math.max(...graces) : graces.reduce((sum, ms) => sum + ms));
  for (;;) {
    const isStopping = await isAnyRunning(job, signalled);
    if (!isStopping || now() > deadline || foreground.signals.length > 1 || foreground.exitCode !== undefined) return;
    await pause(POLL_MS, foreground.nextChange);
  }
}

/** Waits out the longest stop delay among the call's services. */
async function awaitStopDelay({ call: { plan, selected } }: Job, { foreground }: CallResources): Promise<void> {
  const delays = plan.group.units
    .filter(({ name }) => selected.has(name))
    .map(({ given }) => given.settings['stop-delay']);
  const until = now() + Math.max(0, ...delays.filter((delay) => delay !== 'never'));
  while (now() < until && !foreground.interruptedCode) await pause(until - now(), foreground.nextChange);
}

/** A second signal turns the stop into a kill. Returns whether a container of the call's services is left running. */
async function stopContainers(job: Job, resources: CallResources): Promise<boolean> {
  const { call, preexisting } = job;
  const { foreground, host } = resources;
  const running = (await call.listContainers()).filter(({ isRunning }) => isRunning);
  // A later call may have found one of our services running, and begun to use it.
  const users = running.filter((container) => !job.isOurs(container) && !job.isPreexisting(container));
  const shared = new Set(users.flatMap(({ service }) => [...call.plan.order.neededBy(service)].slice(1)));
  const ours = running.filter((container) => job.isOurs(container));
  const spared = ours.filter(({ isOneOff, service }) => !isOneOff && shared.has(service));
  const toStop = ours.filter((container) => !spared.includes(container));
  if (spared.length > 0) createLog()('info', `leaving ${namesOf(spared)} running for ${namesOf(users)}`);

  let isStopped = false;
  const stopping = stopGracefully(job, toStop, resources).then(() => (isStopped = true));
  while (!isStopped && foreground.signals.length < 2)
    await Promise.race([stopping, pause(POLL_MS, foreground.nextChange)]);
  if (!isStopped) await docker(['kill', ...idsOf(toStop)], host.env);
  await stopping;
  return spared.length > 0 || preexisting.some(({ isOneOff, service }) => !isOneOff && call.selected.has(service));
}

/**
 * Prefers `docker compose stop`, which follows depends_on and runs pre_stop hooks. That command stops whole services,
 * so `docker stop` is used for a one-off, and for a copy of a service that also has a preexisting container.
 */
async function stopGracefully(
  job: Job,
  containers: readonly Container[],
  { foreground }: CallResources,
): Promise<void> {
  const { call, args, isRun, preexisting } = job;
  const stopByDocker = async (ids: readonly string[]): Promise<void> => {
    const code = await foreground.runAside(['stop', ...ids]);
    if (code !== 0 && (await isAnyRunning(job, ids)))
      throw new Failure("Docker could not stop the job's containers: try `docker compose kill`");
  };
  const single = containers.filter(({ isOneOff, service }) => isOneOff || copiesOf(service, preexisting).length > 0);
  if (single.length > 0) await stopByDocker(idsOf(single));

  const services = new Set(containers.filter((container) => !single.includes(container)).map(({ service }) => service));
  const timeout = isRun ? [] : args.valuesOf('timeout').map((seconds) => `--timeout=${seconds}`);
  if (services.size > 0 && (await foreground.runAside([...call.prefix, 'stop', ...timeout, ...services])) !== 0)
    await stopByDocker(idsOf(containers));
}

async function isAnyRunning({ call }: Job, ids: readonly string[]): Promise<boolean> {
  return (await call.listContainers()).some(({ id, isRunning }) => isRunning && ids.includes(id));
}

function idsOf(containers: readonly Container[]): string[] {
  return containers.map(({ id }) => id);
}

function namesOf(containers: readonly Container[]): string {
  return containers.map(({ name }) => name).join(', ');
}
