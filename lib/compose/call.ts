// Prepares one call of docker compose: reads the project, fetches its images and writes its override.
import { ownExecutable, SETUP_SERVICE } from '../inject/compose/delivery.js';
import { askEngine, docker, type Images, readImages } from '../inject/compose/docker.js';
import { type ComposeInput, composePrefix, readConfig } from '../inject/compose/load.js';
import { isAddedService, type Plan, planOverride } from '../inject/compose/plan.js';
import type { Project, Service } from '../inject/compose/project.js';
import type { ProjectRequest } from '../inject/compose/request.js';
import { collectWarnings } from '../inject/compose/unit.js';
import { interruption } from '../io/signals.js';
import { Failure, UsageError } from '../log/errors.js';
import { quoted, suggestOneOf } from '../log/text.js';
import type { Host } from '../process/host.js';
import type { Environment } from '../values/basic.js';
import type { VerbArguments } from './arguments.js';
import { type Container, copiesOf, listContainers } from './containers.js';
import type { DockerForeground } from './foreground.js';

/** The verbs that may make a container, and so need its image. */
export const CREATING_VERBS = ['up', 'run', 'create', 'scale', 'watch'];

export interface Call {
  /** The arguments of `docker` that come before the verb. Our override is the last file among them. */
  prefix: string[];
  request: ProjectRequest;
  plan: Plan;
  /** The services that the verb starts. */
  selected: ReadonlySet<string>;
  /** The project's containers before the call. */
  before: Container[];
  warnings: string[];
  /** Lists the project's containers as they are now. */
  listContainers: () => Promise<Container[]>;
}

export interface CallResources {
  host: Host;
  foreground: DockerForeground;
  /** A temporary directory that is removed after the call. */
  directory: string;
  /** Writes a file into `directory`, and returns its path. */
  writeFile: (name: string, text: string) => string;
}

export function isDetached(args: VerbArguments): boolean {
  return args.verb === 'create' || args.has('detach', 'wait', 'no-start');
}

export function isDryRun(input: ComposeInput, args: VerbArguments): boolean {
  return input.flags.includes('--dry-run') || args.has('dry-run');
}

export async function prepareCall(
  input: ComposeInput,
  request: ProjectRequest,
  args: VerbArguments,
  resources: CallResources,
): Promise<Call> {
  const { host, writeFile } = resources;
  const { env } = host;
  const { project, included, keystones } = request;
  const list = (): Promise<Container[]> => listContainers(project.resolved.name, env);
  const inspect = (): Promise<Images> => readImages(project, included, env);
  const [before, engine, images] = await Promise.all([list(), askEngine(env), inspect()]);
  const servicesWith = (test: (container: Container) => boolean): Set<string> =>
    new Set(before.filter((container) => !container.isOneOff && test(container)).map(({ service }) => service));
  const existing = {
    withoutWrapper: servicesWith(({ isWrapped }) => !isWrapped),
    withoutInit: servicesWith(({ hasInit }) => !hasInit),
    runningWithoutRole: servicesWith(({ isRunning, hasRole }) => isRunning && !hasRole),
  };
  const writePlan = (images: Images, isFollowed: boolean): Call & { input: ComposeInput } => {
    const { warn, lines } = collectWarnings();
    const own = ownExecutable(host);
    const plan = planOverride(request, { isSaved: false, isFollowed, engine, own, images, existing, warn });
    if (args.verb === 'start') dropAbsentServices(plan, before);
    const planned = { ...input, files: [...input.files, writeFile('epitaph.json', JSON.stringify(plan.override))] };
    const prefix = composePrefix(planned);
    return {
      prefix,
      request,
      plan,
      selected: new Set(),
      before,
      warnings: lines(),
      listContainers: list,
      input: planned,
    };
  };
  const first = writePlan(images, true);
  if (!CREATING_VERBS.includes(args.verb)) return first;

  const names = request.all.map(({ name }) => name);
  const unknown = args.services.find((name) => !names.includes(name) && !isAddedService(name));
  if (unknown !== undefined)
    throw new UsageError(`no service is named ${quoted(unknown)}${suggestOneOf(unknown, names)}`);
  // Roles add edges, so compose needs a first plan to say which services the verb starts. Their images then refine it.
  const wanted = await selectServices(first.input, args, env);
  const mayFetch = !isDryRun(input, args);
  const services = request.all.filter(({ name }) => wanted.has(name));
  const hasFetched = mayFetch && (await fetchImages(services, images, { input, project, args }, resources));
  const isFollowed = !isDetached(args) || !keystones.some(({ name }) => wanted.has(name));
  const final = hasFetched || !isFollowed ? writePlan(hasFetched ? await inspect() : images, isFollowed) : first;
  const selected = final === first ? wanted : await selectServices(final.input, args, env);
  // --no-deps would skip the set-up service too.
  if (mayFetch && args.has('no-deps') && final.plan.wrapped.some(({ name }) => selected.has(name))) {
    const answer = await docker([...final.prefix, 'run', '--rm', '--no-TTY', SETUP_SERVICE], env);
    if (!answer.ok) throw new Failure(`cannot set the graveyard up: ${answer.error}`);
  }
  return { ...final, selected };
}

