// `epitaph compose`: plans an override afresh, and runs one verb of docker compose under it.
import type { Environment } from '../config/environment.js';
import { variableOf } from '../config/options.js';
import { GRAVEYARD, TOOLS } from '../inject/compose/delivery.js';
import { checkCompose, docker } from '../inject/compose/docker.js';
import { isWork } from '../inject/compose/facts.js';
import { type ComposeInput, loadResolved, scopeOf, withFiles } from '../inject/compose/load.js';
import { isOwnService } from '../inject/compose/plan.js';
import { readRequest } from '../inject/compose/request.js';
import type { InjectSettings } from '../inject/settings.js';
import { interruption } from '../io/interruption.js';
import { UsageError } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import type { Host } from '../process/host.js';
import { VerbArguments } from './arguments.js';
import { type Call, isDetached, isDryRun, prepareCall, type Tools } from './call.js';
import { listContainers, projectFilter } from './containers.js';
import { findFiles } from './files.js';
import { Foreground } from './foreground.js';
import { Job } from './job.js';

/** These make or start containers, or show how they would be made. Every other verb works on containers as they are. */
const PLANNED = ['up', 'run', 'create', 'scale', 'watch', 'start', 'config'];
/** These need a plan only for the order of the roles, and so must work without one too. */
const STOPPING = ['stop', 'down'];

export async function runCompose(
  given: ComposeInput,
  verb: string,
  words: string[],
  flags: InjectSettings,
  host: Host,
): Promise<number> {
  const foreground = new Foreground(host, () => interruption.abort());
  const args = new VerbArguments(verb, words);
  try {
    await checkCompose(host.env);
    return await withFiles((write, directory) => runVerb(given, args, flags, { host, foreground, write, directory }));
  } catch (error) {
    // A question to Docker that we have cut off is no failure of Docker's.
    if (interruption.signal.aborted && foreground.interruptedCode) return foreground.interruptedCode;
    throw error;
  }
}

async function runVerb(given: ComposeInput, args: VerbArguments, flags: InjectSettings, tools: Tools): Promise<number> {
  const { host, foreground, write } = tools;
  const { verb, words } = args;
  const pass = (scope: readonly string[], rest = [verb, ...words]): Promise<number> => {
    foreground.start([...scope, ...rest]);
    return foreground.ended();
  };
  if (![...PLANNED, ...STOPPING].includes(verb) || args.has('help')) return pass(scopeOf(given));

  let input = given;
  let project: string | undefined;
  let call: Call | undefined;
  try {
    input = await findFiles(given, host.env, write);
    const loaded = await loadResolved(input, host.env);
    project = loaded.resolved.name;
    const request = readRequest(loaded, flags);
    call = request && (await prepareCall(input, request, args, tools));
  } catch (error) {
    // Compose can start a project's containers by its name alone.
    const needsNoPlan = STOPPING.includes(verb) || (verb === 'start' && project === undefined);
    if (!needsNoPlan || !(error instanceof UsageError)) throw error;
  }
  const isTrial = isDryRun(input, args);
  if (!call || isTrial || (verb !== 'up' && verb !== 'run')) {
    if (!call && (verb === 'up' || verb === 'run'))
      createLog()('warn', 'no flag or x-epitaph names a keystone or an option, so this is plain docker compose');
    const code = await pass(call?.scope ?? scopeOf(input));
    if (verb === 'down' && code === 0 && project && !isTrial) await removeOurs(project, host.env);
    return code;
  }

  for (const warning of call.warnings) createLog()('warn', warning);
  const { group, wrapped } = call.plan;
  const isOneOff = verb === 'run' && wrapped.some((one) => args.services.includes(one.name) && !isWork(one, group));
  // The images have been built by now.
  const rewriting = { leaveOut: ['build'], add: isOneOff ? [`--env=${variableOf('one-off')}=yes`] : [] };
  const job = call.request.releaseOn === 'never' || isDetached(args) ? undefined : new Job(call, args, tools);
  return job?.hasWork ? job.follow(rewriting) : pass(call.scope, args.rewrite(rewriting));
}

/** Compose knows of our services and volumes only under a plan, and the flags that asked for one may be left out now. */
async function removeOurs(project: string, env: Environment): Promise<void> {
  const left = await listContainers(project, env);
  if (left.some(({ isWrapped, isOneOff }) => isWrapped && !isOneOff)) return;
  const ids = left.filter(({ service }) => isOwnService(service)).map(({ id }) => id);
  if (ids.length > 0) await docker(['rm', '--force', '--volumes', ...ids], env);
  const listed = await docker(['volume', 'ls', '--quiet', projectFilter(project)], env);
  const ours = [GRAVEYARD, TOOLS].map(({ volume }) => `${project}_${volume}`);
  const names = ours.filter((name) => listed.ok && listed.output.split('\n').includes(name));
  if (names.length > 0) await docker(['volume', 'rm', ...names], env);
}
