import { Bare, type Data } from '../../documents/data.js';
import { Field } from '../kubernetes/field.js';
import { MAX_ITEMS, Stopwatch, TOO_LARGE } from './limits.js';

/** A place in parsed JSON, which messages name by its path. */
export class JsonField extends Field {
  private readonly stopwatch: Stopwatch;

  constructor(
    private readonly json: unknown,
    parent?: JsonField,
    step: string | number = '',
  ) {
    super(parent, step);
    this.stopwatch = parent?.stopwatch ?? new Stopwatch();
    this.stopwatch.countRead(this);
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

  eachItem(): Field[] {
    if (!Array.isArray(this.json)) return this.isEmpty ? [] : this.refuse('this must be a list');
    if (this.json.length > MAX_ITEMS) this.refuse(`this has more than ${MAX_ITEMS} items: ${TOO_LARGE}`);
    return this.json.map((item, index) => new JsonField(item, this, index));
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
