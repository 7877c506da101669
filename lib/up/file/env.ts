// Reads `env` and `env-file`. dotenv reports no line numbers, skips what it cannot read, and reads some values unlike compose
// and sh. So it gets one assignment at a time, and only those on which all three agree. No message shows any part of a value.
import { accessSync, constants } from 'node:fs';
import { resolve } from 'node:path';
import { parse } from 'dotenv';
import { OPTION_NAMES, variableOf } from '../../config/options.js';
import type { Field } from '../../documents/field.js';
import { oddSpaceAdvice, placeOf, readSource, type Source } from '../../documents/source.js';
import { errorCause, UsageError } from '../../log/errors.js';
import { quoted } from '../../log/text.js';
import { SHARED_OPTIONS } from './keys.js';
import { itemsOf, readTemplate, type Scope } from './variables.js';

/** Adds the `env-file` and then the `env` of the file or of one process to its scope. */
export async function readEnv(owner: Field, scope: Scope, directory: string): Promise<void> {
  for (const item of itemsOf(owner.get('env-file'))) {
    if (item.isMapping) item.refuse('env-file takes paths alone, and each file must exist: write env-file: PATH');
    const path = scope.optionalText(item);
    if (path === undefined || scope.isLeftOut) continue;
    for (const { name, value, refuse } of await readEnvFile(item, directory, path, scope)) {
      checkName(name, refuse);
      scope.added.set(name, value());
    }
  }

  const env = owner.get('env');
  if (env.isList) env.refuse('env must be NAME: VALUE pairs, not a list');
  for (const { name, key, value } of env.entries()) {
    checkName(name, (message) => key.refuse(message));
    scope.added.set(name, value.isEmpty ? '' : scope.text(value));
  }
}

function checkName(name: string, refuse: (message: string) => never): void {
  if (!/^[^=\0]+$/.test(name)) refuse(`${quoted(name)} cannot be the name of a variable: write NAME: VALUE`);
  if (!/^(EPITAPH|KUBEXIT)_/.test(name)) return;
  const option = OPTION_NAMES.find((one) => name === variableOf(one) || name === variableOf(one, 'KUBEXIT'));
  if (option) refuse(`${name} would set a wrap option: ${SHARED_OPTIONS[option] ?? `write ${option}: beside command`}`);
}

const MAX_LENGTH = 1024 * 1024;
const HEAD = String.raw`(?:export[ \t]+)?(?<name>[\w.-]+)(?:[ \t]*=|:(?=[ \t]))(?<gap>[^\S\n]*)`;
const IN_QUOTES = String.raw`'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*"`;
/** A comment, an assignment, or any other line. */
const STATEMENT = new RegExp(String.raw`#[^\n]*|(?=\S)(?:${HEAD}(?<inQuotes>${IN_QUOTES})?)?(?<rest>[^\n]*)`, 'gs');

interface Assignment {
  name: string;
  /** The value is expanded on demand, so that it can use the variables of the lines above. */
  value: () => string;
  refuse: (message: string) => never;
}

/** `item` is the field that names the env file. A file that cannot be read is reported there. */
async function readEnvFile(item: Field, directory: string, path: string, scope: Scope): Promise<Assignment[]> {
  const file = resolve(directory, path);
  try {
    accessSync(file, constants.R_OK);
  } catch (error) {
    item.refuse(
      `cannot read ${quoted(file)} (${errorCause(error)}): give an env file that exists, relative to this file`,
    );
  }
  const source = await readSource(file).catch((error: Error) => item.refuse(error.message));
  if (source.text.length > MAX_LENGTH) item.refuse(`${quoted(file)} is larger than 1 MiB: keep large values in files`);
  return assignmentsIn({ ...source, text: source.text.replace(/\r\n?/g, '\n') }, scope);
}

function assignmentsIn(source: Source, { expands, lookup }: Scope): Assignment[] {
  return [...source.text.matchAll(STATEMENT)].flatMap(({ index, groups = {} }) => {
    const refuse = (message: string): never => {
      throw new UsageError(`${placeOf(source, index)}: ${message}`);
    };
    const { name, gap = '', inQuotes, rest } = groups;
    if (rest === undefined) return [];
    if (name === undefined) {
      const fix = 'write that, start a comment with #, or put quotes round a value of several lines';
      return refuse(`this line is not NAME=VALUE: ${oddSpaceAdvice(rest.split('=')[0] ?? '') ?? fix}`);
    }
    const problem = inQuotes === undefined ? problemOfBare(gap + rest) : problemOfQuoted(inQuotes, rest);
    if (problem) refuse(`the value of ${name} ${problem}`);

    const [text = ''] = Object.values(parse(`NAME=${inQuotes ?? rest}`));
    const hasVariable = !inQuotes?.startsWith("'") && /\$[a-z_{$]/i.test(text);
    const value = (): string => {
      if (!hasVariable) return text;
      if (!expands) return refuse(`the value of ${name} has a $: put it in single quotes, or set expand: true`);
      const template = readTemplate(text, { lookup, refuse, mayBeSecret: true });
      return template.fill(template.text);
    };
    return [{ name, value, refuse }];
  });
}

function problemOfBare(text: string): string | undefined {
  if (/^\s*['"]/.test(text)) return 'has no closing quote: add it';
  if (/^\s*[`‘’“”„]/.test(text)) return `starts with a quote that is not ' or ": use one of these`;
  if (/^(?:[^#]*[^#\s])?#/.test(text)) return 'has a #: put the value in single quotes, or a space before a comment';
  return undefined;
}

function problemOfQuoted(inQuotes: string, rest: string): string | undefined {
  if (!/^\s*(#|$)/.test(rest))
    return 'goes on after its closing quote: put one pair round it, of a kind that is not in it';
  if (inQuotes.startsWith('"') && /\\[abftv0$"\\]/.test(inQuotes))
    return String.raw`has an escape other than \n and \r: put it in single quotes, and write it as it is meant`;
  return undefined;
}
