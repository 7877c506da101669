import { badValue } from '../../config/settings.js';
import { BadValue } from '../../config/values.js';
import { type Data, toData } from '../../documents/data.js';
import type { Path } from '../../documents/edits.js';
import type { Value } from '../../documents/value.js';
import { quoted } from '../../log/text.js';

export type Warn = (where: Field, message: string) => void;

/** A place in a Kubernetes object. What is absent is empty. */
export class Field {
  constructor(
    private readonly value: Value,
    readonly parent?: Field,
    /** Its key or index in the parent. */
    readonly step: string | number = '',
  ) {}

  /** How a message says where this is. */
  get place(): string {
    return this.value.place;
  }

  get isEmpty(): boolean {
    return this.value.isEmpty;
  }

  get isList(): boolean {
    return this.value.isList;
  }

  get isMapping(): boolean {
    return this.value.isMapping;
  }

  text(): string {
    return this.value.text();
  }

  items(): Field[] {
    return [...this.eachItem()];
  }

  /** For a list that may be long: an item, and all that was read through it, is let go before the next. */
  *eachItem(): Iterable<Field> {
    let index = 0;
    for (const item of this.value.eachItem()) yield new Field(item, this, index++);
  }

  keys(): string[] {
    return [...this.value.allEntries().keys()];
  }

  /** Every value of a mapping, with no complaint about a repeated key. For what is only searched. */
  values(): Field[] {
    return [...this.value.allEntries().values()].map(({ name, value }) => new Field(value, this, name));
  }

  toData(): Data {
    return toData(this.value);
  }

  get path(): Path {
    return this.parent ? [...this.parent.path, this.step] : [];
  }

  get(...keys: string[]): Field {
    return keys.reduce((parent: Field, key) => parent.child(key), this);
  }

  optionalText(): string | undefined {
    return this.isEmpty ? undefined : this.text();
  }

  texts(): string[] {
    return this.items().map((item) => item.text());
  }

  /** Undefined unless it is a number of zero or more. */
  number(): number | undefined {
    const number = Number(this.optionalText());
    return number >= 0 && Number.isFinite(number) ? number : undefined;
  }

  refuse(message: string): never {
    return this.value.refuse(message);
  }

  /** Refuses a key that kubectl and the YAML standard would read differently. */
  private child(key: string): Field {
    const entry = this.value.allEntries().get(key);
    if (entry?.contested) {
      entry.key.refuse(`kubectl lets the << after ${quoted(key)} override it: move << above the other keys`);
    }
    return new Field(this.value.get(key), this, key);
  }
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
