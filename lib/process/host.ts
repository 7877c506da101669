import type { Environment } from '../config/environment.js';
import type { Child } from './child.js';
import type { Members } from './members.js';
import type { Succession } from './succession.js';

/** The process as its caller sees it: under the init, that is the init and not this Node. */
export interface Host {
  readonly form: 'executable' | 'npm';
  /** The file name that we were started under. */
  readonly programName: string;
  /** The arguments after the program's name. */
  readonly args: readonly string[];
  /** The environment that the caller gave, which is the app's. `process.env` is the supervisor's own. */
  readonly env: Environment;
  /** Signals that the caller left ignored. */
  readonly ignoredSignals: readonly number[];
  readonly pid: number;
  /** When the wrapper's own process began, on the monotonic clock. It is the same for every supervisor. */
  readonly startedAt: number;
  /** Where the executable is, or the npm form's script. */
  readonly path: string;
  readonly child: Child;
  readonly succession?: Succession;
  /** Says that only the child needs the working directory, so the wrapper leaves it when it lets go of the rest. */
  forgoDirectory(): void;
  /** For `up`. From here on the supervisor outlives an init that is killed, and calls `onKilled`. */
  openMembers(onKilled: () => void): Promise<Members>;
  /** Ends the process with this code. Never resolves. */
  exit(code: number): Promise<never>;
}
