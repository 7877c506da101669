import { UsageError } from '../log/errors.js';
import { quoted } from '../log/text.js';
import { Bare, type Data, flowYaml, isMapping, type Mapping } from './data.js';
import type { Path } from './edits.js';
import { oddSpaceAdvice, placeOf, type Source } from './source.js';

const NO_FILE: Source = { name: '', text: '', bom: '' };

export interface Document {
  root: Field;
  /** The document's stretch of the source. In YAML, this includes the comments before it. */
  start: number;
  end: number;
}

/** What the fields of one document share. */
export interface Origin {
  source: Source;
  /** The offset in the source from which the document's own offsets count. */
  base: number;
  /** Sees each field that is asked for by its key, and may refuse it. */
  check?: ((field: Field) => void) | undefined;
}

/** How a value is written in YAML. Parsed JSON has no such record. */
export interface SourceNode {
  /** Where messages point: at the value's key, or at the value itself if it has no key. */
  offset: number;
  /** A scalar as it was written, and where its text starts and ends. */
  text?: string;
  range?: readonly number[];
  children?: ReadonlyMap<string | number, SourceNode>;
  /** An earlier key of the same mapping has the same name. */
  isRepeated?: true;
  /** The key stands above a `<<` that brings the same key. Parsers disagree on which of the two wins. */
  precedesMerge?: true;
  /** Why this mapping cannot be read. It is refused only when it is read, so that a template can pass through. */
  fault?: { offset: number; message: string } | undefined;
}

export interface Entry {
  name: string;
  key: Field;
  value: Field;
}

/**
 * A value in a document, together with its place, so that whoever reads it can refuse it with a message that says where
 * it is. A key that the document lacks gives an empty field.
 */
export class Field {
  constructor(
    /** Aliases and merge keys are expanded. Several fields may share this data, so it must not be changed. */
    readonly data: Data,
    readonly origin: Origin,
    readonly node?: SourceNode,
    readonly parent?: Field,
    /** The field's key or index in its parent. */
    readonly step: string | number = '',
  ) {}

  /** For parsed JSON that came from no file. */
  static of(json: unknown, check?: Origin['check']): Field {
    return new Field((json ?? null) as Data, { source: NO_FILE, base: 0, check });
  }

  get path(): Path {
    return this.parent ? [...this.parent.path, this.step] : [];
  }

