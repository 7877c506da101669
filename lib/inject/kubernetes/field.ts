import { Bare, type Data, toData } from '../../documents/data.js';
import type { Path } from '../../documents/edits.js';
import type { Value } from '../../documents/value.js';
import { UsageError } from '../../log/errors.js';
import { quoted } from '../../log/text.js';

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
  abstract items(): Field[];
  abstract keys(): string[];
  abstract toData(): Data;
  /** Every value of a mapping, with no complaint about a repeated key. For what is only searched. */
  abstract values(): Field[];
  protected abstract child(key: string): Field;

  get path(): Path {
    return this.parent ? [...this.parent.path, this.step] : [];
  }

  get(...keys: string[]): Field {
    return keys.reduce((parent: Field, key) => parent.child(key), this);
  }

  optionalText(): string | undefined {
    return this.isEmpty ? undefined : this.text();
  }

  /** For a list that may be long: an item, and all that was read through it, is let go before the next. */
  eachItem(): Iterable<Field> {
    return this.items();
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
    throw new UsageError(`${this.place}: ${message}`);
  }
}

export class DocumentField extends Field {
  constructor(
    private readonly value: Value,
    parent?: Field,
    step: string | number = '',
  ) {
    super(parent, step);
  }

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
    return this.value.items().map((item, index) => new DocumentField(item, this, index));
  }

  override *eachItem(): Iterable<Field> {
    let index = 0;
    for (const item of this.value.eachItem()) yield new DocumentField(item, this, index++);
  }

  keys(): string[] {
    return [...this.value.allEntries().keys()];
  }

  values(): Field[] {
    return [...this.value.allEntries().values()].map(({ name, value }) => new DocumentField(value, this, name));
  }

  toData(): Data {
    return toData(this.value);
  }

  /** Refuses a key that kubectl and the YAML standard would read differently. */
  protected child(key: string): Field {
    const entry = this.value.allEntries().get(key);
    if (entry?.contested) {
      entry.key.refuse(`kubectl lets the << after ${quoted(key)} override it: move << above the other keys`);
    }
    return new DocumentField(this.value.get(key), this, key);
  }
}

export class JsonField extends Field {
  constructor(
    private readonly json: unknown,
    parent?: Field,
    step: string | number = '',
  ) {
    super(parent, step);
  }

  /** Such as spec.containers[0].command. */
  get place(): string {
    const steps = this.path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`));
    return steps.join('').slice(1) || 'the object';
  }

  get isEmpty(): boolean {
    return this.json === undefined || this.json === null;
  }

  get isList(): boolean {
    return Array.isArray(this.json);
  }

  get isMapping(): boolean {
    return typeof this.json === 'object' && !this.isEmpty && !this.isList;
  }

  text(): string {
    const { json } = this;
    if (typeof json === 'string' || typeof json === 'number' || typeof json === 'boolean') return String(json);
    return this.isEmpty ? '' : this.refuse('this must be text');
  }

  items(): Field[] {
    if (Array.isArray(this.json)) return this.json.map((item, index) => new JsonField(item, this, index));
    return this.isEmpty ? [] : this.refuse('this must be a list');
  }

  keys(): string[] {
    return Object.keys(this.mapping());
  }

  values(): Field[] {
    return this.keys().map((key) => this.child(key));
  }

  toData(): Data {
    if (this.isList) return this.items().map((item) => item.toData());
    if (this.isMapping) return Object.fromEntries(this.values().map((value) => [value.step, value.toData()]));
    return typeof this.json === 'string' ? this.json : new Bare(JSON.stringify(this.json ?? null));
  }

  protected child(key: string): Field {
    const mapping = this.mapping();
    return new JsonField(Object.hasOwn(mapping, key) ? mapping[key] : undefined, this, key);
  }

  private mapping(): Record<string, unknown> {
    if (this.isMapping) return this.json as Record<string, unknown>;
    return this.isEmpty ? {} : this.refuse('this must be KEY: VALUE pairs');
  }
}

export function nameOf(item: Field): string {
  return item.get('name').text();
}
