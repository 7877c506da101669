// Variables in a process file, in the syntax of compose. The libraries for that syntax expand a variable's value a second
// time, or take an unset variable for an empty one.
import { readValue } from '../../config/settings.js';
import type { Field } from '../../documents/field.js';
import { placeOf } from '../../documents/source.js';
import { UsageError } from '../../log/errors.js';
import { quoted } from '../../log/text.js';
import { type Environment, keyword } from '../../values/basic.js';

/** This marks the place of a variable while a text is split into words. No value in the file may hold a NUL. */
export const HOLE = '\0';

interface Template {
  /** The text, with a HOLE in place of each variable. */
  text: string;
  /** Fills the holes of the next piece of `text`, so pieces must come in their order. */
  fill: (piece: string) => string;
}

type Lookup = (name: string) => string | undefined;

/** The variables that a value can use: those of `up`, and those that the file has set so far. */
export class Scope {
  constructor(
    private readonly outer: Environment,
    /** The file has `expand: true`. */
    readonly expands: boolean,
    readonly added = new Map<string, string>(),
    /** The process will not run, so nothing is looked up, and holes stay as they are. */
    readonly isLeftOut = false,
  ) {}

  readonly lookup: Lookup = (name) =>
    this.added.get(name) ?? (Object.hasOwn(this.outer, name) ? this.outer[name] : undefined);

  get env(): Environment {
    return { ...this.outer, ...Object.fromEntries(this.added) };
  }

  forProcess(isLeftOut: boolean): Scope {
    return new Scope(this.outer, this.expands, new Map(this.added), isLeftOut);
  }

  template(value: Field): Template {
    const text = value.text();
    if (text.includes(HOLE)) value.refuse(`${value.label} holds a NUL, which no process can be given: remove it`);
    return this.expands ? templateOf(value, this.isLeftOut ? undefined : this.lookup) : { text, fill: String };
  }

  text(value: Field): string {
    const { text, fill } = this.template(value);
    return fill(text);
  }

  /** Undefined for an empty value, for one that expands to nothing, and for one whose variables are not looked up. */
  optionalText(value: Field): string | undefined {
    if (value.isEmpty) return undefined;
    const text = this.text(value);
    return text.includes(HOLE) || (text === '' && value.text() !== '') ? undefined : text;
  }

  choice<const Word extends string>(value: Field, words: readonly Word[]): Word | undefined {
    const text = this.optionalText(value)?.trim();
    return text === undefined ? undefined : parseAt(value, value.label, text, keyword(...words));
  }
}

export function parseAt<Result>(value: Field, label: string, text: string, parse: (text: string) => Result): Result {
  // The message shows the text as it is written, since a variable's value may be a secret.
  return readValue(
    label,
    value.text(),
    () => parse(text),
    (message) => value.refuse(message),
  );
}

/** One item may be written without its brackets. */
export function itemsOf(value: Field): Field[] {
  return value.isList ? value.items() : [value];
}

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

function templateOf(value: Field, lookup: Lookup | undefined): Template {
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
function placeOfDollar(value: Field, at: number): string {
  const { source, base } = value.origin;
  const [start = 0, end = 0] = value.node?.range ?? [];
  const before = value.text().slice(0, at).split('$').length;
  const pieces = source.text.slice(base + start, base + end).split('$');
  return placeOf(source, base + start + pieces.slice(0, before).join('$').length);
}
