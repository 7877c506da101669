import type { Readable } from 'node:stream';
import type { RunAs, User } from '../io/spawn.js';
import type { Duration } from '../values/basic.js';
import type { Child } from './child.js';
import type { Recovery } from './recovery.js';

/** The order matches `enum input` in init/init.h. */
export const STDIN_MODES = ['none', 'open', 'inherit'] as const;
export type StdinMode = (typeof STDIN_MODES)[number];

/** How one process of a group is run. */
export interface MemberSpec {
  /** Its place in the group, which is the same for every supervisor. */
  index: number;
  graveyard: string;
  cwd: string | undefined;
  user: User | undefined;
  stdin: StdinMode;
  /** Its stdout and stderr are pipes that `up` reads. Otherwise it inherits those of `up`. */
  isPiped: boolean;
  /** The streams that get a terminal in place of a pipe, and its size. */
  terminal: { stdout: boolean; stderr: boolean; columns: number; rows: number };
  /** Its hooks need a pipe of their own. */
  hasHooks: boolean;
  /** It ends without being stopped, so the group's init waits for it even if no supervisor can be started. */
  endsByItself: boolean;
  stopSignal: number | 'none';
  gracePeriod: Duration;
}

/** What a process prints on one stream. */
export interface OutputSource {
  stream: Readable;
  isHookOutput?: boolean;
  /** Resolves with the end of what the member wrote by itself while it had no supervisor. */
  missed?: Promise<Buffer>;
  /**
   * Resolves if the member has no output waiting when this supervisor connects, once it has finished any earlier write.
   */
  nothingPending?: Promise<void>;
  /**
   * Makes the member write `bytes` in place of the next `replaces` bytes of the stream. The npm package has no members, so
   * there the caller writes.
   */
  show?: (bytes: Buffer, replaces: number) => Promise<void>;
}

export interface MemberListener {
  /** `fd` is 1 or 2. This may be called again for each start of the child. */
  output(fd: number, source: OutputSource): void;
  /** The member could not write some of the process's output. */
  outputLost: (cause: string) => void;
  /** The member was killed, and so its child was too. */
  killed(): void;
}

/** A _member_ is the init of one process of `up`. In the npm package, this Node plays that part for every process. */
export interface Member {
  child: Child;
  recovery?: Recovery;
  /** How to run the process's hooks and probes as its user, if it has one. */
  runAs: RunAs | undefined;
  /** A descriptor for its hooks to print to. */
  hookOutput?: number | undefined;
  /**
   * Lets the output streams end, since no child will follow. The member keeps unwritten output for a new supervisor
   * until `dismiss`.
   */
  closeOutputs(): void;
  /** Tells the member to exit, and resolves once it has. */
  dismiss(): Promise<void>;
}

/** The processes of a group. `create` and `terminate` take effect with the group's next checkpoint. */
export interface Members {
  create(spec: MemberSpec): void;
  /** Resolves with undefined if the member could not be created, or has ended since. */
  open(spec: MemberSpec, listener: MemberListener): Promise<Member | undefined>;
  /** Sends TERM to every member, as if it had come from outside. */
  terminate(): void;
  /** Opens a directory to these users alone. Resolves with false if the file system does not allow that. */
  grantAccess(directory: string, uids: readonly number[]): Promise<boolean>;
}
