// Runs one `up` or `run` of a job, waits for its work to end, and works out the exit code.
import { once } from 'node:events';
import { docker } from '../inject/compose/docker.js';
import { isAddedService } from '../inject/compose/plan.js';
import { pause } from '../io/time.js';
import { Failure, WRAPPER_FAILED } from '../log/errors.js';
import type { Rewriting } from './arguments.js';
import type { CallResources } from './call.js';
import { CALL_LABEL, type Container, copiesOf, POLL_MS } from './containers.js';
import type { Job } from './job.js';
import { reportJob } from './report.js';
import { stopJob } from './stop.js';

export async function followJob(job: Job, { add, leaveOut }: Rewriting, resources: CallResources): Promise<number> {
  const { args, call, isRun } = job;
  const { foreground } = resources;
  if (!isRun) refuseRunningWork(job);
  const named = isRun ? args.services : await servicesForUp(job, resources);
  const rewriting = isRun
    ? // We remove the container ourselves, after we have read its exit code.
      { add: [...add, `--label=${CALL_LABEL}=${job.id}`], leaveOut: [...leaveOut, 'rm'] }
    : // Compose's menu reads Ctrl-C as a key, so we would get no signal.
      { add: ['--menu=false'], leaveOut, services: named };
  foreground.start([...call.prefix, ...args.rewrite(rewriting)]);
  // If compose stops the containers by itself, we wait until it has, so that none gets two signals.
  const atEnd = await (isRun || job.isStoppedByCompose ? awaitCompose(job, resources) : awaitWork(job, resources));
  const { interruptedCode, exitCode: composeCode } = foreground;
  const isInterrupted = interruptedCode !== undefined;
  await stopJob(job, named, resources);

  const containers = (await call.listContainers()).filter((container) =>
    container.isOneOff ? job.isOurOneOff(container) : call.selected.has(container.service),
  );
  const [failed] = job.failures(atEnd);
  const lateCode = job.isStoppedByCompose ? foreground.exitCode : 0;
  const code =
    interruptedCode || failed?.exitCode || composeCode || lateCode || (job.isDone(atEnd) ? 0 : WRAPPER_FAILED);
  const hasBegun = containers.some(
    (container) => container.error || (job.hasRun(container) && !job.isPreexisting(container)),
  );
  // If compose failed before it started anything, it has already said what is wrong with its arguments or files.
  if (hasBegun || isInterrupted || !composeCode)
    await reportJob({ job, containers, atEnd, code, isInterrupted }, resources);

  const oneOff = containers.find(({ isOneOff }) => isOneOff);
  if (oneOff && args.has('rm')) await docker(['rm', '--force', '--volumes', oneOff.id], resources.host.env);
  return code;
}

/** If compose replaced a running keystone, we would mistake the old container's exit for the job's result. */
function refuseRunningWork({ preexisting, work, args }: Job): void {
  const running = preexisting.find(({ isOneOff, service }) => !isOneOff && work.includes(service));
  if (!running || args.has('no-recreate')) return;
  throw new Failure(
    `${running.service} is still running: give --force-recreate to replace it, or --no-recreate to wait for its result`,
  );
}

/**
 * Returns the services to name after `up`. On Ctrl-C, `up` stops the services that it was given, so we leave out each
 * helper that is already running and up to date. `up --no-start` first replaces the outdated ones.
 */
async function servicesForUp({ args, call, work, preexisting }: Job, { foreground }: CallResources): Promise<string[]> {
  const wanted = args.services.length > 0 ? [...new Set([...args.services, ...work])] : [...call.selected];
  const helpers = wanted.filter((name) => !work.includes(name) && !isAddedService(name));
  const running = helpers.filter((name) => copiesOf(name, preexisting).length > 0);
  if (running.length === 0) return args.services;

  const switches = ['force-recreate', 'no-recreate', 'renew-anon-volumes'].filter((flag) => args.has(flag));
  const scales = args.valuesOf('scale').filter((scale) => running.includes(scale.replace(/=.*/, '')));
  const flags = [...switches.map((flag) => `--${flag}`), ...scales.map((scale) => `--scale=${scale}`)];
  const code = await foreground.runAside([...call.prefix, 'up', '--no-start', '--no-deps', ...flags, ...running]);
  if (code !== 0) throw new Failure('`docker compose up --no-start` failed, so nothing was started', code);
  const containers = await call.listContainers();
  const upToDate = helpers.filter((name) => {
    const copies = copiesOf(name, containers);
    return copies.length > 0 && copies.every(({ isRunning }) => isRunning);
  });
  return wanted.filter((name) => !upToDate.includes(name) && !isAddedService(name));
}

/** Waits until compose exits or a signal comes, and returns the containers as they are then. */
async function awaitCompose({ call }: Job, { foreground }: CallResources): Promise<Container[]> {
  while (foreground.exitCode === undefined && !foreground.interruptedCode) await once(foreground.nextChange, 'abort');
  return call.listContainers();
}

/** Waits until the work has ended or can no longer run, and returns the containers as they are then. */
async function awaitWork(job: Job, { foreground, host }: CallResources): Promise<Container[]> {
  for (;;) {
    const { exitCode, interruptedCode, nextChange } = foreground;
    const containers = await job.call.listContainers();
    const running = containers.find((container) => job.isWork(container) && container.isRunning);
    const isOver = !running && (exitCode !== undefined || job.isDone(containers));
    if (interruptedCode || exitCode || isOver) return containers;
    const hasExited =
      running && !nextChange.aborted && (await docker(['wait', running.id], host.env, '', nextChange)).ok;
    if (!hasExited) await pause(POLL_MS, nextChange);
  }
}
