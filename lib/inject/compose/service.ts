import { isDeepStrictEqual } from 'node:util';
import { type OptionName, variableOf } from '../../config/options.js';
import { parseDuration } from '../../config/values.js';
import { UsageError } from '../../log/errors.js';
import { readServiceExtension, type ServiceExtension } from './extension.js';
import { type Edge, hasVariable, plain, type Project, type ServiceModel } from './model.js';

/** Docker's time from the stop signal to KILL. */
const DEFAULT_GRACE_MS = 10_000;

/** Warnings that differ only in their service are printed as one. */
export type Warn = (message: string, service?: string) => void;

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

/** One service of a project, in each of the project's forms. */
export class Service {
  readonly written: ServiceModel;
  readonly resolved: ServiceModel;
  readonly extension: ServiceExtension;
  readonly edges: ReadonlyMap<string, Edge>;
  /** What its wrapper would read if nothing were derived. */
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
      this.env[variable] = plain(text ?? '');
    for (const [option, text] of this.extension.options)
      if (!hasVariable(text)) this.env[variableOf(option)] = plain(text);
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

  /** A part as it was written, for the output. It has to mean the same in an override file. */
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

/** Reads a duration that compose has checked. */
export function durationMs(text: string | undefined): number | undefined {
  const duration = text === undefined || text.startsWith('-') ? 'never' : parseDuration(text);
  return duration === 'never' ? undefined : duration;
}
