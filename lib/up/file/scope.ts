import type { Environment } from '../../config/environment.js';
import { badValue } from '../../config/settings.js';
import { BadValue, keyword } from '../../config/values.js';
import type { Value } from '../../documents/value.js';

/** Stands for a variable while its text is split into words. No value can hold one of its own. */
export const HOLE = '\0';

export interface Template {
  /** With a hole for each variable. */
  text: string;
  /** Fills the holes of the next piece of `text`, so pieces must come in their order. */
  fill: (piece: string) => string;
}

export type Lookup = (name: string) => string | undefined;
export type Expander = typeof import('./expand.js');

/** The variables that a value can use: those of `up`, and those that the file has set so far. */
export class Scope {
  constructor(
    private readonly outer: Environment,
    /** Only with `expand: true`. */
    readonly expander: Expander | undefined,
    readonly added = new Map<string, string>(),
    /** It belongs to a process that will not run, so nothing is looked up, and holes stay as they are. */
    readonly isLeftOut = false,
  ) {}

  readonly lookup: Lookup = (name) =>
    this.added.get(name) ?? (Object.hasOwn(this.outer, name) ? this.outer[name] : undefined);

  forProcess(isLeftOut: boolean): Scope {
    return new Scope(this.outer, this.expander, new Map(this.added), isLeftOut);
  }

  template(value: Value): Template {
    const text = value.text();
    if (text.includes(HOLE)) value.refuse(`${value.label} holds a NUL, which no process can be given: remove it`);
    return this.expander?.templateOf(value, this.isLeftOut ? undefined : this.lookup) ?? { text, fill: String };
  }

  text(value: Value): string {
    const { text, fill } = this.template(value);
    return fill(text);
  }

  /** Undefined also where it hangs on a variable that is empty, or that is not looked up. */
  optionalText(value: Value): string | undefined {
    if (value.isEmpty) return undefined;
    const text = this.text(value);
    return text.includes(HOLE) || (text === '' && value.text() !== '') ? undefined : text;
  }

  choice<const Word extends string>(value: Value, words: readonly Word[]): Word | undefined {
    const text = this.optionalText(value)?.trim();
    return text === undefined ? undefined : parseAt(value, value.label, text, keyword(...words));
  }
}

export function parseAt<Result>(value: Value, label: string, text: string, parse: (text: string) => Result): Result {
  try {
    return parse(text);
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    return value.refuse(badValue(label, value.text(), error.message));
  }
}

/** One item may be written without its brackets. */
export function itemsOf(value: Value): Value[] {
  return value.isList ? value.items() : [value];
}
