import type { Readable } from 'node:stream';
import type { Environment } from '../config/environment.js';
import type { Duration } from '../config/values.js';
import type { RunAs, User } from '../io/user.js';
import type { Child } from './child.js';
import type { Succession } from './succession.js';

/** In the order of `enum input` in init/init.h. */
export const STDIN_MODES = ['none', 'open', 'inherit'] as const;
export type StdinMode = (typeof STDIN_MODES)[number];

/** How one process of a group is run. */
export interface MemberSpec {
  /** Its place in the group, which is the same for every supervisor. */
  index: number;
  command: readonly string[];
  /** How its environment differs from ours. Undefined takes a variable away. */
  variables: Environment;
  cwd: string | undefined;
  user: User | undefined;
  stdin: StdinMode;
  /** Its stdout and stderr come to us. Otherwise they are our own. */
  isPiped: boolean;
  /** Its hooks need a pipe of their own. */
  hasHooks: boolean;
  /** It is work that needs no supervisor to end it, so the group's init waits for it even if none can be started. */
  endsByItself: boolean;
  stopSignal: number | 'none';
  gracePeriod: Duration;
}

/** What a process prints on one stream. */
export interface Source {
  stream: Readable;
  isOfHooks?: boolean;
  /** Resolves if its init, having written what an earlier supervisor showed, has nothing for us. */
  foundIdle?: Promise<void>;
  /** Has its init write `bytes` in place of the next `replaces` bytes of the stream. Without an init, we write them. */
  show?: (bytes: Buffer, replaces: number) => Promise<void>;
}

export interface MemberListener {
  /** `fd` is 1 or 2. It may be called again for each start of the child. */
  output(fd: number, source: Source): void;
  /** Its init has not written all that it printed. */
  outputLost: (cause: string) => void;
  /** Its init was killed, and so the child was too. */
  killed(): void;
}

/** One process of a group. The command is the child's whole `args`. */
export interface Member {
  child: Child;
  succession?: Succession;
  /** For its hooks and probes, if it has a user. */
  runAs: RunAs | undefined;
  /** A descriptor for its hooks to print to. */
  hookOutput?: number | undefined;
  /** No child will follow, so its streams may end. What is in them is kept for a new supervisor until `dismiss`. */
  closeOutputs(): void;
  /** Lets its init go, and resolves once that has gone. */
  dismiss(): Promise<void>;
}

/** The processes of a group. `create` and `terminate` take effect with the group's next checkpoint. */
export interface Members {
  create(spec: MemberSpec): void;
  /** Undefined if it could not be created, or its init has gone since. */
  open(spec: MemberSpec, listener: MemberListener): Promise<Member | undefined>;
  /** Each gets a TERM from outside. */
  terminate(): void;
  /** Opens a directory to these users alone. False if that cannot be done there. */
  admit(directory: string, uids: readonly number[]): Promise<boolean>;
}

/** `env`, with these changes made. */
export function withVariables(env: Environment, variables: Environment): Environment {
  return Object.fromEntries(Object.entries({ ...env, ...variables }).filter(([, value]) => value !== undefined));
}
