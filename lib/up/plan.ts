import type { Settings } from '../config/options.js';
import { type Reading, readSettings, withSettings } from '../config/settings.js';
import type { User } from '../io/spawn.js';
import { printable } from '../log/text.js';
import type { StdinMode } from '../process/members.js';
import type { Recipe } from './environment.js';

/** The name of the tombstone of `up` itself. */
export const OWN_NAME = 'epitaph-up';

export interface ProcessPlan {
  name: string;
  command: string[];
  /** The variables that are added to the environment of `up`. */
  env: Record<string, string>;
  /** With env files, how to work `env` and `command` out again for each start. */
  recipe?: Recipe | undefined;
  /** An absolute path. */
  cwd: string | undefined;
  /** Undefined if the process runs as the same user as `up`. */
  user: User | undefined;
  stdin: StdinMode;
  output: 'prefix' | 'raw' | 'json';
  /** Whether its outputs are terminals. Undefined leaves that to the outputs of `up`. */
  tty: boolean | undefined;
  timestamps: boolean;
  /** The options of its wrapper that the file gives or the planner derives, except for the name and the roles. */
  settings: Partial<Settings>;
}

export const PROCESS_DEFAULTS = {
  env: {},
  cwd: undefined,
  user: undefined,
  stdin: 'none',
  output: 'prefix',
  tty: undefined,
  timestamps: false,
} as const satisfies Partial<ProcessPlan>;

/** Whether the process's output passes through `up`. Otherwise the process writes to the outputs of `up` itself. */
export function isRelayed({ output, tty, settings }: ProcessPlan): boolean {
  return output !== 'raw' || tty !== undefined || awaitedTexts(settings).length > 0;
}

export function awaitedTexts({ ready = [] }: Partial<Settings>): string[] {
  return ready.flatMap((probe) => (probe.kind === 'log' ? probe.text : []));
}

/** A process file, read and checked. It is plain data, since the init keeps it for the next supervisor. */
export interface Plan {
  /** Steps that run one after another before the rest. They are among `processes`. */
  setup: string[];
  keystones: string[];
  sidecars: string[];
  stopWhen: 'all' | 'any';
  processes: ProcessPlan[];
}

/** Messages name an option by its key in the file. */
export const asKey = (option: string): string => option;

const DEFAULTS = readSettings({}, {}, [], asKey);

/** All the options of a process's wrapper. */
export function readingOf(
  { name, settings }: ProcessPlan,
  { setup, keystones, sidecars }: Plan,
  spell: Reading['spell'] = asKey,
): Reading {
  // A set-up step is its own keystone, so a step that is stopped half way has failed.
  const roles = setup.includes(name) ? { keystones: [name], sidecars: [] } : { keystones, sidecars };
  return withSettings({ ...DEFAULTS, spell }, { ...settings, name, ...roles });
}

/** One line for each process that would run, in the order in which their roles start them. */
export function describePlan({ processes, setup, keystones, sidecars }: Plan): string {
  const ordered = [...setup, ...sidecars];
  const rank = (name: string): number => (ordered.includes(name) ? ordered.indexOf(name) : ordered.length);
  const roles = Object.entries({ setup, keystone: keystones, sidecar: sidecars });
  const width = Math.max(...processes.map(({ name }) => name.length));
  return processes
    .toSorted((a, b) => rank(a.name) - rank(b.name))
    .map(({ name, command, user }) => {
      const role = roles.find(([, names]) => names.includes(name))?.[0] ?? '-';
      const as = user ? `  as ${user.uid}:${user.gid}` : '';
      return `${name.padEnd(width)}  ${role.padEnd('keystone'.length)}  ${printable(JSON.stringify(command).replaceAll('\\u0000', '…'))}${as}\n`;
    })
    .join('');
}
