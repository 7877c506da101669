// Reads the services of a project as the planner's units, and translates their healthchecks.
import type { Flags } from '../../config/arguments.js';
import { OPTION_NAMES, type OptionName, variableOf } from '../../config/options.js';
import type { Role } from '../../config/roles.js';
import { readSettings } from '../../config/settings.js';
import type { Unit, Written } from '../../plan/unit.js';
import type { Probe } from '../../probes/probe.js';
import { commandLabel } from '../../values/targets.js';
import { joinWords } from '../../values/words.js';
import type { ImageConfig } from '../images/formats.js';
import type { Engine, Images } from './docker.js';
import { COMPLETED, durationMs, escapeDollars, hasVariable, type Service, unescapeDollars } from './project.js';
import type { ProjectRequest } from './request.js';

/** Warnings that differ only in their service are printed as one line. */
type Warn = (message: string, service?: string) => void;

export function collectWarnings(): { warn: Warn; lines: () => string[] } {
  const subjects = new Map<string, Set<string>>();
  return {
    warn(message, service): void {
      const names = subjects.get(message) ?? new Set();
      subjects.set(message, service === undefined ? names : names.add(service));
    },
    lines: () => [...subjects].map(([text, names]) => (names.size > 0 ? `${[...names].join(', ')}: ${text}` : text)),
  };
}

/** Everything that a plan depends on besides the project. */
export interface PlanContext {
  /** True for `inject`. A saved override must hold no value of a variable, and nothing that a rebuild outdates. */
  isSaved: boolean;
  /** Whether `epitaph compose` stops the helpers after the job. If not, their wrappers have to stop them. */
  isFollowed: boolean;
  engine: Engine;
  /** The paths of the running executable and, if it is unpacked, of its parts. Undefined in the npm package. */
  own: { path: string; parts?: string | undefined } | undefined;
  images: Images;
  /** The services that already have a container. Compose would replace a container whose configuration we changed. */
  existing?: Record<'withoutWrapper' | 'withoutInit' | 'runningWithoutRole', ReadonlySet<string>>;
  warn: Warn;
}

export interface ServiceUnit extends Unit {
  service: Service;
  /** Undefined if the image could not be read. */
  image: ImageConfig | undefined;
  /** The user's options as variables for the override. Options in the service's own `environment` stay there. */
  variables: Record<string, string>;
  /** The services that its birth-deps name as NAME:succeeded. */
  prerequisites: string[];
}

export function readUnits(request: ProjectRequest, context: PlanContext): ServiceUnit[] {
  const units = request.included.map((service) => readUnit(service, request, context));
  const prerequisites = new Set([
    ...units.flatMap((unit) => unit.prerequisites),
    ...request.all.flatMap(({ edges }) =>
      [...edges].flatMap(([name, { condition }]) => (condition === COMPLETED ? name : [])),
    ),
  ]);
  // Compose starts a service when its prerequisite has exited 0. A released helper exits 0, so a prerequisite gets no
  // helper's role.
  return units.map((unit) =>
    prerequisites.has(unit.name) && unit.role !== 'keystone' ? { ...unit, role: undefined } : unit,
  );
}

/** Whether the plan is for one call of `epitaph compose` on a job. The wrappers of such a call share a run id. */
export function isComposeCommandJob({ releaseOn }: ProjectRequest, { isSaved }: PlanContext): boolean {
  return !isSaved && releaseOn !== 'never';
}

function readUnit(
  service: Service,
  request: ProjectRequest,
  { images, isFollowed, existing }: PlanContext,
): ServiceUnit {
  const { name, env } = service;
  const shared = sharedOptions(service, request);
  const given = readSettings({ name: [name], ...(Object.fromEntries(shared) as Flags) }, env);
  const { settings } = given;
  const isSet = (option: OptionName): boolean => service.sets(option) || shared.has(option);
  // Without death-deps, a stop delay counts from the end of the keystones, so it does not call for a wrapper by itself.
  const asks = OPTION_NAMES.filter((option) => isSet(option) && option !== 'stop-delay');
  const stays =
    existing?.runningWithoutRole.has(name) || (service.sets('release-on') && settings['release-on'] === 'never');
  const isReleasable = !isFollowed && request.releaseOn !== 'never' && !stays;
  const image = images.get(name);
  return {
    name,
    role: roleOf(service, request, isReleasable),
    isManaged: false,
    env,
    given,
    asks,
    isSet,
    service,
    image: typeof image === 'string' ? undefined : image,
    variables: Object.fromEntries([
      ...[...shared].map(([option, items]) => [variableOf(option), escapeDollars(items.join(','))] as const),
      ...[...service.extension.options].map(([option, text]) => [variableOf(option), text] as const),
    ]),
    prerequisites: settings['birth-deps'].flatMap((dependency) =>
      dependency.kind === 'peer' && dependency.condition === 'succeeded' ? dependency.name : [],
    ),
  };
}

/** Returns the project's settings that become options of this service's wrapper. The service's own options win. */
function sharedOptions(service: Service, { settings, keystones, sidecars }: ProjectRequest): Map<OptionName, string[]> {
  const options: [OptionName, string[]][] = [
    ['birth-timeout', settings['birth-timeout']],
    ['preset', keystones.includes(service) ? settings.preset : []],
    ['hold-timeout', sidecars.includes(service) ? settings['hold-timeout'] : []],
  ];
  return new Map(options.filter(([option, items]) => items.length > 0 && !service.sets(option)));
}

