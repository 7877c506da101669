// Variables in the syntax of compose. The libraries for this expand a variable's value again, or take an unset one for empty.
import { placeOf } from '../../documents/source.js';
import type { Value } from '../../documents/value.js';
import { UsageError } from '../../log/errors.js';
import { quoted } from '../../log/text.js';
import { HOLE, type Lookup, type Template } from './scope.js';

/** Linux passes no longer argument or variable to a program. */
const MAX_LENGTH = 128 * 1024;
const MAX_NESTING = 20;
const TOKEN = /\$\$|\$(?<bare>[a-z_]\w*)|\$\{(?:(?<braced>[a-z_]\w*)(?<operator>\}|:?[-+?]))?|[^${}]+|./gisy;

export interface Expansion {
  /** Without it, only the syntax is checked. */
  lookup: Lookup | undefined;
  /** `at` is where in the text the mistake is. */
  refuse: (message: string, at: number) => never;
  /** In a password such as pa$word, what looks like a name must not be shown. */
  mayBeSecret?: true;
}

export function templateOf(value: Value, lookup: Lookup | undefined): Template {
  const refuse = (message: string, at: number): never => {
    throw new UsageError(`${placeOfDollar(value, at)}: ${message}`);
  };
  return readTemplate(value.text(), { lookup, refuse });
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

/** A value may have many lines. Quoting and folding keep each $, so the third in the value is the third in the file. */
function placeOfDollar(value: Value, at: number): string {
  const { source, base } = value.origin;
  const [start = 0, end = 0] = value.node?.range ?? [];
  const before = value.text().slice(0, at).split('$').length;
  const pieces = source.text.slice(base + start, base + end).split('$');
  return placeOf(source, base + start + pieces.slice(0, before).join('$').length);
}
