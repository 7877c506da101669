// Reads an env file. dotenv reports no line numbers, skips what it cannot read, and reads some values unlike compose and sh.
// So it gets one assignment at a time, and only those on which all three agree. No message shows any part of a value.
import { statSync } from 'node:fs';
import { parse } from 'dotenv';
import { OPTION_NAMES, type OptionName, variableOf } from '../config/options.js';
import { mayRedirect, readAs } from '../io/as-user.js';
import type { RunAs } from '../io/spawn.js';
import { attempt, errorCause, UsageError } from '../log/errors.js';
import { quoted } from '../log/text.js';
import { callersPath, isDescriptorPath } from '../process/tree/procfs.js';
import { decodeSource, oddSpaceAdvice, placeOf, type Source } from './source.js';
import { type Lookup, readTemplate } from './template.js';

const MAX_BYTES = 1024 * 1024;
const HEAD = String.raw`(?:export[ \t]+)?(?<name>[\w.-]+)(?:[ \t]*=|:(?=[ \t]))(?<gap>[^\S\n]*)`;
const IN_QUOTES = String.raw`'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*"`;
/** A comment, an assignment, or any other line. */
const STATEMENT = new RegExp(String.raw`#[^\n]*|(?=\S)(?:${HEAD}(?<inQuotes>${IN_QUOTES})?)?(?<rest>[^\n]*)`, 'gs');

/**
 * What a $NAME outside single quotes means. Other programs disagree on it, so it is refused unless the user has chosen.
 * `expandable` refuses it too, and says how to choose.
 */
export type Dollars = 'refused' | 'expandable' | 'expanded' | 'literal';

interface EnvFileOptions {
  dollars: Dollars;
  lookup?: Lookup;
  /** The caller keeps the values, and does not read the file again. */
  isReadOnce?: boolean;
  /** The user that gets the variables. */
  runAs: RunAs | undefined;
  /** How to set a wrap option, which an env file cannot. */
  adviceOnOption: (option: OptionName) => string;
}

/** The file as a whole cannot be used, so the message has no line. */
export class UnreadableEnvFile extends UsageError {
  constructor(
    path: string,
    readonly why: string,
    fix: string,
  ) {
    super(`cannot read the env file ${quoted(path)} (${why}): ${fix}`);
  }
}

/** Adds the file's variables one by one, so that `lookup` can see those of the lines above. */
export async function addEnvFile(path: string, env: Map<string, string>, options: EnvFileOptions): Promise<void> {
  const { dollars, lookup, adviceOnOption } = options;
  const source = decodeSource(path, await readBytes(path, options));
  for (const { name, text, hasVariable, refuse } of assignmentsIn(
    { ...source, text: source.text.replace(/\r\n?/g, '\n') },
    dollars === 'literal',
  )) {
    const option = optionSetBy(name);
    if (option) refuse(`${name} would set an option of epitaph: ${adviceOnOption(option)}`);
    if (hasVariable && (dollars === 'refused' || dollars === 'expandable'))
      refuse(
        `the value of ${name} has a $: put it in single quotes${dollars === 'expandable' ? ', or set expand: true' : ''}`,
      );
    const template = hasVariable && dollars === 'expanded' && readTemplate(text, { lookup, refuse, mayBeSecret: true });
    env.set(name, template ? template.fill(template.text) : text);
  }
}

/** Whether a second reading may give something else although nobody has written the file. */
export function isPipe(path: string): boolean {
  if (isDescriptorPath(path)) return true;
  const stats = attempt(() => statSync(path));
  return stats !== undefined && !stats.isFile() && !stats.isDirectory() && path !== '/dev/null';
}

export function optionSetBy(name: string): OptionName | undefined {
  if (!/^(EPITAPH|KUBEXIT)_/.test(name)) return undefined;
  return OPTION_NAMES.find((one) => name === variableOf(one) || name === variableOf(one, 'KUBEXIT'));
}

/**
 * A secret that only root may read is passed on to the user. But a user who could put a link in the file's place would
 * choose which of root's files that is, so such a path is read with the user's own rights.
 */
async function readBytes(path: string, { runAs, isReadOnce }: EnvFileOptions): Promise<Buffer> {
  let fix = 'give a file that exists by the time that the command starts';
  try {
    if (!isReadOnce && isPipe(path)) {
      fix = 'give a regular file, since it is read again at each start';
      throw new Error('it is a pipe or a device');
    }
    const file = callersPath(path);
    if (statSync(file).isDirectory()) throw new Error('it is a directory');
    const asUser = runAs && !isDescriptorPath(path) && mayRedirect(runAs.user.uid, path);
    fix = asUser
      ? `let user ${runAs.user.uid} read it, or move it where that user cannot replace it`
      : 'let this user read it';
    const bytes = await readAs(asUser ? runAs : undefined, file, MAX_BYTES);
    fix = 'keep large values in files of their own';
    if (bytes.length > MAX_BYTES) throw new Error('it is larger than 1 MiB');
    return bytes;
  } catch (error) {
    throw new UnreadableEnvFile(path, errorCause(error), fix);
  }
}

interface Assignment {
  name: string;
  text: string;
  hasVariable: boolean;
  refuse: (message: string) => never;
}

/** With `isLiteral`, a # inside a word belongs to the value, as it does for foreman. */
function assignmentsIn(source: Source, isLiteral: boolean): Assignment[] {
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
    if (isLiteral && inQuotes === undefined && gap === '' && /^[^\s'"`]*#\S*\s*$/.test(rest))
      return [{ name, text: rest.trim(), hasVariable: false, refuse }];
    const problem = inQuotes === undefined ? problemOfBare(gap + rest) : problemOfQuoted(inQuotes, rest);
    if (problem) refuse(`the value on this line ${problem}`);

    const [text = ''] = Object.values(parse(`NAME=${inQuotes ?? rest}`));
    const hasVariable = !inQuotes?.startsWith("'") && /\$[a-z_{$]/i.test(text);
    return [{ name, text, hasVariable, refuse }];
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