/** Compose orders the start, so a wrapper needs a helper's role only where it has to release the helper. */
function roleOf(service: Service, { keystones, sidecars }: ProjectRequest, isReleasable: boolean): Role | undefined {
  if (keystones.includes(service)) return 'keystone';
  if (!isReleasable) return undefined;
  return sidecars.includes(service) ? 'sidecar' : 'unlisted';
}

/** Holds a shell check that cannot be quoted inside the probe, because it has several lines or a variable. */
const SCRIPT_VARIABLE = 'HEALTHCHECK_SCRIPT';
/** Docker's defaults for a healthcheck. */
const HEALTHCHECK_DEFAULTS = { intervalMs: 30_000, retries: 3 };

export interface Healthcheck {
  /** The same check as a wrapper's `--ready` probe. Undefined if only Docker can run the check. */
  probe: Written<Probe> | undefined;
  /** The variables that `probe` needs in the service's environment. */
  environment?: Record<string, string>;
  /** Docker also waits this long before its first check. */
  intervalMs: number;
  /** How long after its start Docker gives up on a service whose check keeps failing. */
  allowanceMs: number;
  /**
   * The official database images first run a temporary server that listens only on the Unix socket, so a check through
   * that socket passes too early. For PostgreSQL, `probe` connects over TCP instead.
   */
  temporaryServer: 'postgres' | 'mysql' | undefined;
}

/** Returns undefined if neither the service nor its image has a healthcheck, or if the check is disabled. */
export function readHealthcheck(unit: ServiceUnit, isSaved: boolean): Healthcheck | undefined {
  const { service, image } = unit;
  const own = service.resolved.healthcheck ?? {};
  const inherited = image?.healthcheck;
  const hasOwnTest = Boolean(own.test?.length);
  const test = hasOwnTest ? [own.test ?? []].flat() : (inherited?.test.map(escapeDollars) ?? []);
  if (own.disable || test.length < 2 || test[0] === 'NONE') return undefined;

  const intervalMs = durationMs(own.interval) || (inherited?.intervalMs ?? HEALTHCHECK_DEFAULTS.intervalMs);
  const retries = Number(own.retries ?? 0) || (inherited?.retries ?? HEALTHCHECK_DEFAULTS.retries);
  const temporaryServer = temporaryServerOf(unit, test.slice(1).join(' '));
  const mayBeRebuilt = isSaved && !hasOwnTest && service.resolved.build !== undefined;
  return {
    ...(mayBeRebuilt
      ? { probe: undefined }
      : translateTest(unit, test, temporaryServer === 'postgres' ? ['env', 'PGHOST=localhost'] : [])),
    intervalMs,
    allowanceMs: (durationMs(own.start_period) || (inherited?.startPeriodMs ?? 0)) + retries * intervalMs,
    temporaryServer,
  };
}

function translateTest(
  { service, image }: ServiceUnit,
  test: string[],
  prefix: string[],
): Pick<Healthcheck, 'probe' | 'environment'> {
  const isVariable = hasVariable(service.written.healthcheck?.test);
  const written = (isVariable && service.copy('healthcheck', (model) => model.healthcheck?.test)) || test;
  const [form, ...words] = typeof written === 'string' ? ['CMD-SHELL', written] : written;
  const script = words.join(' ').trim();
  // A probe must be one line, and the value of a variable could hold a quote.
  const canBeQuoted = !isVariable && !script.includes('\n');
  if (form !== 'CMD-SHELL') return { probe: canBeQuoted ? execProbe([...prefix, ...words]) : undefined };
  const shell = [...prefix, ...(image?.shell?.map(escapeDollars) ?? ['/bin/sh', '-c'])];
  if (canBeQuoted) return { probe: execProbe([...shell, script]) };
  return { probe: execProbe([...shell, `eval "$$${SCRIPT_VARIABLE}"`]), environment: { [SCRIPT_VARIABLE]: script } };
}

/** `words` are escaped for compose. Returns undefined if they are no command that a wrapper could run. */
function execProbe(words: readonly string[]): Written<Probe> | undefined {
  const [program, ...args] = words.map(unescapeDollars);
  if (!program || words.some((word) => word.includes('\0'))) return undefined;
  return { kind: 'exec', label: commandLabel(program), argv: [program, ...args], text: `exec:${joinWords(words)}` };
}

function temporaryServerOf(
  { service: { resolved }, image }: ServiceUnit,
  check: string,
): Healthcheck['temporaryServer'] {
  const start = [resolved.entrypoint ?? image?.entrypoint ?? [], resolved.command ?? []].flat().join(' ');
  if (!start.includes('docker-entrypoint.sh')) return undefined;
  const usesTcp = /\s(-h|--host)|PGHOST|:\/\//.test(check) || start.includes('listen_addresses');
  if (/\b(pg_isready|psql)\b/.test(check) && !usesTcp) return 'postgres';
  return /\b(mysql|mariadb)-?(admin)?\s/.test(check) && !/127\.0\.0\.1|protocol[= ]tcp/i.test(check)
    ? 'mysql'
    : undefined;
}
