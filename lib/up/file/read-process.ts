import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Flags } from '../../config/arguments.js';
import { splitDependencies } from '../../config/dependencies.js';
import { isOptionName, type Option, type OptionName, OPTIONS, type Settings } from '../../config/options.js';
import type { Entry, Field } from '../../documents/field.js';
import { HOLE } from '../../documents/template.js';
import { IS_EXECUTABLE } from '../../io/form.js';
import type { RunAs, User } from '../../io/spawn.js';
import { errorCause } from '../../log/errors.js';
import { quoted } from '../../log/text.js';
import { STDIN_MODES } from '../../process/members.js';
import { parseName, parseUser, splitLines, splitList } from '../../values/basic.js';
import { joinWords, splitWords } from '../../values/words.js';
import { followRecipe, type Recipe } from '../environment.js';
import { asKey, OWN_NAME, type Plan, type ProcessPlan } from '../plan.js';
import { dollarsOf, readEnv } from './env.js';
import { checkProcessKeys, OUTPUT_STYLES, PROCESS_KEYS } from './keys.js';
import { readProcessSettings } from './settings.js';
import { refuseShellSyntax } from './shell-syntax.js';
import { itemsOf, parseAt, type Scope } from './variables.js';

type Display = Pick<ProcessPlan, 'output' | 'tty' | 'timestamps'>;

/** What a process takes from the file around it. */
interface Surroundings {
  directory: string;
  runAs: ((user: User) => RunAs) | undefined;
  display: Display;
  outline: Plan;
}

export async function readProcess(entry: Entry, scope: Scope, surroundings: Surroundings): Promise<ProcessPlan> {
  const { name, key, value: process } = entry;
  parseAt(key, 'the name of a process', name, parseName);
  if (name === OWN_NAME) key.refuse(`${OWN_NAME} is the name that up goes by: choose another`);
  if (!process.isMapping) key.refuse(`${name} needs keys of its own: put command: under it`);
  checkProcessKeys(process.entries());

  // These two come first, since they add the variables that the other values may use.
  const { directory, outline } = surroundings;
  const { setup, sidecars } = outline;
  const user = await readUser(process.get('user'), scope, !surroundings.runAs);
  const runAs = user && surroundings.runAs?.(user);
  // The env files at the top were read with the rights of `up`, which this user may not be given.
  if (runAs && scope.files.length > 0)
    scope.added = (await followRecipe({ layers: scope.layers, dollars: dollarsOf(scope) }, scope.outer, runAs)).env;
  const isFirst = [...setup, ...sidecars, name][0] === name;
  await readEnv(process, scope, { directory, runAs, mayBeWritten: !isFirst || !process.get('birth-deps').isEmpty });

  const settings = readOptions(process, scope);
  const command = readCommand(process.get('command'), scope);
  if (!command[0]) key.refuse(`${name} has no command: add command:`);

  const path = scope.optionalText(process.get('cwd'));
  const cwd = path === undefined ? undefined : resolve(directory, path);
  // A set-up step may make the directory, and the process's user may have access that `up` lacks.
  const excused = [...(setup.length > 0 && setup[0] !== name ? ['ENOENT'] : []), ...(user ? ['EACCES'] : [])];
  if (cwd !== undefined && !scope.isLeftOut) checkDirectory(process.get('cwd'), cwd, excused);
  return {
    name,
    command,
    env: Object.fromEntries(scope.added),
    recipe: scope.files.length > 0 ? recipeOf(process.get('command'), scope) : undefined,
    cwd,
    user,
    stdin: scope.choice(process.get('stdin'), STDIN_MODES) ?? 'none',
    ...readDisplay(process, scope, surroundings.display),
    settings,
  };
}

/** These keys may stand at the top of the file, and in a process. */
export function readDisplay(owner: Field, scope: Scope, outer: Display): Display {
  const output = scope.choice(owner.get('output'), OUTPUT_STYLES) ?? outer.output;
  const [tty, timestamps] = [scope.switch(owner.get('tty')), scope.switch(owner.get('timestamps'))];
  if (tty && !IS_EXECUTABLE)
    owner.get('tty').refuse('the npm package cannot make a terminal: use the executable, or remove tty');
  if (timestamps && output === 'raw')
    owner.get('timestamps').refuse('raw lines stay as they are, so they get no time: write output: prefix');
  return { output, tty: tty ?? outer.tty, timestamps: timestamps ?? outer.timestamps };
}

function recipeOf(command: Field, scope: Scope): Recipe {
  const written = command.isList ? command.items().map((item) => item.text()) : command.text();
  return { layers: scope.layers, dollars: dollarsOf(scope), command: scope.expands ? written : undefined };
}

async function readUser(value: Field, scope: Scope, isCheck: boolean): Promise<User | undefined> {
  if (value.isEmpty) return undefined;
  // optionalText would take an empty variable for no user, and the process would run as root.
  const text = scope.text(value);
  if (scope.isLeftOut) return undefined;
  const { readAccount } = await import('../../process/account.js');
  const { user, variables } = readAccount(
    parseAt(value, 'user', text.trim(), parseUser),
    (message) => value.refuse(message),
    isCheck,
  );
  for (const [name, variable] of Object.entries(variables)) {
    scope.added.set(name, variable);
    scope.layers.push({ name, value: variable });
  }
  return user;
}

function readCommand(command: Field, scope: Scope): string[] {
  if (command.isEmpty) return [];
  if (command.isList) return command.items().map((item) => scope.text(item, true));
  const { text, fill } = scope.template(command, true);
  const words = parseAt(command, 'command', text, splitWords);
  checkSyntax(command, text, scope, '[sh, -c, "..."]');
  return words.map(fill);
}

/** `text` is a command in `value`, and `inShell` shows how to give one to a shell there. */
function checkSyntax(value: Field, text: string, { expands }: Scope, inShell: string): void {
  refuseShellSyntax(text, {
    refuse: (message) => value.refuse(message),
    inShell,
    forAssignment: (variable) => `set ${variable} under env`,
    // With expand, a variable is a hole by now, and $$ asks for a $.
    forVariable: expands ? undefined : "set expand: true at the top of the file, or put it in 'single quotes'",
    allowsDollar: expands && value.text().includes('$$'),
  });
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
    const items = isOptionName(name) && !PROCESS_KEYS.includes(name) && readOption(name, value, scope);
    if (items) texts[name] = items;
  }
  const refuse = (option: OptionName, message: string): never => process.get(option).refuse(message);
  return readProcessSettings(texts, scope.env, {
    spell: asKey,
    refuse,
    envFiles: scope.files,
    isLeftOut: scope.isLeftOut,
  });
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
      if (head) checkSyntax(item, piece.slice(head.length), scope, `exec:sh -c '...'`);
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
