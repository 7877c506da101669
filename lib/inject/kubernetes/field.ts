import { badValue } from '../../config/settings.js';
import { BadValue } from '../../config/values.js';
import { Bare, type Data } from '../../documents/data.js';
import type { Path } from '../../documents/edits.js';
import { UsageError } from '../../log/errors.js';

export type Warn = (where: Field, message: string) => void;

/** A place in a Kubernetes object, whether that came as text or as parsed JSON. What is absent is empty. */
export abstract class Field {
  constructor(
    readonly parent: Field | undefined,
    /** Its key or index in the parent. */
    readonly step: string | number,
  ) {}

  /** How a message says where this is. */
  abstract readonly place: string;
  abstract readonly isEmpty: boolean;
  abstract readonly isList: boolean;
  abstract readonly isMapping: boolean;
  abstract text(): string;
  /** For a list that may be long: an item, and all that was read through it, is let go before the next. */
  abstract eachItem(): Iterable<Field>;
  abstract keys(): string[];
  /** Every value of a mapping, with no complaint about a repeated key. For what is only searched. */
  abstract values(): Field[];
  abstract toData(): Data;
  protected abstract child(key: string): Field;

  get path(): Path {
    return this.parent ? [...this.parent.path, this.step] : [];
  }

  get(...keys: string[]): Field {
    return keys.reduce((parent: Field, key) => parent.child(key), this);
  }

  items(): Field[] {
    return [...this.eachItem()];
  }

  optionalText(): string | undefined {
    return this.isEmpty ? undefined : this.text();
  }

  texts(): string[] {
    return this.items().map((item) => item.text());
  }

  /** Undefined unless it is a number of zero or more. */
  number(): number | undefined {
    const number = readNumber(this.isEmpty ? undefined : this.toData());
    return number >= 0 && Number.isFinite(number) ? number : undefined;
  }

  refuse(message: string): never {
    throw new UsageError(`${this.place}: ${message}`);
  }
}

/** kubectl reads YAML 1.1, in which a bare 0750 is octal and 1_000 is a thousand. */
function readNumber(data: Data | undefined): number {
  if (!(data instanceof Bare)) return typeof data === 'string' ? Number(data) : NaN;
  return Number(data.source.replaceAll('_', '').replace(/^\+?0(?=[0-7]+$)/, '0o'));
}

export function nameOf(item: Field): string {
  return item.get('name').text();
}

/** Reads a value that a manifest gives, and refuses a bad one at its place. */
export function readField<Result>(value: Field, text: string, parse: (text: string) => Result): Result {
  try {
    return parse(text);
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    return value.refuse(badValue(String(value.step), text, error.message));
  }
}
