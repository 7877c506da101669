// No shell runs a command, so text that only a shell understands would go to the program as it stands. `true && test`
// would then succeed without its second half, and `rm -f *.pid` would remove nothing.
import type { Field } from '../../documents/field.js';
import { oddSpaceAdvice } from '../../documents/source.js';
import type { Scope } from './variables.js';

/** A line that is continued, an escaped character, or text in quotes. */
const QUOTED = /\\\n|\\.|'[^']*'|"(?:\\.|[^"\\])*"/gs;
const BUILT_IN = /^(?:[.:!]|cd|eval|exec|exit|export|set|source|trap|ulimit|umask|unset)$/;
const RUNS_SHELL = /(?:^|[\s/])(?:a|ba|da|k|z)?sh\s/;
const WILDCARD = /[*?]|\[.+\]/;
/** An option, a NAME=VALUE, a URL or an address such as [::]:80 is no pattern for files, even with a wildcard in it. */
const NO_PATH = /^-|^[\w.-]+=|^\w+:\/\/|^(?:\*|\[[\da-f:]*:[\da-f:]*\]):/i;

/** Refuses unquoted shell syntax. `text` is a command in `value`, and `inShell` shows how to give one to a shell there. */
export function refuseShellSyntax(value: Field, text: string, scope: Scope, inShell: string): void {
  const unquoted = text.replace(QUOTED, (piece) => (piece === '\\\n' ? '' : "'")).trim();
  const advice = /[^ -~]/.test(unquoted) && oddSpaceAdvice(unquoted);
  if (advice) value.refuse(`the command would not be split where it seems to be: ${advice}, or put it in quotes`);

  const refuse = (problem: string, fix: string): never =>
    value.refuse(`no shell runs the command, so ${problem}: ${fix}`);
  const quoteOrShell = `write ${inShell}, or put it in quotes`;
  const operator = /[;&|<>]+|\$?\(|[)`]/.exec(unquoted)?.[0] ?? (unquoted.includes('\n') ? 'a line break' : undefined);
  if (operator) refuse(`${operator} would do nothing`, quoteOrShell);

  const words = unquoted.split(/\s+/);
  const [program = ''] = words;
  const variable = /^([a-z_]\w*)=/i.exec(program)?.[1];
  if (variable) refuse(`${variable}= would be taken for a program`, `set ${variable} under env`);
  if (BUILT_IN.test(program)) refuse(`there is no program ${program}`, `leave it out, or write ${inShell}`);

  // With expand, a variable is a hole by now, and $$ asks for a $.
  // A shell also replaces a variable inside double quotes, so these excuse a $ only in a script for `sh -c`.
  const exposed = text.replace(QUOTED, (piece) => (piece.startsWith('"') ? piece.replace(/\\./gs, '') : ''));
  if (/\$[a-z_{]/i.test(RUNS_SHELL.test(unquoted) ? unquoted : exposed) && !scope.expands)
    refuse('a variable would not be replaced', "set expand: true at the top of the file, or put it in 'single quotes'");
  const special = /\$[\d$@*#?!'-]/.exec(unquoted);
  if (special && !(scope.expands && value.text().includes('$$'))) refuse('a $ would stay as it is', quoteOrShell);

  for (const word of words) {
    if (word.startsWith('#')) refuse('# would start no comment', 'remove the comment, or put it in quotes');
    if (word.startsWith('~')) refuse('~ would stay as it is', `write the whole path, or ${inShell}`);
    if (/\{[^{}]*(?:,|\.\.)[^{}]*\}/.test(word))
      refuse('{ } would stay as it is', 'write each word out, or use quotes');
    const wildcard = NO_PATH.test(word) ? undefined : WILDCARD.exec(word)?.[0][0];
    if (wildcard) refuse(`${wildcard} would match no files`, quoteOrShell);
  }
}
