// Prepares one call of docker compose: reads the project, fetches its images and writes its override.
import type { Environment } from '../config/environment.js';
import { ownExecutable, SETUP } from '../inject/compose/delivery.js';
import { askEngine, docker } from '../inject/compose/docker.js';
import { type Images, readImages } from '../inject/compose/images.js';
import { type ComposeInput, readConfig, scopeOf } from '../inject/compose/load.js';
import { isOwnService, type Plan, planOverride } from '../inject/compose/plan.js';
import type { Request } from '../inject/compose/request.js';
import { collectWarnings, type Service } from '../inject/compose/service.js';
import { interruption } from '../io/interruption.js';
import { Failure, UsageError } from '../log/errors.js';
import { suggestOneOf } from '../log/suggest.js';
import { quoted } from '../log/text.js';
import type { Host } from '../process/host.js';
import type { VerbArguments } from './arguments.js';
import { type Container, listContainers } from './containers.js';
import type { Foreground } from './foreground.js';

/** The verbs that may make a container, and so need its image. */
const CREATING = ['up', 'run', 'create', 'scale', 'watch'];

export interface Call {
  /** The arguments of `docker` up to the verb, with our override among the files. */
  scope: string[];
  request: Request;
  plan: Plan;
  /** The services that the verb starts. */
  selected: ReadonlySet<string>;
  /** The project's containers before the call. */
  before: Container[];
  warnings: string[];
}

export interface Tools {
  host: Host;
  foreground: Foreground;
  /** A directory that lasts for the call, and the way to write a file there. */
  directory: string;
  write: (name: string, text: string) => string;
}

export function isDetached(args: VerbArguments): boolean {
  return args.verb === 'create' || args.has('detach', 'wait', 'no-start');
}

export function isDryRun(input: ComposeInput, args: VerbArguments): boolean {
  return input.flags.includes('--dry-run') || args.has('dry-run');
}

export async function prepareCall(
  input: ComposeInput,
  request: Request,
  args: VerbArguments,
  tools: Tools,
): Promise<Call> {
  const { host, write } = tools;
  const { env } = host;
  const { project, members, keystones } = request;
  const look = (services: readonly Service[]): Promise<Images> => readImages(project, services, env, undefined);
  const [before, engine, found] = await Promise.all([
    listContainers(project.resolved.name, env),
    askEngine(env),
    look(members),
  ]);
  const servicesOf = (test: (container: Container) => boolean): Set<string> =>
    new Set(before.filter((one) => !one.isOneOff && test(one)).map(({ service }) => service));
  const existing = {
    unwrapped: servicesOf((one) => !one.isWrapped),
    initless: servicesOf((one) => !one.hasInit),
    staying: servicesOf((one) => one.isRunning && !one.hasRole),
  };
  const planWith = (
    images: Images,
    isFollowed: boolean,
  ): { planned: ComposeInput } & Pick<Call, 'plan' | 'warnings'> => {
    const { warn, lines } = collectWarnings();
    const plan = planOverride(request, {
      isSaved: false,
      isFollowed,
      engine,
      own: ownExecutable(host),
      images,
      existing,
      warn,
    });
    if (args.verb === 'start')
      dropAbsentServices(
        plan,
        servicesOf(() => true),
      );
    const file = write('epitaph.json', JSON.stringify(plan.override));
    return { planned: { ...input, files: [...input.files, file] }, plan, warnings: lines() };
  };
  const first = planWith(found, true);
  const call = { ...first, scope: scopeOf(first.planned), request, before, selected: new Set<string>() };
  if (!CREATING.includes(args.verb)) return call;

  const names = request.all.map(({ name }) => name);
  const unknown = args.services.find((name) => !names.includes(name) && !isOwnService(name));
  if (unknown !== undefined)
    throw new UsageError(`no service is named ${quoted(unknown)}${suggestOneOf(unknown, names)}`);
  // Roles add edges, so compose can say what the verb starts only once there is a plan. The images then refine that plan.
  const wanted = await selectServices(first.planned, args, env);
  const mayFetch = !isDryRun(input, args);
  const runFor = async (verb: string, flags: string[], services: readonly Service[]): Promise<void> => {
    const words = [...scopeOf(input), verb, ...flags, ...services.map(({ name }) => name)];
    const code = await tools.foreground.runAside(words, interruption.signal);
    if (code !== 0) throw new Failure(`\`docker compose ${verb}\` failed, so nothing was started`, code);
  };
  const hasFetched =
    mayFetch &&
    (await fetchImages(
      request.all.filter(({ name }) => wanted.has(name)),
      look,
      runFor,
      args,
    ));
  const isFollowed = !isDetached(args) || !keystones.some(({ name }) => wanted.has(name));
  const final = hasFetched || !isFollowed ? planWith(hasFetched ? await look(members) : found, isFollowed) : first;
  const selected = final === first ? wanted : await selectServices(final.planned, args, env);
  if (mayFetch && args.has('no-deps') && final.plan.wrapped.some(({ name }) => selected.has(name))) {
    const answer = await docker([...call.scope, 'run', '--rm', '--no-TTY', SETUP], env);
    if (!answer.ok) throw new Failure(`cannot set the graveyard up: ${answer.error}`);
  }
  return { ...call, ...final, selected };
}