  /**
   * In YAML this is FILE:LINE. In JSON it is a path such as spec.containers[0], after the line where the object starts.
   */
  get place(): string {
    const { source, base } = this.origin;
    if (this.node) return placeOf(source, base + this.node.offset);
    const steps = this.path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`));
    const path = steps.join('').slice(1) || 'the object';
    return source === NO_FILE ? path : `${placeOf(source, base)}: ${path}`;
  }

  /** What messages call the field. */
  get label(): string {
    if (!this.parent) return 'the document';
    return typeof this.step === 'number' ? `an item of ${this.parent.label}` : this.step;
  }

  get isEmpty(): boolean {
    return this.data === null;
  }

  get isList(): boolean {
    return Array.isArray(this.data);
  }

  get isMapping(): boolean {
    return isMapping(this.data);
  }

  refuse(message: string): never {
    throw new UsageError(`${this.place}: ${message}`);
  }

  /** A scalar as it was written: 1.10 and 007 stay what they are. */
  text(): string {
    const { data, node } = this;
    if (this.isList || this.isMapping) {
      this.#expected(node ? 'text; put quotes round it if it holds ": " or starts with a bracket' : 'text');
    }
    return node?.text ?? (typeof data === 'string' ? data : data === null ? '' : flowYaml(data));
  }

  optionalText(): string | undefined {
    return this.isEmpty ? undefined : this.text();
  }

  texts(): string[] {
    return this.items().map((item) => item.text());
  }

  /**
   * Undefined unless the field is a number of zero or more. As in kubectl, a bare 0750 is octal and 1_000 is a
   * thousand.
   */
  number(): number | undefined {
    const { data } = this;
    const spelt = data instanceof Bare ? data.source.replaceAll('_', '').replace(/^\+?0(?=[0-7]+$)/, '0o') : data;
    const number = typeof spelt === 'string' || typeof spelt === 'number' ? Number(spelt) : NaN;
    return number >= 0 && Number.isFinite(number) ? number : undefined;
  }

  /** As in kubectl, a bare `yes`, `on` or `True` is true as well. */
  get isTrue(): boolean {
    const { data } = this;
    return data === true || (data instanceof Bare && /^(y|Y|yes|Yes|YES|True|TRUE|on|On|ON)$/.test(data.source));
  }

  items(): Field[] {
    if (Array.isArray(this.data)) return this.data.map((item, index) => this.#child(index, item));
    return this.isEmpty ? [] : this.#expected('a list');
  }

  /** Follows a path of keys. A key on the way that is set twice is refused. */
  get(...keys: string[]): Field {
    return keys.reduce((parent: Field, key) => parent.#get(key), this);
  }

  /** The data under those of these keys that have a value. */
  pick(...keys: string[]): Mapping {
    const fields = keys.map((key) => this.#get(key)).filter(({ isEmpty }) => !isEmpty);
    return Object.fromEntries(fields.map(({ step, data }) => [step, data]));
  }

  keys(): string[] {
    return Object.keys(this.#mapping());
  }

  /** The entries of a mapping in the order of the file. A key that is set twice is refused. */
  entries(): Entry[] {
    const entries = [...this.allEntries().values()];
    for (const { value } of entries) value.#refuseIfRepeated();
    return entries;
  }

  /** The entries by name. Of a key that is set twice, the last value counts. */
  allEntries(): Map<string, Entry> {
    return new Map(
      this.values().map((value) => {
        const name = String(value.step);
        const key = new Field(name, this.origin, value.node && { offset: value.node.offset }, this, name);
        return [name, { name, key, value }];
      }),
    );
  }

  /** The values of a mapping in the order of the file. Of a key that is set twice, the last value counts. */
  values(): Field[] {
    const mapping = this.#mapping();
    // A JavaScript object lists the keys that are whole numbers first.
    const keys = [...(this.node?.children?.keys() ?? Object.keys(mapping))];
    return keys.map((key) => this.#child(key, mapping[key]));
  }

  #get(key: string): Field {
    const mapping = this.#mapping();
    const child = this.#child(key, Object.hasOwn(mapping, key) ? mapping[key] : null);
    child.#refuseIfRepeated();
    this.origin.check?.(child);
    return child;
  }

  /** Messages about an absent child point at its parent. */
  #child(step: string | number, data: Data = null): Field {
    const node = this.node && (this.node.children?.get(step) ?? { offset: this.node.offset });
    return new Field(data, this.origin, node, this, step);
  }

  #refuseFault(): void {
    const fault = this.node?.fault;
    if (fault) refuseAt(this.origin, fault.offset, fault.message);
  }

  #mapping(): Mapping {
    this.#refuseFault();
    if (isMapping(this.data)) return this.data;
    return this.isEmpty ? {} : this.#expected('KEY: VALUE pairs');
  }

  #refuseIfRepeated(): void {
    if (this.node?.isRepeated) this.refuse(`${quoted(this.label)} is set twice: keep one`);
  }

  #expected(what: string): never {
    this.#refuseFault();
    const advice = typeof this.data === 'string' && oddSpaceAdvice(this.data);
    // The place of a JSON field ends in its name already.
    return this.refuse(`${this.node ? this.label : 'this'} must be ${what}${advice ? `: ${advice}` : ''}`);
  }
}

export function refuseAt({ source, base }: Origin, offset: number, message: string): never {
  throw new UsageError(`${placeOf(source, base + offset)}: ${message}`);
}
