// dotenv reads the values. It knows no lines, skips what it cannot read, and reads some values unlike compose and sh,
// so it is given one assignment at a time, and only those on which they agree. No message shows any part of a value.
import { accessSync, constants } from 'node:fs';
import { resolve } from 'node:path';
import { parse } from 'dotenv';
import { oddSpaceAdvice, placeOf, readSource, type Source } from '../../documents/source.js';
import type { Value } from '../../documents/value.js';
import { errorCause, UsageError } from '../../log/errors.js';
import { quoted } from '../../log/text.js';
import type { Scope } from './scope.js';

const MAX_LENGTH = 1024 * 1024;
const HEAD = String.raw`(?:export[ \t]+)?(?<name>[\w.-]+)(?:[ \t]*=|:(?=[ \t]))(?<gap>[^\S\n]*)`;
const IN_QUOTES = String.raw`'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*"`;
/** A comment, an assignment, or any other line. */
const STATEMENT = new RegExp(String.raw`#[^\n]*|(?=\S)(?:${HEAD}(?<inQuotes>${IN_QUOTES})?)?(?<rest>[^\n]*)`, 'gs');

export interface Assignment {
  name: string;
  /** Expanded when it is asked for, so that it can use the lines above it. */
  value: () => string;
  refuse: (message: string) => never;
}

/** `item` is where the process file names it. */
export async function readEnvFile(item: Value, directory: string, path: string, scope: Scope): Promise<Assignment[]> {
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

function assignmentsIn(source: Source, { expander, lookup }: Scope): Assignment[] {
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
      if (!expander) return refuse(`the value of ${name} has a $: put it in single quotes, or set expand: true`);
      const template = expander.readTemplate(text, { lookup, refuse, mayBeSecret: true });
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
