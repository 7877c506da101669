// A compose project as `docker compose config` prints it, with its services and their x-epitaph keys. In all of that
// text, a literal $ is written $$.
import { isDeepStrictEqual } from 'node:util';
import { isOptionName, type Option, OPTION_NAMES, type OptionName, OPTIONS, variableOf } from '../../config/options.js';
import { EXIT_CODES } from '../../config/platform-restart.js';
import { UsageError } from '../../log/errors.js';
import { didYouMean, quoted } from '../../log/text.js';
import { parseDuration } from '../../values/basic.js';

/** Compose splits a string into words only after it has filled in the variables. */
export type Words = string | string[];

interface HealthcheckModel {
  test?: Words;
  disable?: boolean;
  interval?: string;
  start_period?: string;
  retries?: number | string;
}

/** The condition of an edge that waits for a service to exit 0. */
export const COMPLETED = 'service_completed_successfully';

/** One entry of `depends_on`. */
export interface Edge {
  condition: 'service_started' | 'service_healthy' | typeof COMPLETED;
  required?: boolean;
}

export interface ServiceModel {
  image?: string;
  build?: { context?: string; args?: unknown };
  platform?: string;
  pull_policy?: string;
  profiles?: string[];
  entrypoint?: Words | null;
  command?: Words | null;
  environment?: Record<string, string | null>;
  healthcheck?: HealthcheckModel;
  depends_on?: Record<string, Edge>;
  volumes?: { target?: string }[];
  tmpfs?: string[];
  ports?: unknown[];
  init?: boolean;
  pid?: string;
  network_mode?: string;
  runtime?: string;
  container_name?: string;
  stdin_open?: boolean;
  tty?: boolean;
  post_start?: unknown[];
  pre_stop?: unknown[];
  restart?: string;
  scale?: number;
  mem_limit?: string;
  deploy?: {
    replicas?: number;
    restart_policy?: { condition?: string; max_attempts?: number };
    resources?: { limits?: { memory?: string } };
  };
  stop_signal?: string;
  stop_grace_period?: string;
  'x-epitaph'?: unknown;
}

export interface Model {
  name: string;
  services?: Record<string, ServiceModel>;
  volumes?: Record<string, unknown>;
  'x-epitaph'?: unknown;
}

/** Only text from `written` may be copied into an override, since `resolved` holds the values of variables. */
export interface Project {
  /** The name of the project's files in messages. */
  label: string;
  /** The project with its variables left as they are. */
  written: Model;
  /** The project with its variables filled in. */
  resolved: Model;
  /**
   * Like `resolved`, but after an override file has repeated the written values and put the `x-epitaph` options into
   * the environment. The two can differ, because an override cannot see the variables of an included file.
   */
  restated: Model;
}

/** Escapes text so that compose looks for no variables in it. */
export function escapeDollars(text: string): string {
  return text.replaceAll('$', () => '$$');
}

/** Returns the text that a container gets for a resolved value. */
export function unescapeDollars(text: string): string {
  return text.replaceAll('$$', '$');
}

