// No shell runs a command, so text that only a shell understands would go to the program as it stands. `true && test`
// would then succeed without its second half, and `rm -f *.pid` would remove nothing.
import { oddSpaceAdvice } from '../../documents/source.js';

/** A line that is continued, an escaped character, or text in quotes. */
const QUOTED = /\\\n|\\.|'[^']*'|"(?:\\.|[^"\\])*"/gs;
const BUILT_IN = /^(?:[.:!]|cd|eval|exec|exit|export|set|source|trap|ulimit|umask|unset)$/;
const RUNS_SHELL = /(?:^|[\s/])(?:a|ba|da|k|z)?sh\s/;
const WILDCARD = /[*?]|\[.+\]/;
/** An option, a NAME=VALUE, a URL or an address such as [::]:80 is no pattern for files, even with a wildcard in it. */
const NO_PATH = /^-|^[\w.-]+=|^\w+:\/\/|^(?:\*|\[[\da-f:]*:[\da-f:]*\]):/i;

/** The fixes, which depend on where the command is written. */
interface Place {
  refuse: (message: string) => never;
  inShell: string;
  forAssignment: (variable: string) => string;
  /** Undefined if variables have been replaced already. */
  forVariable: string | undefined;
  allowsDollar?: boolean;
}

/** Refuses unquoted shell syntax in a command. */
export function refuseShellSyntax(text: string, place: Place): void {
  const { inShell, forAssignment, forVariable, allowsDollar } = place;
  const unquoted = text.replace(QUOTED, (piece) => (piece === '\\\n' ? '' : "'")).trim();
  const advice = /[^ -~]/.test(unquoted) && oddSpaceAdvice(unquoted);
  if (advice) place.refuse(`the command would not be split where it seems to be: ${advice}, or put it in quotes`);

  const refuse = (problem: string, fix: string): never =>
    place.refuse(`no shell runs the command, so ${problem}: ${fix}`);
  const quoteOrShell = `write ${inShell}, or put it in quotes`;
  const operator = /[;&|<>]+|\$?\(|[)`]/.exec(unquoted)?.[0] ?? (unquoted.includes('\n') ? 'a line break' : undefined);
  if (operator) refuse(`${operator} would do nothing`, quoteOrShell);

  const words = unquoted.split(/\s+/);
  const [program = ''] = words;
  const variable = /^([a-z_]\w*)=/i.exec(program)?.[1];
  if (variable) refuse(`${variable}= would be taken for a program`, forAssignment(variable));
  if (BUILT_IN.test(program)) refuse(`there is no program ${program}`, `leave it out, or write ${inShell}`);

  // A shell also replaces a variable inside double quotes, so these excuse a $ only in a script for `sh -c`.
  const exposed = text.replace(QUOTED, (piece) => (piece.startsWith('"') ? piece.replace(/\\./gs, '') : ''));
  if (/\$[a-z_{]/i.test(RUNS_SHELL.test(unquoted) ? unquoted : exposed) && forVariable)
    refuse('a variable would not be replaced', forVariable);
  const special = /\$[\d$@*#?!'-]/.exec(unquoted);
  if (special && !allowsDollar) refuse('a $ would stay as it is', quoteOrShell);

  for (const word of words) {
    if (word.startsWith('#')) refuse('# would start no comment', 'remove the comment, or put it in quotes');
    if (word.startsWith('~')) refuse('~ would stay as it is', `write the whole path, or ${inShell}`);
    if (/\{[^{}]*(?:,|\.\.)[^{}]*\}/.test(word))
      refuse('{ } would stay as it is', 'write each word out, or use quotes');
    const wildcard = NO_PATH.test(word) ? undefined : WILDCARD.exec(word)?.[0][0];
    if (wildcard) refuse(`${wildcard} would match no files`, quoteOrShell);
  }
}
