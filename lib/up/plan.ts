import type { Flags } from '../config/arguments.js';
import type { User } from '../io/user.js';
import type { StdinMode } from '../process/members.js';

/** The name under which `up` itself is in the graveyard. */
export const OWN_NAME = 'epitaph-up';

export type OutputStyle = 'prefix' | 'raw' | 'json';

export interface ProcessPlan {
  name: string;
  command: string[];
  /** What it gets on top of the environment of `up`. */
  env: Record<string, string>;
  /** An absolute path. */
  cwd: string | undefined;
  /** Only where that is not who runs `up`. */
  user: User | undefined;
  stdin: StdinMode;
  output: OutputStyle;
  /** Its own wrap options, with no name and no roles. */
  flags: Flags;
}

/** A process file, read and checked. It is plain data, since a new supervisor takes it from the checkpoint. */
export interface Plan {
  /** Steps that run one after another before the rest. They are among `processes`. */
  setup: string[];
  keystones: string[];
  sidecars: string[];
  stopWhen: 'all' | 'any';
  processes: ProcessPlan[];
}

/** A set-up step is its own keystone, so that one which is stopped half way has failed. */
export function flagsOf({ name, flags }: ProcessPlan, { setup, keystones, sidecars }: Plan): Flags {
  return { ...flags, name: [name], ...(setup.includes(name) ? { keystones: [name] } : { keystones, sidecars }) };
}
