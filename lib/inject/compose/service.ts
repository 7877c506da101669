import { isDeepStrictEqual } from 'node:util';
import { splitDependencies } from '../../config/dependencies.js';
import { type OptionName, variableOf } from '../../config/options.js';
import { splitLines } from '../../config/values.js';
import { UsageError } from '../../log/errors.js';
import { readServiceExtension, type ServiceExtension } from './extension.js';
import { type Edge, hasVariable, plain, type Project, type ServiceModel } from './model.js';

export type Warn = (message: string) => void;

/** One service of a project, in each of the project's forms. */
export class Service {
  readonly written: ServiceModel;
  readonly resolved: ServiceModel;
  readonly extension: ServiceExtension;
  /** What its wrapper would read if inject derived nothing. */
  readonly env: Record<string, string> = {};
  /** The services that its birth-deps name as NAME:succeeded. Compose waits for these: see ends.ts. */
  readonly steps: readonly string[];
  /** Its other birth-deps, as they were written. */
  readonly otherBirthDeps: string;
  private readonly restated: ServiceModel;

  constructor(
    readonly name: string,
    private readonly project: Project,
  ) {
    this.written = project.written.services?.[name] ?? {};
    this.resolved = project.resolved.services?.[name] ?? {};
    this.restated = project.restated.services?.[name] ?? {};
    this.extension = readServiceExtension(this.written['x-epitaph'], `${project.label}: ${name}`);
    for (const [variable, text] of Object.entries(this.restated.environment ?? {}))
      this.env[variable] = plain(text ?? '');
    for (const [option, text] of this.extension.options)
      if (!hasVariable(text)) this.env[variableOf(option)] = plain(text);

    const variable = variableOf('birth-deps');
    const others = Object.keys(project.resolved.services ?? {}).filter((other) => other !== name);
    const written = this.extension.options.get('birth-deps') ?? writtenVariable(this.written, variable);
    ({ steps: this.steps, rest: this.otherBirthDeps } = splitOffSuccesses(written, others));
    this.env[variable] = splitOffSuccesses(this.env[variable] ?? '', this.steps).rest;
  }

  get edges(): ReadonlyMap<string, Edge> {
    return new Map(Object.entries({ ...this.resolved.depends_on, ...this.edgesToSteps }));
  }

  /** If an edge were not required, compose would only warn of a failure. */
  get edgesToSteps(): Record<string, Edge> {
    const edge: Edge = { condition: 'service_completed_successfully', required: true };
    return Object.fromEntries(this.steps.map((step) => [step, { ...edge }]));
  }

  /** Whether the user has set this option, in `x-epitaph` or in the environment. */
  sets(option: OptionName): boolean {
    return Boolean(this.env[variableOf(option)]?.trim());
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

/** Compose leaves a list of NAME=VALUE as a list when it does not fill in variables. */
function writtenVariable({ environment }: ServiceModel, name: string): string {
  if (!Array.isArray(environment)) return environment?.[name] ?? '';
  return (environment as string[]).findLast((line) => line.startsWith(`${name}=`))?.slice(name.length + 1) ?? '';
}

/** Takes the successes of these services out of a list of birth dependencies, which may hold variables. */
function splitOffSuccesses(text: string, services: readonly string[]): { steps: string[]; rest: string } {
  const stepOf = (item: string): string | undefined =>
    services.find((name) => name === /^(.*):succeeded$/i.exec(item)?.[1]);
  const lines = splitLines(text).map(splitDependencies);
  // A comma may be part of a variable's default, so it stays a comma.
  const rest = lines.map((items) => items.filter((item) => !stepOf(item)).join(',')).filter(Boolean);
  return { steps: lines.flat().flatMap((item) => stepOf(item) ?? []), rest: rest.join('\n') };
}
