import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Flags } from '../../config/arguments.js';
import { isOptionName } from '../../config/options.js';
import { parseName } from '../../config/values.js';
import { splitWords } from '../../config/words.js';
import type { Entry, Value } from '../../documents/value.js';
import type { User } from '../../io/user.js';
import { errorCause } from '../../log/errors.js';
import { quoted } from '../../log/text.js';
import { STDIN_MODES } from '../../process/members.js';
import { type OutputStyle, OWN_NAME, type ProcessPlan } from '../plan.js';
import { findUnknownKey, OUTPUT_STYLES, PROCESS_KEYS, PROCESS_OPTIONS } from './keys.js';
import { readEnv } from './read-env.js';
import { readOption } from './read-option.js';
import { parseAt, type Scope } from './scope.js';
import { refuseShellSyntax } from './shell-syntax.js';

const KNOWN_KEYS = [...PROCESS_KEYS, ...PROCESS_OPTIONS];

/** What a process takes from the file around it. */
export interface Surroundings {
  directory: string;
  isCheck: boolean;
  output: OutputStyle;
  setup: readonly string[];
}

export async function readProcess(entry: Entry, scope: Scope, surroundings: Surroundings): Promise<ProcessPlan> {
  const { name, key, value: process } = entry;
  parseAt(key, 'the name of a process', name, parseName);
  if (name === OWN_NAME) key.refuse(`${OWN_NAME} is the name that up goes by: choose another`);
  if (!process.isMapping) key.refuse(`${name} needs keys of its own: put command: under it`);
  const unknown = findUnknownKey(process.entries(), KNOWN_KEYS);
  if (unknown) (await import('./unknown-key.js')).refuseProcessKey(unknown);

  // These two come first, since they add the variables that the other values may use.
  const user = await readUser(process.get('user'), scope, surroundings.isCheck);
  await readEnv(process, scope, surroundings.directory);

  const flags: Flags = {};
  for (const { name: option, value } of process.entries()) {
    if (!isOptionName(option)) continue;
    const items = readOption(option, value, scope);
    if (items) flags[option] = items;
  }
  const command = readCommand(process.get('command'), scope);
  if (!command[0]) key.refuse(`${name} has no command: add command:`);

  const { directory, setup } = surroundings;
  const path = scope.optionalText(process.get('cwd'));
  const cwd = path === undefined ? undefined : resolve(directory, path);
  // A set-up step may make the directory, and another user may be let in where we are not.
  const excused = [...(setup.length > 0 && setup[0] !== name ? ['ENOENT'] : []), ...(user ? ['EACCES'] : [])];
  if (cwd !== undefined && !scope.isLeftOut) checkDirectory(process.get('cwd'), cwd, excused);
  return {
    name,
    command,
    env: Object.fromEntries(scope.added),
    cwd,
    user,
    stdin: scope.choice(process.get('stdin'), STDIN_MODES) ?? 'none',
    output: scope.choice(process.get('output'), OUTPUT_STYLES) ?? surroundings.output,
    flags,
  };
}

async function readUser(value: Value, scope: Scope, isCheck: boolean): Promise<User | undefined> {
  if (value.isEmpty) return undefined;
  // Not optionalText: an empty variable must not leave the process to run as root.
  const text = scope.text(value);
  if (scope.isLeftOut) return undefined;
  const { user, variables } = (await import('./read-user.js')).readUser(value, text, isCheck);
  for (const [name, variable] of Object.entries(variables)) scope.added.set(name, variable);
  return user;
}

function readCommand(command: Value, scope: Scope): string[] {
  if (command.isEmpty) return [];
  if (command.isList) return command.items().map((item) => scope.text(item));
  const { text, fill } = scope.template(command);
  const words = parseAt(command, 'command', text, splitWords);
  refuseShellSyntax(command, text, scope, '[sh, -c, "..."]');
  return words.map(fill);
}

function checkDirectory(cwd: Value, path: string, excused: readonly string[]): void {
  try {
    // The dot makes it fail for a file, and for a directory that may not be entered.
    statSync(`${path}/.`);
  } catch (error) {
    const cause = errorCause(error);
    if (excused.includes(cause)) return;
    cwd.refuse(`cannot enter ${quoted(path)} (${cause}): give a directory that exists, relative to this file`);
  }
}
