import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Flags } from '../../config/arguments.js';
import { splitDependencies } from '../../config/dependencies.js';
import { isOptionName, type Option, type OptionName, OPTIONS, type Settings } from '../../config/options.js';
import { givenSettings, readSettings } from '../../config/settings.js';
import type { Entry, Field } from '../../documents/field.js';
import type { User } from '../../io/spawn.js';
import { errorCause } from '../../log/errors.js';
import { quoted } from '../../log/text.js';
import { STDIN_MODES } from '../../process/members.js';
import { parseName, splitLines, splitList } from '../../values/basic.js';
import { joinWords, splitWords } from '../../values/words.js';
import { asKey, type OutputStyle, OWN_NAME, type ProcessPlan } from '../plan.js';
import { readEnv } from './env.js';
import { checkProcessKeys, OUTPUT_STYLES } from './keys.js';
import { refuseShellSyntax } from './shell-syntax.js';
import { HOLE, itemsOf, parseAt, type Scope } from './variables.js';

/** What a process takes from the file around it. */
interface Surroundings {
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
  checkProcessKeys(process.entries());

  // These two come first, since they add the variables that the other values may use.
  const user = await readUser(process.get('user'), scope, surroundings.isCheck);
  await readEnv(process, scope, surroundings.directory);

  const settings = readOptions(process, scope);
  const command = readCommand(process.get('command'), scope);
  if (!command[0]) key.refuse(`${name} has no command: add command:`);

  const { directory, setup } = surroundings;
  const path = scope.optionalText(process.get('cwd'));
  const cwd = path === undefined ? undefined : resolve(directory, path);
  // A set-up step may make the directory, and the process's user may have access that `up` lacks.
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
    settings,
  };
}

async function readUser(value: Field, scope: Scope, isCheck: boolean): Promise<User | undefined> {
  if (value.isEmpty) return undefined;
  // optionalText would take an empty variable for no user, and the process would run as root.
  const text = scope.text(value);
  if (scope.isLeftOut) return undefined;
  const { user, variables } = (await import('./user.js')).readUser(value, text, isCheck);
  for (const [name, variable] of Object.entries(variables)) scope.added.set(name, variable);
  return user;
}

function readCommand(command: Field, scope: Scope): string[] {
  if (command.isEmpty) return [];
  if (command.isList) return command.items().map((item) => scope.text(item));
  const { text, fill } = scope.template(command);
  const words = parseAt(command, 'command', text, splitWords);
  refuseShellSyntax(command, text, scope, '[sh, -c, "..."]');
  return words.map(fill);
}

function checkDirectory(cwd: Field, path: string, excused: readonly string[]): void {
  try {
    // The dot makes the call fail for a file, and for a directory that may not be entered.
    statSync(`${path}/.`);
  } catch (error) {
    const cause = errorCause(error);
    if (excused.includes(cause)) return;
    cwd.refuse(`cannot enter ${quoted(path)} (${cause}): give a directory that exists, relative to this file`);
  }
}

function readOptions(process: Field, scope: Scope): Partial<Settings> {
  const texts: Flags = {};
  for (const { name, value } of process.entries()) {
    const items = isOptionName(name) && readOption(name, value, scope);
    if (items) texts[name] = items;
  }
  // Only the options that the file sets are read, so the EPITAPH_* variables of `up` do not reach its processes.
  const reading = readSettings(texts, scope.env, Object.keys(texts) as OptionName[], asKey);
  for (const { option, message } of reading.problems) process.get(option).refuse(message);
  return givenSettings(reading);
}

/** Returns the option's items, with their variables expanded. Undefined leaves the option at its default. */
function readOption(name: OptionName, value: Field, scope: Scope): string[] | undefined {
  const { shape, split = splitList }: Option = OPTIONS[name];
  if (shape === 'single' || value.isEmpty) {
    const text = scope.optionalText(value);
    return text === undefined ? undefined : [text];
  }
  return itemsOf(value).flatMap((item) => {
    const { text, fill } = scope.template(item);
    const lines = shape === 'lines' && !value.isList ? splitLines(text) : [text];
    const pieces = shape === 'list' ? split(text) : lines;
    for (const piece of pieces) {
      const head = headOfCommand(name, piece);
      if (head) refuseShellSyntax(item, piece.slice(head.length), scope, `exec:sh -c '...'`);
    }
    if (!text.includes(HOLE)) return lines;
    return pieces.flatMap((piece) => {
      const filled = fillItem(name, item, piece.trim(), fill);
      if (shape === 'list' && split(filled).length > 1)
        item.refuse(`a variable in ${name} holds several items, and is never split: give each a variable of its own`);
      return filled === '' || filled.includes(HOLE) ? [] : [filled];
    });
  });
}

/** The command of a probe or an action is split into words when the option is parsed, so a variable in it is put in quotes. */
function fillItem(name: OptionName, item: Field, piece: string, fill: (piece: string) => string): string {
  const head = headOfCommand(name, piece);
  const filled = fill(head ?? piece);
  if (headOfCommand(name, filled) !== (head && filled))
    item.refuse(
      `a variable in ${name} holds a whole command, and is never split: write exec: and its words in the file`,
    );
  if (head === undefined) return filled;
  return filled + joinWords(parseAt(item, name, piece.slice(head.length), splitWords).map(fill));
}

/** The start of an item up to and including `exec:`, or undefined if the item has no command. */
function headOfCommand(name: OptionName, item: string): string | undefined {
  const { shape, split, placeholder }: Option = OPTIONS[name];
  if (shape === 'list' && split !== splitDependencies) return undefined;
  return (placeholder.includes('=') ? /^.*?=\s*exec:/is : /^\s*exec:/i).exec(item)?.[0];
}
