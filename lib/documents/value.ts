import { isAlias, isMap, isScalar, isSeq, type Pair, type ParsedNode } from 'yaml';
import { UsageError } from '../log/errors.js';
import { quoted } from '../log/text.js';
import { oddSpaceAdvice, placeOf, type Source } from './source.js';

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
  #entries: Map<string, Entry> | undefined;

  constructor(
    readonly written: ParsedNode | null,
    readonly origin: Origin,
    /** What messages call it. */
    readonly label: string,
    private readonly offset: number = written?.range[0] ?? 0,
  ) {
    this.node = (written && origin.targets.get(written)) ?? written;
  }

  get place(): string {
    return placeOf(this.origin.source, this.origin.base + this.offset);
  }

  get isEmpty(): boolean {
    const { node } = this;
    return !node || (isScalar(node) && node.type === 'PLAIN' && !node.tag && /^(|~|null|Null|NULL)$/.test(node.source));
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
    if (isSeq(this.node))
      return this.node.items.map((item) => new Value(item, this.origin, `an item of ${this.label}`));
    return this.isEmpty ? [] : this.#expected('a list');
  }

  get(...[name, ...deeper]: string[]): Value {
    if (name === undefined) return this;
    const entry = this.allEntries().get(name);
    if (entry) refuseTwin(entry);
    return (entry?.value ?? new Value(null, this.origin, name, this.offset)).get(...deeper);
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

  #readEntries(): Map<string, Entry> {
    const entries = new Map<string, Entry>();
    if (!isMap(this.node)) return this.isEmpty ? entries : this.#expected('KEY: VALUE pairs');
    const own = new Set<string>();
    for (const pair of this.node.items) {
      const key = new Value(pair.key, this.origin, `a key of ${this.label}`);
      const name = key.text();
      const value = new Value(pair.value, this.origin, name, pair.key.range[0]);
      if (!isMergeKey(pair)) {
        entries.set(name, { name, key, value, ...(own.has(name) && { twin: key }) });
        own.add(name);
        continue;
      }
      for (const merged of value.isList ? value.items() : [value]) {
        for (const [mergedName, entry] of merged.allEntries()) {
          const earlier = entries.get(mergedName);
          if (!earlier) entries.set(mergedName, entry);
          else if (own.has(mergedName)) earlier.contested = true;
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
