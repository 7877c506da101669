// Variables in text, in the syntax of compose. The libraries for that syntax expand a variable's value a second time, or
// take an unset variable for an empty one.
import { quoted } from '../log/text.js';

/** This marks the place of a variable while a text is split into words. No value in the file may hold a NUL. */
export const HOLE = '\0';

export interface Template {
  /** The text, with a HOLE in place of each variable. */
  text: string;
  /** Fills the holes of the next piece of `text`, so pieces must come in their order. */
  fill: (piece: string) => string;
}

export type Lookup = (name: string) => string | undefined;

/** Linux passes no longer argument or variable to a program. */
const MAX_LENGTH = 128 * 1024;
const MAX_NESTING = 20;
const TOKEN = /\$\$|\$(?<bare>[a-z_]\w*)|\$\{(?:(?<braced>[a-z_]\w*)(?<operator>\}|:?[-+?]))?|[^${}]+|./gisy;

interface Expansion {
  /** Without a lookup, only the syntax is checked. */
  lookup: Lookup | undefined;
  /** `at` is where in the text the mistake is. */
  refuse: (message: string, at: number) => never;
  /** In a password such as pa$word, what looks like a name must not be shown. */
  mayBeSecret?: true;
}

export function readTemplate(written: string, expansion: Expansion): Template {
  const { refuse } = expansion;
  const tokens = written.matchAll(TOKEN);

  /** What a token stands for, if it starts a variable. */
  function readVariable({ 0: token, index, groups = {} }: RegExpExecArray, lookup?: Lookup, depth = 0): string | null {
    const { bare, braced, operator = '}' } = groups;
    const name = bare ?? braced;
    if (token === '${') refuse('this ${ starts no variable: write ${NAME} or ${NAME:-default}, or $$ for a $', index);
    if (name === undefined) return null;
    if (depth > MAX_NESTING) refuse(`variables are nested more than ${MAX_NESTING} deep: use fewer`, index);

    const value = lookup?.(name);
    const isSet = value !== undefined && (value !== '' || !operator.startsWith(':'));
    const usesWord = operator.endsWith('+') ? isSet : !isSet;
    const word = operator === '}' ? '' : readWord(index, usesWord ? lookup : undefined, depth + 1);
    if (!lookup || !usesWord) return value ?? '';
    if (operator.endsWith('?'))
      refuse(`${name} is ${value === undefined ? 'not set' : 'empty'}: ${word ? quoted(word) : 'set it'}`, index);
    if (operator !== '}') return word;
    return bare && expansion.mayBeSecret
      ? refuse('a $ here names a variable that is not set: set it, or put the value in single quotes', index)
      : refuse(`${name} is not set: set it, give a default as in \${${name}:-text}, or write $$ for a $`, index);
  }

  /** The default or the message after an operator, up to the brace that closes it. */
  function readWord(start: number, lookup: Lookup | undefined, depth: number): string {
    let [word, braces] = ['', 1];
    for (let next = tokens.next(); !next.done; next = tokens.next()) {
      const [token] = next.value;
      if (token === '{') braces++;
      if (token === '}' && --braces === 0) return word;
      word += readVariable(next.value, lookup, depth) ?? literal(token);
      checkLength(word.length, start);
    }
    return refuse('this ${ is never closed: add the }, or write $$ for a $', start);
  }

  function checkLength(length: number, at: number): void {
    if (length > MAX_LENGTH) refuse('this expands to more than 128 KiB, which no program can be given: use a file', at);
  }

  const values: string[] = [];
  let [text, length] = ['', 0];
  for (const token of tokens) {
    const value = readVariable(token, expansion.lookup);
    text += value === null ? literal(token[0]) : HOLE;
    if (value === null) continue;
    values.push(value);
    checkLength((length += value.length), token.index);
  }
  let filled = 0;
  return { text, fill: expansion.lookup ? (piece) => piece.replaceAll(HOLE, () => values[filled++] ?? '') : String };
}

function literal(token: string): string {
  return token === '$$' ? '$' : token;
}
