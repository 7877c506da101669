import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Flags } from '../../config/arguments.js';
import { isOptionName, OPTION_NAMES, type OptionName, OPTIONS, variableOf } from '../../config/options.js';
import { badValue } from '../../config/settings.js';
import { splitWords } from '../../config/words.js';
import { BadValue, parseName, splitLines } from '../../config/values.js';
import { oddSpaceAdvice } from '../../documents/source.js';
import { type Entry, type Value } from '../../documents/value.js';
import { errorCause } from '../../log/errors.js';
import { suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import { OWN_NAME, type ProcessPlan } from '../plan.js';
import { EXTENSION_KEY, PROCESS_KEYS, PROCESS_OPTIONS, SHARED_OPTIONS } from './keys.js';

export function readProcess({ name, key, value: process }: Entry, directory: string): ProcessPlan {
  parseAt(key, 'the name of a process', parseName);
  if (name === OWN_NAME) key.refuse(`${OWN_NAME} is the name that up goes by: choose another`);
  if (!process.isMapping) key.refuse(`${name} needs keys of its own: put command: under it`);
  const flags: Flags = {};
  for (const { name: option, key: where, value } of process.entries()) {
    if (PROCESS_KEYS.includes(option) || EXTENSION_KEY.test(option)) continue;
    if (!isOptionName(option)) {
      return where.refuse(
        `unknown key ${quoted(option)}${suggestOneOf(option, [...PROCESS_KEYS, ...PROCESS_OPTIONS])}`,
      );
    }
    if (SHARED_OPTIONS[option]) where.refuse(`a process cannot set ${option}: ${SHARED_OPTIONS[option]}`);
    if (!value.isEmpty) flags[option] = readOption(option, value);
  }
  const command = readCommand(process.get('command'));
  if (!command[0]) key.refuse(`${name} has no command: add command:`);
  return {
    name,
    command,
    env: readEnv(process.get('env')),
    cwd: readCwd(process.get('cwd'), directory),
    user: undefined,
    stdin: 'none',
    output: 'prefix',
    flags,
  };
}

function readOption(option: OptionName, value: Value): string[] {
  const { shape } = OPTIONS[option];
  if (shape !== 'single' && value.isList) return value.items().map(textOf);
  return shape === 'lines' ? splitLines(textOf(value)) : [textOf(value)];
}

function readCommand(command: Value): string[] {
  if (command.isEmpty) return [];
  if (command.isList) return command.items().map(textOf);
  const words = parseAt(command, 'command', splitWords);
  // Run as it stands, `true && test` would succeed without its second half.
  const unquoted = command.text().replace(/\\.|'[^']*'|"(?:\\.|[^"\\])*"/gs, '_');
  const advice = oddSpaceAdvice(unquoted);
  if (advice) command.refuse(`the command would not be split where it seems to be: ${advice}, or put it in quotes`);
  const operator = /[;&|<>]+/.exec(unquoted)?.[0] ?? (unquoted.trim().includes('\n') ? 'a line break' : undefined);
  if (operator)
    command.refuse(
      `no shell runs the command, so ${operator} would do nothing: write [sh, -c, "..."], or put it in quotes`,
    );
  return words;
}

function readEnv(env: Value): Record<string, string> {
  if (env.isList) env.refuse('env must be NAME: VALUE pairs, not a list');
  const pairs = env.entries().map(({ name, key, value }) => {
    if (!/^[^=\0]+$/.test(name)) key.refuse(`${quoted(name)} cannot be the name of a variable: write NAME: VALUE`);
    const option = OPTION_NAMES.find((one) => name === variableOf(one) || name === variableOf(one, 'KUBEXIT'));
    if (option)
      key.refuse(`${name} would set a wrap option: ${SHARED_OPTIONS[option] ?? `write ${option}: beside command`}`);
    return [name, value.isEmpty ? '' : textOf(value)] as const;
  });
  return Object.fromEntries(pairs);
}

function readCwd(cwd: Value, directory: string): string | undefined {
  if (cwd.isEmpty) return undefined;
  const path = resolve(directory, textOf(cwd));
  try {
    // The dot makes it fail for a file, and for a directory that may not be entered.
    statSync(`${path}/.`);
  } catch (error) {
    cwd.refuse(
      `cannot enter ${quoted(path)} (${errorCause(error)}): give a directory that exists, relative to this file`,
    );
  }
  return path;
}

function textOf(value: Value): string {
  const text = value.text();
  return text.includes('\0')
    ? value.refuse(`${value.label} holds a NUL, which no process can be given: remove it`)
    : text;
}

function parseAt<Result>(value: Value, label: string, parse: (text: string) => Result): Result {
  try {
    return parse(textOf(value));
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    return value.refuse(badValue(label, value.text(), error.message));
  }
}