export function hasVariable(written: unknown): boolean {
  return /\$[{A-Za-z_]/.test(JSON.stringify(written ?? '').replaceAll('$$', ''));
}

/** Drops the undefined fields. Returns undefined if no field is left. */
export function compact<Fields extends object>(fields: Fields): Fields | undefined {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return entries.length > 0 ? (Object.fromEntries(entries) as Fields) : undefined;
}

/** Docker's default time between the stop signal and KILL. */
const DEFAULT_GRACE_MS = 10_000;

/** One service, in each of the three forms of its `Project`. */
export class Service {
  readonly written: ServiceModel;
  readonly resolved: ServiceModel;
  readonly extension: ServiceExtension;
  readonly edges: ReadonlyMap<string, Edge>;
  /** The environment that the service's wrapper would read if the planner derived nothing. */
  readonly env: Record<string, string> = {};
  private readonly restated: ServiceModel;

  constructor(
    readonly name: string,
    private readonly project: Project,
  ) {
    this.written = project.written.services?.[name] ?? {};
    this.resolved = project.resolved.services?.[name] ?? {};
    this.restated = project.restated.services?.[name] ?? {};
    this.edges = new Map(Object.entries(this.resolved.depends_on ?? {}));
    this.extension = readServiceExtension(this.written['x-epitaph'], `${project.label}: ${name}`);
    for (const [variable, text] of Object.entries(this.restated.environment ?? {}))
      this.env[variable] = unescapeDollars(text ?? '');
    for (const [option, text] of this.extension.options)
      if (!hasVariable(text)) this.env[variableOf(option)] = unescapeDollars(text);
  }

  /** A service with `provider:` has no container. */
  get hasContainer(): boolean {
    return Boolean(this.resolved.image ?? this.resolved.build);
  }

  get replicas(): number {
    return Number(this.resolved.deploy?.replicas ?? this.resolved.scale ?? 1);
  }

  get gracePeriod(): number {
    return durationMs(this.resolved.stop_grace_period) ?? DEFAULT_GRACE_MS;
  }

  /** Whether the user has set this option, in `x-epitaph` or in the environment. */
  sets(option: OptionName): boolean {
    return this.extension.options.has(option) || Boolean(this.env[variableOf(option)]?.trim());
  }

  /** Whether the other service is enabled by every choice of profiles that enables this one. */
  isAlwaysWith(other: Service): boolean {
    const [ours = [], theirs = []] = [this.resolved.profiles, other.resolved.profiles];
    return theirs.length === 0 || (ours.length > 0 && ours.every((profile) => theirs.includes(profile)));
  }

  /** Returns a key as it was written, for use in an override. Refuses if the key would mean something else there. */
  copy<Part>(key: string, read: (model: ServiceModel) => Part): Part {
    if (isDeepStrictEqual(read(this.restated), read(this.resolved))) return read(this.written);
    return this.refuse(
      `its ${key} has a variable that an override file cannot see, as only an included file sets it: set it in the project's .env too`,
    );
  }

  refuse(message: string): never {
    throw new UsageError(`${this.project.label}: ${this.name}: ${message}`);
  }
}

export function servicesOf(project: Project): Service[] {
  return Object.keys(project.resolved.services ?? {})
    .sort()
    .map((name) => new Service(name, project));
}

/** Parses a duration that compose has already validated. */
export function durationMs(text: string | undefined): number | undefined {
  const duration = text === undefined || text.startsWith('-') ? 'never' : parseDuration(text);
  return duration === 'never' ? undefined : duration;
}

const ROLES = ['keystone', 'sidecar', 'skip'] as const;
/** The planner sets these options, since the wrappers have to agree on them. A service may not set them. */
export const RESERVED_OPTIONS: readonly OptionName[] = ['name', 'graveyard', 'keystones', 'sidecars'];

interface ServiceExtension {
  role: (typeof ROLES)[number] | undefined;
  /** Each value is the text of the option's environment variable. */
  options: Map<OptionName, string>;
}

/** Returns the items of each x-epitaph key. Error messages begin with `place`. */
export function readExtension(extension: unknown, place: string): [key: string, items: string[]][] {
  if (extension === undefined || extension === null) return [];
  if (typeof extension !== 'object' || Array.isArray(extension)) {
    throw new UsageError(`${place}: x-epitaph must be KEY: VALUE pairs`);
  }
  return Object.entries(extension).map(([key, value]: [string, unknown]) => [
    key,
    [value ?? []].flat().map((item: unknown) => {
      if (typeof item === 'string' || typeof item === 'number') return String(item);
      if (typeof item === 'boolean') return item ? 'yes' : 'no';
      throw new UsageError(
        `${place}: x-epitaph: ${quoted(key)} must be text or a list of texts; put quotes round one that holds ": "`,
      );
    }),
  ]);
}

export function readServiceExtension(extension: unknown, place: string): ServiceExtension {
  const refuse = (message: string): never => {
    throw new UsageError(`${place}: x-epitaph: ${message}`);
  };
  const result: ServiceExtension = { role: undefined, options: new Map() };
  for (const [key, items] of readExtension(extension, place)) {
    if (key === 'role') {
      const word = items.join().trim().toLowerCase();
      result.role =
        ROLES.find((role) => role === word) ?? refuse(`role: bad value ${quoted(word)}: expected ${ROLES.join(', ')}`);
    } else if (!isOptionName(key)) {
      refuse(`${quoted(key)} is not an option${didYouMean(key, ['role', ...OPTION_NAMES]) || ': see epitaph --help'}`);
    } else if (RESERVED_OPTIONS.includes(key)) {
      refuse(`inject sets ${key} by itself: remove it${key.endsWith('s') ? `, and give a service its role` : ''}`);
    } else {
      const { shape }: Option = OPTIONS[key];
      if (shape === 'single' && items.length > 1) refuse(`${key} takes one value, not a list`);
      if (items.length > 0) result.options.set(key, items.join('\n'));
    }
  }
  return result;
}

interface RestartPolicy {
  when: 'no' | 'on-failure' | 'always';
  /** Whether Docker gives up after a fixed number of tries. */
  isLimited: boolean;
}

/** The exit codes after which Docker restarts a container, by policy. */
export const RETRIED_CODES = { no: [], 'on-failure': EXIT_CODES.slice(1), always: EXIT_CODES };

/** `deploy.restart_policy` outranks `restart`, as it does for compose. */
export function restartPolicy({ resolved: { restart = 'no', deploy } }: Service): RestartPolicy {
  const [word = '', tries] = deploy?.restart_policy
    ? [deploy.restart_policy.condition, deploy.restart_policy.max_attempts]
    : restart.split(':');
  if (['always', 'unless-stopped', 'any'].includes(word)) return { when: 'always', isLimited: false };
  return word === 'on-failure' ? { when: word, isLimited: Number(tries) > 0 } : { when: 'no', isLimited: false };
}

/** A released helper exits 0. Under `always`, Docker would keep restarting it, and `up` would never return. */
export function restartOnFailureOnly({ resolved }: Service): Pick<ServiceModel, 'restart' | 'deploy'> {
  return resolved.deploy?.restart_policy
    ? { deploy: { restart_policy: { condition: 'on-failure' } } }
    : { restart: 'on-failure' };
}
