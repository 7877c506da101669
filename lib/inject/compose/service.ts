import { isDeepStrictEqual } from 'node:util';
import { type OptionName, variableOf } from '../../config/options.js';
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
  }

  get edges(): ReadonlyMap<string, Edge> {
    return new Map(Object.entries(this.resolved.depends_on ?? {}));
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
