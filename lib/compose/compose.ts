// `epitaph compose`: plans an override afresh, and runs one verb of docker compose under it.
import { variableOf } from '../config/options.js';
import { EXECUTABLE_MOUNT, GRAVEYARD_MOUNT } from '../inject/compose/delivery.js';
import { checkCompose, docker } from '../inject/compose/docker.js';
import { isWork } from '../inject/compose/facts.js';
import {
  type ComposeInput,
  composePrefix,
  findFiles,
  loadResolved,
  withTemporaryFiles,
} from '../inject/compose/load.js';
import { isAddedService } from '../inject/compose/plan.js';
import { readRequest } from '../inject/compose/request.js';
import type { InjectSettings } from '../inject/settings.js';
import { interruption } from '../io/signals.js';
import { UsageError } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import type { Host } from '../process/host.js';
import type { Environment } from '../values/basic.js';
import { VerbArguments } from './arguments.js';
import { type Call, type CallResources, CREATING_VERBS, isDetached, isDryRun, prepareCall } from './call.js';
import { listContainers, projectFilter } from './containers.js';
import { followJob } from './follow.js';
import { DockerForeground } from './foreground.js';
import { Job } from './job.js';

/** These verbs make or start containers, or show how they would be made. Other verbs need no override. */
const PLANNED_VERBS = [...CREATING_VERBS, 'start', 'config'];
/** These verbs use the override only for the order of stopping, so they still run if planning fails. */
const STOPPING_VERBS = ['stop', 'down'];

export async function runCompose(
  given: ComposeInput,
  verb: string,
  words: string[],
  flags: InjectSettings,
  host: Host,
): Promise<number> {
  const foreground = new DockerForeground(host, () => interruption.abort());
  const args = new VerbArguments(verb, words);
  try {
    await checkCompose(host.env);
    return await withTemporaryFiles((writeFile, directory) =>
      runVerb(given, args, flags, { host, foreground, writeFile, directory }),
    );
  } catch (error) {
    // The signal has cut a docker command off, so the error is not Docker's fault.
    if (interruption.signal.aborted && foreground.interruptedCode) return foreground.interruptedCode;
    throw error;
  }
}

async function runVerb(
  given: ComposeInput,
  args: VerbArguments,
  flags: InjectSettings,
  resources: CallResources,
): Promise<number> {
  const { host, foreground, writeFile } = resources;
  const { verb, words } = args;
  const pass = (prefix: readonly string[], rest = [verb, ...words]): Promise<number> => {
    foreground.start([...prefix, ...rest]);
    return foreground.ended();
  };
  if (![...PLANNED_VERBS, ...STOPPING_VERBS].includes(verb) || args.has('help')) return pass(composePrefix(given));

  let input = given;
  let project: string | undefined;
  let call: Call | undefined;
  try {
    input = await findFiles(given, host.env, writeFile);
    const loaded = await loadResolved(input, host.env);
    project = loaded.resolved.name;
    const request = readRequest(loaded, flags);
    call = request && (await prepareCall(input, request, args, resources));
  } catch (error) {
    // Given only a project's name, `start` works without any compose file.
    const needsNoPlan = STOPPING_VERBS.includes(verb) || (verb === 'start' && project === undefined);
    if (!needsNoPlan || !(error instanceof UsageError)) throw error;
  }
  const isDry = isDryRun(input, args);
  if (!call || isDry || (verb !== 'up' && verb !== 'run')) {
    if (!call && (verb === 'up' || verb === 'run'))
      createLog()('warn', 'no flag or x-epitaph names a keystone or an option, so this is plain docker compose');
    const code = await pass(call?.prefix ?? composePrefix(input));
    if (verb === 'down' && code === 0 && project && !isDry) await removeAdditions(project, host.env);
    return code;
  }

  for (const warning of call.warnings) createLog()('warn', warning);
  const { group, wrapped } = call.plan;
  // The one-off container of a helper must not take the helper's name or role.
  const isOneOff = verb === 'run' && wrapped.some((unit) => args.services.includes(unit.name) && !isWork(unit, group));
  // `prepareCall` has already built the images.
  const rewriting = { leaveOut: ['build'], add: isOneOff ? [`--env=${variableOf('one-off')}=yes`] : [] };
  const job = call.request.releaseOn === 'never' || isDetached(args) ? undefined : new Job(call, args);
  if (job && verb === 'up' && args.services.length === 0) checkProfiles(job, flags);
  return job?.hasWork ? followJob(job, rewriting, resources) : pass(call.prefix, args.rewrite(rewriting));
}

/** A file may describe a job that is seldom run, but whoever types --keystones expects them to run. */
function checkProfiles({ call: { request, selected }, args, hasWork }: Job, flags: InjectSettings): void {
  const off = request.keystones.filter(
    ({ name, resolved }) => resolved.profiles?.length && !selected.has(name) && !args.isScaledToZero(name),
  );
  if (off.length === 0) return;
  const names = request.keystones.map(({ name }) => name).join(' ');
  const problem = `the profile of ${off.map(({ name }) => name).join(', ')} is off: to run the job, write \`up ${names}\` or give --profile`;
  if (flags.keystones.length > 0) throw new UsageError(problem);
  if (!hasWork) createLog()('warn', problem);
}

/** Removes the added services and volumes. `down` misses them if it is run without the flags that caused them. */
async function removeAdditions(project: string, env: Environment): Promise<void> {
  const remaining = await listContainers(project, env);
  if (remaining.some(({ isWrapped, isOneOff }) => isWrapped && !isOneOff)) return;
  const ids = remaining.filter(({ service }) => isAddedService(service)).map(({ id }) => id);
  if (ids.length > 0) await docker(['rm', '--force', '--volumes', ...ids], env);
  const listed = await docker(['volume', 'ls', '--quiet', projectFilter(project)], env);
  const ours = [GRAVEYARD_MOUNT, EXECUTABLE_MOUNT].map(({ volume }) => `${project}_${volume}`);
  const names = ours.filter((name) => listed.ok && listed.output.split('\n').includes(name));
  if (names.length > 0) await docker(['volume', 'rm', ...names], env);
}
