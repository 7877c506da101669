import { WITHHELD_VARIABLES } from '../config/options.js';
import { withDeadline } from '../io/time.js';
import { Failure, WRAPPER_FAILED } from '../log/errors.js';
import type { TaskResult } from '../machine/events.js';
import type { ChildSetup } from '../process/child.js';
import { type Environment, withVariables } from '../values/basic.js';
import type { CheckpointKeeper } from './checkpoint.js';

/** A stalled volume must not hang the job. */
const READ_TIMEOUT_MS = 30_000;

export interface EnvironmentOptions {
  env: Environment;
  /** What is known before the env files have been read. */
  setup?: ChildSetup | undefined;
  /** Reads the env files, if there are any. */
  readSetup?: (() => Promise<ChildSetup>) | undefined;
}

/** The variables of the latest child, which its hooks and probes get too. */
export class ChildEnvironment {
  /** This object is changed in place, so that every holder sees what the env files last gave. */
  readonly env = Object.create(null) as Record<string, string | undefined>;
  #setup: ChildSetup = { variables: {} };

  constructor(
    private readonly options: EnvironmentOptions,
    private readonly keeper: CheckpointKeeper | undefined,
  ) {
    const saved = keeper?.notesOn('child')[0]?.[1] as SavedSetup | undefined;
    this.#use(saved ? restored(saved) : (options.setup ?? this.#setup));
  }

  get setup(): ChildSetup {
    return this.#setup;
  }

  /** What a child would get if it were started now. */
  async peek(): Promise<Environment> {
    const setup = await this.options.readSetup?.();
    return setup ? withVariables(this.options.env, this.#withoutOptions(setup)) : this.env;
  }

  /** Reads the env files for the next start. */
  async refresh(): Promise<TaskResult> {
    const read = await withDeadline(READ_TIMEOUT_MS, undefined, async () =>
      this.options
        .readSetup?.()
        .catch((error: unknown) => (error instanceof Failure ? error : Promise.reject(error as Error))),
    );
    if (!read.ok) return { failure: { code: WRAPPER_FAILED, message: `cannot read the env files: ${read.error}` } };
    if (read.value instanceof Failure) return { failure: { code: read.value.exitCode, message: read.value.message } };
    if (!read.value) return {};
    this.#use(read.value);
    this.keeper?.note('child', 'setup', { ...read.value, variables: Object.entries(read.value.variables) });
    return {};
  }

  #use(setup: ChildSetup): void {
    this.#setup = { ...setup, variables: this.#withoutOptions(setup) };
    for (const name of Object.keys(this.env)) delete this.env[name];
    Object.assign(this.env, withVariables(this.options.env, this.#setup.variables));
  }

  #withoutOptions({ variables }: ChildSetup): Environment {
    const withheld = WITHHELD_VARIABLES.filter((name) => name in this.options.env);
    return { ...variables, ...Object.fromEntries(withheld.map((name) => [name, undefined])) };
  }
}

/** JSON drops a key whose value is undefined, so the variables are saved as pairs. */
type SavedSetup = Omit<ChildSetup, 'variables'> & { variables: [string, string | null][] };

function restored({ command, variables }: SavedSetup): ChildSetup {
  return { command, variables: Object.fromEntries(variables.map(([name, value]) => [name, value ?? undefined])) };
}
