import { type Data, toData } from '../../documents/data.js';
import type { Value } from '../../documents/value.js';
import { quoted } from '../../log/text.js';
import { Field } from './field.js';

/** A place in a manifest, which messages name by its file and line. */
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

  *eachItem(): Iterable<Field> {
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