async function selectServices(input: ComposeInput, args: VerbArguments, env: Environment): Promise<Set<string>> {
  const { services = {} } = await readConfig(input, env, ['--', ...args.services]);
  const names = args.has('no-deps') && args.services.length > 0 ? args.services : Object.keys(services);
  return new Set(names.filter((name) => !args.valuesOf('scale').includes(`${name}=0`)));
}

/** Pulls and builds what compose would, but before the plan is made. False if there was nothing to do. */
async function fetchImages(
  services: readonly Service[],
  look: (services: readonly Service[]) => Promise<Images>,
  run: (verb: string, flags: string[], services: readonly Service[]) => Promise<void>,
  args: VerbArguments,
): Promise<boolean> {
  const missingAmong = async (chosen: readonly Service[]): Promise<Service[]> => {
    const images = await look(chosen);
    return chosen.filter(({ name }) => typeof images.get(name) === 'string');
  };
  const policyOf = ({ resolved }: Service): string | undefined =>
    args.valuesOf('pull').findLast((policy) => policy !== 'policy') ?? resolved.pull_policy;
  const canBuild = ({ resolved }: Service): boolean => resolved.build !== undefined && !args.has('no-build');
  const mustBuild = (service: Service): boolean =>
    canBuild(service) && (args.has('build') || policyOf(service) === 'build');
  const quiet = (flag: string): string[] => (args.has(flag, 'quiet') ? ['--quiet'] : []);

  const missing = await missingAmong(services.filter(({ resolved }) => resolved.image ?? resolved.build));
  const pulled = services.filter(
    (one) =>
      one.resolved.image &&
      !mustBuild(one) &&
      policyOf(one) !== 'never' &&
      (policyOf(one) === 'always' || missing.includes(one)),
  );
  // An image that has both a name and a build is built only if it cannot be pulled. Compose reports any other failure later.
  if (pulled.length > 0) await run('pull', ['--ignore-pull-failures', ...quiet('quiet-pull')], pulled);
  const unbuilt = await missingAmong(missing.filter(canBuild));
  const built = services.filter((one) => mustBuild(one) || unbuilt.includes(one));
  if (built.length > 0) await run('build', quiet('quiet-build'), built);
  return pulled.length + built.length > 0;
}

/** `start` makes no container, and would fail over a service of ours that has none. */
function dropAbsentServices({ override, order }: Plan, existing: ReadonlySet<string>): void {
  const absent = Object.keys(override.services).filter((name) => !existing.has(name) && isOwnService(name));
  for (const name of absent) {
    delete override.services[name];
    for (const edges of order.added.values()) delete edges[name];
  }
}