/** Asks compose which services the verb would start. */
async function selectServices(input: ComposeInput, args: VerbArguments, env: Environment): Promise<Set<string>> {
  const { services = {} } = await readConfig(input, env, ['--', ...args.services]);
  const names = args.has('no-deps') && args.services.length > 0 ? args.services : Object.keys(services);
  return new Set(names.filter((name) => !args.isScaledToZero(name)));
}

/**
 * Pulls and builds what compose would, so that the plan can read the images. `known` are the images that have been
 * inspected already. Returns false if there was nothing to do.
 */
async function fetchImages(
  services: readonly Service[],
  known: Images,
  { input, project, args }: { input: ComposeInput; project: Project; args: VerbArguments },
  { host, foreground }: CallResources,
): Promise<boolean> {
  const missingAmong = async (chosen: readonly Service[], inspected: Images): Promise<Service[]> => {
    const others = chosen.filter(({ name }) => !inspected.has(name));
    const images = new Map([...inspected, ...(await readImages(project, others, host.env))]);
    return chosen.filter(({ name }) => typeof images.get(name) === 'string');
  };
  const run = async (verb: string, flags: string[], chosen: readonly Service[]): Promise<void> => {
    const words = [...composePrefix(input), verb, ...flags, ...chosen.map(({ name }) => name)];
    const code = await foreground.runAside(words, interruption.signal);
    if (code !== 0) throw new Failure(`\`docker compose ${verb}\` failed, so nothing was started`, code);
  };
  const policyOf = ({ resolved }: Service): string | undefined =>
    args.valuesOf('pull').findLast((policy) => policy !== 'policy') ?? resolved.pull_policy;
  const canBuild = ({ resolved }: Service): boolean => resolved.build !== undefined && !args.has('no-build');
  const mustBuild = (service: Service): boolean =>
    canBuild(service) && (args.has('build') || policyOf(service) === 'build');
  const quiet = (flag: string): string[] => (args.has(flag, 'quiet') ? ['--quiet'] : []);

  const missing = await missingAmong(
    services.filter(({ hasContainer }) => hasContainer),
    known,
  );
  const pulled = services.filter(
    (service) =>
      service.resolved.image &&
      !mustBuild(service) &&
      policyOf(service) !== 'never' &&
      (policyOf(service) === 'always' || missing.includes(service)),
  );
  // A service with both `image` and `build` is built only if the pull fails. Compose reports any other failed pull
  // later.
  if (pulled.length > 0) await run('pull', ['--ignore-pull-failures', ...quiet('quiet-pull')], pulled);
  const buildable = missing.filter(canBuild);
  const unbuilt = pulled.length > 0 ? await missingAmong(buildable, new Map()) : buildable;
  const built = services.filter((service) => mustBuild(service) || unbuilt.includes(service));
  if (built.length > 0) await run('build', quiet('quiet-build'), built);
  return pulled.length + built.length > 0;
}

/** `start` makes no containers, so it would fail on an added service that has no container yet. */
function dropAbsentServices({ override, order }: Plan, containers: readonly Container[]): void {
  const absent = Object.keys(override.services).filter(
    (name) => isAddedService(name) && copiesOf(name, containers).length === 0,
  );
  for (const name of absent) {
    delete override.services[name];
    for (const edges of order.added.values()) delete edges[name];
  }
}
