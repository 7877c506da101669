import type { RunAs, User } from '../io/spawn.js';
import type { Environment } from '../values/basic.js';
import type { Child } from './child.js';
import type { Members } from './members.js';
import type { Recovery } from './recovery.js';

/** The wrapper's process as its caller sees it. In the executable that is the init, and not this Node. */
export interface Host {
  readonly form: 'executable' | 'npm';
  /** The file name that epitaph was started under. */
  readonly programName: string;
  /** The arguments after the program's name. */
  readonly args: readonly string[];
  /** The environment that the caller gave, which is the app's. `process.env` is the supervisor's own. */
  readonly env: Environment;
  /** Signals that the caller left ignored. */
  readonly ignoredSignals: readonly number[];
  readonly pid: number;
  /** When the wrapper's process began, on the monotonic clock. The value is the same for every supervisor. */
  readonly startedAt: number;
  /** The path of the executable, or of the npm package's script. */
  readonly path: string;
  /** The path by which to run the init's tools: see init/user.c. The npm package has none. */
  readonly init?: (() => string) | undefined;
  readonly child: Child;
  readonly recovery?: Recovery;
  runAs(user: User): RunAs;
  /** Says that only the child needs the working directory, so that `Child.letGo` also leaves the directory. */
  markDirectoryUnused(): void;
  /** For `up`. After this call, a supervisor whose init is killed calls `onKilled` and does not exit by itself. */
  openMembers(onKilled: () => void): Promise<Members>;
  /** Ends the process with this code. Never resolves. */
  exit(code: number): Promise<never>;
}
