// The variables that the values of a process file can use.
import { readValue } from '../../config/settings.js';
import type { Field } from '../../documents/field.js';
import { placeOf } from '../../documents/source.js';
import { HOLE, type Lookup, readTemplate, type Template } from '../../documents/template.js';
import { UsageError } from '../../log/errors.js';
import { type Environment, keyword, variableIn } from '../../values/basic.js';
import type { Layer } from '../environment.js';

/** The variables that a value can use: those of `up`, and those that the file has set so far. */
export class Scope {
  added = new Map<string, string>();
  /** Where `added` came from, so that it can be worked out again for each start. */
  layers: Layer[] = [];
  /** An env file is yet to be written. */
  isPending = false;
  /** The pipes that have been read. All scopes of a file share this. */
  usedPipes = new Set<string>();

  constructor(
    readonly outer: Environment,
    /** The file has `expand: true`. */
    readonly expands: boolean,
    /** The process will not run, so nothing is looked up, and holes stay as they are. */
    readonly isLeftOut = false,
  ) {}

  readonly lookup: Lookup = (name) => this.added.get(name) ?? variableIn(this.outer, name);

  get files(): string[] {
    return this.layers.flatMap((layer) => ('file' in layer ? layer.file : []));
  }

  get env(): Environment {
    return { ...this.outer, ...Object.fromEntries(this.added) };
  }

  /** `expands` is given for a key that can hold no $ of its own. */
  forProcess(isLeftOut: boolean, expands = this.expands): Scope {
    const scope = new Scope(this.outer, expands, isLeftOut);
    return Object.assign(scope, { added: new Map(this.added), layers: [...this.layers], usedPipes: this.usedPipes });
  }

  /** `isLate`: the value is worked out again at each start, so it may use an env file that is yet to be written. */
  template(value: Field, isLate = false): Template {
    const text = value.text();
    if (text.includes(HOLE)) value.refuse(`${value.label} holds a NUL, which no process can be given: remove it`);
    const isUnknown = this.isLeftOut || (isLate && this.isPending);
    const lookUpNow: Lookup = (name) =>
      this.lookup(name) ??
      value.refuse(
        `${name} may come from an env file that is not there yet, and only env and command wait for that: set it at the top, or in a probe write env:NAME`,
      );
    const lookup = this.isPending ? lookUpNow : this.lookup;
    return this.expands ? templateOf(value, isUnknown ? undefined : lookup) : { text, fill: String };
  }

  text(value: Field, isLate = false): string {
    const { text, fill } = this.template(value, isLate);
    return fill(text);
  }

  /** Undefined for an empty value, for one that expands to nothing, and for one whose variables are not looked up. */
  optionalText(value: Field): string | undefined {
    if (value.isEmpty) return undefined;
    const text = this.text(value);
    return text.includes(HOLE) || (text === '' && value.text() !== '') ? undefined : text;
  }

  switch(value: Field): boolean | undefined {
    const word = this.choice(value, ['true', 'false']);
    return word && word === 'true';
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

function templateOf(value: Field, lookup: Lookup | undefined): Template {
  const refuse = (message: string, at: number): never => {
    throw new UsageError(`${placeOfDollar(value, at)}: ${message}`);
  };
  return readTemplate(value.text(), { lookup, refuse });
}

/** A value may have many lines. Quoting and folding keep each $, so the third in the value is the third in the file. */
function placeOfDollar(value: Field, at: number): string {
  const { source, base } = value.origin;
  const [start = 0, end = 0] = value.node?.range ?? [];
  const before = value.text().slice(0, at).split('$').length;
  const pieces = source.text.slice(base + start, base + end).split('$');
  return placeOf(source, base + start + pieces.slice(0, before).join('$').length);
}
