import { isAlias, isMap, isScalar, isSeq, type Pair, type ParsedNode } from 'yaml';
import { UsageError } from '../log/errors.js';
import { quoted } from '../log/text.js';
import { oddSpaceAdvice, placeOf, type Source } from './source.js';

export const NULL = /^(|~|null|Null|NULL)$/;
const NO_ENTRIES: ReadonlyMap<string, Entry> = new Map();

export interface Origin {
  source: Source;
  /** Where in the source the nodes' offsets count from. */
  base: number;
  /** Alias -> the node that has its anchor. */
  targets: Map<ParsedNode, ParsedNode>;
}

export type ParsedPair = Pair<ParsedNode, ParsedNode | null>;

export interface Entry {
  name: string;
  key: Value;
  value: Value;
  /** A second key of this name in the same mapping. */
  twin?: Value;
  /** The key comes before a `<<` that brings it too, and parsers disagree on which of the two wins. */
  contested?: true;
}

/** A place in a document, seen through aliases and merge keys. What is absent is empty, and lies where its parent does. */
export class Value {
  /** With any alias followed. */
  readonly node: ParsedNode | null;
  #entries: ReadonlyMap<string, Entry> | undefined;

  constructor(
    readonly written: ParsedNode | null,
    readonly origin: Origin,
    /** What messages call it. */
    readonly label: string,
    private readonly offset: number = written?.range[0] ?? 0,
  ) {
    this.node = (written && origin.targets.size > 0 && origin.targets.get(written)) || written;
  }

  get place(): string {
    return placeOf(this.origin.source, this.origin.base + this.offset);
  }

  get isEmpty(): boolean {
    const { node } = this;
    return !node || (isScalar(node) && node.type === 'PLAIN' && !node.tag && NULL.test(node.source));
  }

  get isList(): boolean {
    return isSeq(this.node);
  }

  get isMapping(): boolean {
    return isMap(this.node);
  }

  refuse(message: string): never {
    throw new UsageError(`${this.place}: ${message}`);
  }

  /** A scalar as it was written: 1.10 and 007 stay what they are. */
  text(): string {
    if (isScalar(this.node)) return this.node.source;
    return this.node ? this.#expected('text; put quotes round it if it holds ": " or starts with a bracket') : '';
  }

  optionalText(): string | undefined {
    return this.isEmpty ? undefined : this.text();
  }

  items(): Value[] {
    return [...this.eachItem()];
  }

  /** A value remembers all that was read through it, so the items of a long list are best not held together. */
  *eachItem(): Generator<Value> {
    const label = `an item of ${this.label}`;
    if (isSeq(this.node)) for (const item of this.node.items) yield new Value(item, this.origin, label);
    else if (!this.isEmpty) this.#expected('a list');
  }

  get(...names: string[]): Value {
    return names.reduce((parent: Value, name) => parent.#child(name), this);
  }

  #child(name: string): Value {
    const entry = this.allEntries().get(name);
    if (entry) refuseTwin(entry);
    return entry?.value ?? new Value(null, this.origin, name, this.offset);
  }

  entries(): Entry[] {
    const entries = [...this.allEntries().values()];
    entries.forEach(refuseTwin);
    return entries;
  }

  /** Tolerates a repeated key: the last one wins. */
  allEntries(): ReadonlyMap<string, Entry> {
    return (this.#entries ??= this.#readEntries());
  }

  #readEntries(): ReadonlyMap<string, Entry> {
    if (!isMap(this.node)) return this.isEmpty ? NO_ENTRIES : this.#expected('KEY: VALUE pairs');
    const entries = new Map<string, Entry>();
    const keyLabel = `a key of ${this.label}`;
    let inherited: Set<string> | undefined;
    const isOwn = (name: string): boolean => entries.has(name) && !inherited?.has(name);
    for (const pair of this.node.items) {
      const key = new Value(pair.key, this.origin, keyLabel);
      const name = key.text();
      const value = new Value(pair.value, this.origin, name, pair.key.range[0]);
      if (!isMergeKey(pair)) {
        entries.set(name, isOwn(name) ? { name, key, value, twin: key } : { name, key, value });
        inherited?.delete(name);
        continue;
      }
      for (const merged of value.isList ? value.items() : [value]) {
        for (const [mergedName, entry] of merged.allEntries()) {
          const earlier = entries.get(mergedName);
          if (earlier && isOwn(mergedName)) earlier.contested = true;
          if (earlier) continue;
          entries.set(mergedName, entry);
          (inherited ??= new Set()).add(mergedName);
        }
      }
    }
    return entries;
  }

  #expected(what: string): never {
    const isTemplate = !isAlias(this.written) && isMap(this.node) && isMap(this.node.items[0]?.key);
    if (isTemplate) this.refuse('this is a template: render it first');
    const advice = isScalar(this.node) && oddSpaceAdvice(this.node.source);
    return this.refuse(`${this.label} must be ${what}${advice ? `: ${advice}` : ''}`);
  }
}

export function isMergeKey({ key }: ParsedPair): boolean {
  return isScalar(key) && key.type === 'PLAIN' && key.source === '<<';
}

function refuseTwin({ name, twin }: Entry): void {
  twin?.refuse(`${quoted(name)} is set twice: keep one`);
}
