import { isCollection, isMap, isPair, isScalar, isSeq, type ParsedNode, type YAMLMap, type YAMLSeq } from 'yaml';
import { blockItems, type Data, flowYaml, isMapping, toJson } from './data.js';
import type { ParsedPair, YamlDocument } from './yaml.js';

type Collection = YAMLMap.Parsed | YAMLSeq.Parsed;

interface Splice {
  start: number;
  end: number;
  text: string;
}

/**
 * Writes into the text of one YAML document, in the style of the text nearby. Splices at one offset keep their order.
 */
export class Splicer {
  readonly #splices: Splice[] = [];
  readonly text: string;
  /** What to add to a node's offset to find it in `text`. */
  readonly #shift: number;
  readonly #newline: string;
  /**
   * One step of indentation, if the document is written as JSON. What is added is then JSON too, as kubectl expects.
   */
  readonly #jsonIndent: string | undefined;

  constructor({ root, tree: { top }, start, end }: YamlDocument) {
    this.text = root.origin.source.text.slice(start, end);
    this.#shift = root.origin.base - start;
    this.#newline = this.text.includes('\r\n') ? '\r\n' : '\n';
    const key = isMap(top) && top.flow ? top.items[0]?.key : undefined;
    if (isScalar(key) && key.type === 'QUOTE_DOUBLE') this.#jsonIndent = this.indentOf(key) ?? '';
  }

  result(): string {
    return this.#spliced(0, this.text.length, this.#splices, this.#newline);
  }

  /** Marks the present moment, so that `cut` can find the splices that are made after it. */
  get mark(): number {
    return this.#splices.length;
  }

  /**
   * Returns a part of the text with the splices that were made in it since the mark, and forgets those splices. Text
   * that was added at the very start of the part belongs to the part before it.
   */
  cut(start: number, end: number, since: number): string {
    const recent = this.#splices.splice(since);
    const isInside = (splice: Splice): boolean => splice.start >= start && splice.end > start && splice.end <= end;
    this.#splices.push(...recent.filter((splice) => !isInside(splice)));
    return this.#spliced(start, end, recent.filter(isInside), '\n').replaceAll('\r\n', '\n');
  }

  textOf(start: number, end: number): string {
    return this.text.slice(start, end).replaceAll('\r\n', '\n');
  }

  #spliced(start: number, end: number, splices: readonly Splice[], newline: string): string {
    let [text, done] = ['', start];
    for (const splice of splices.toSorted((a, b) => a.start - b.start)) {
      text += this.text.slice(done, splice.start) + splice.text.replaceAll('\n', newline);
      done = Math.max(done, splice.end);
    }
    return text + this.text.slice(done, end);
  }

  replace(node: ParsedNode, data: Data): void {
    const end = this.endOf(node);
    // A block list may stand at the margin of its key, but brackets may not. A block scalar's range includes its line
    // end.
    const indent = isSeq(node) && !node.flow ? '  ' : '';
    const lineEnd = this.text[end - 1] === '\n' ? '\n' : '';
    this.splice(this.startOf(node), indent + this.inline(data) + lineEnd, end);
  }

  prependItems(list: YAMLSeq.Parsed, items: Data[]): void {
    const [first] = list.items;
    if (items.length === 0) return;
    if (!first) return this.appendItems(list, items);
    const start = this.startOf(list);
    if (!list.flow) {
      const margin = this.marginOf(list);
      return this.splice(
        start,
        blockItems(items).reduce((text, line) => `${text}${line}\n${margin}`, ''),
      );
    }
    const indent = this.indentOf(first);
    const texts = items.map((item) => this.inline(item, indent));
    const text = indent === undefined ? `${texts.join(', ')}, ` : texts.map((one) => `\n${indent}${one},`).join('');
    this.splice(start + 1, text);
  }

  appendItems(list: YAMLSeq.Parsed, items: Data[]): void {
    if (!list.flow) return this.addLines(this.endOf(list), this.marginOf(list), blockItems(items));
    this.#appendInFlow(list, (indent) => items.map((item) => this.inline(item, indent)));
  }

  appendPairs(mapping: YAMLMap.Parsed, pairs: [string, Data][]): void {
    if (pairs.length === 0) return;
    if (mapping.flow) {
      return this.#appendInFlow(mapping, (indent) =>
        pairs.map(([key, data]) => `${this.inline(key)}: ${this.inline(data, indent)}`),
      );
    }
    this.addLines(this.endOf(mapping), this.marginOf(mapping), pairs.flatMap(pairLines));
  }

  /** Gives a value to `key:` or `key: null`. */
  fillEmpty(mapping: YAMLMap.Parsed, { key, value }: ParsedPair, data: Data): void {
    if (!value) return this.splice(this.endOf(key), `: ${this.inline(data)}`);
    const [start, end] = [this.startOf(value), this.endOf(value)];
    if (start < end) return this.splice(start, this.inline(data, this.indentOf(key)), end);
    const lines = mapping.flow ? [] : nestedLines(data);
    if (lines.length > 0) return this.addLines(end, `${this.marginOf(mapping)}  `, lines);
    this.splice(start, ` ${this.inline(data)}${this.text[start] === '#' ? ' ' : ''}`);
  }

  #appendInFlow(collection: Collection, render: (indent: string | undefined) => string[]): void {
    const last = collection.items.at(-1);
    if (!last) return this.splice(this.startOf(collection) + 1, render(undefined).join(', '));
    const indent = this.indentOf(isPair(last) ? last.key : last);
    const separator = indent === undefined ? ', ' : `,\n${indent}`;
    const texts = render(indent).map((text) => separator + text);
    this.splice(this.endOf(lastNodeOf(last)), texts.join(''));
  }

  /**
   * Adds lines after the line in which `offset` lies, or at `offset` if a line starts there, as after a block scalar.
   */
  addLines(offset: number, margin: string, lines: string[]): void {
    if (lines.length === 0) return;
    const text = lines.map((line) => `${margin}${line}\n`).join('');
    const lineEnd = this.text.indexOf('\n', offset - 1);
    if (lineEnd >= 0) this.splice(lineEnd + 1, text);
    else this.splice(this.text.length, `\n${text.slice(0, -1)}`);
  }

  /**
   * Writes a value for use between brackets. JSON is spread over lines if its neighbours have their own lines, at
   * `indent`.
   */
  inline(data: Data, indent?: string): string {
    if (this.#jsonIndent === undefined) return flowYaml(data);
    return indent === undefined ? toJson(data) : toJson(data, this.#jsonIndent, `\n${indent}`);
  }

  splice(start: number, text: string, end = start): void {
    if (text !== '' || end > start) this.#splices.push({ start, end, text });
  }

  startOf(node: ParsedNode): number {
    return node.range[0] + this.#shift;
  }

  endOf(node: ParsedNode): number {
    return writtenEnd(node) + this.#shift;
  }

  marginOf(block: Collection): string {
    const start = this.startOf(block);
    return ' '.repeat(start - this.text.slice(0, start).lastIndexOf('\n') - 1);
  }

  /** The white space before a node that is first on its line. */
  indentOf(node: ParsedNode): string | undefined {
    const end = this.startOf(node);
    let start = end;
    while (this.text[start - 1] === ' ' || this.text[start - 1] === '\t') start--;
    return this.text[start - 1] === '\n' ? this.text.slice(start, end) : undefined;
  }
}

/** The library counts the comments after a block into its range, but they belong to what follows. */
function writtenEnd(node: ParsedNode): number {
  const last = isCollection(node) && !node.flow ? node.items.at(-1) : undefined;
  return last ? writtenEnd(lastNodeOf(last)) : node.range[1];
}

function lastNodeOf(item: ParsedNode | ParsedPair): ParsedNode {
  return isPair(item) ? (item.value ?? item.key) : item;
}

/** The lines of a mapping or a list of mappings, which go under their key. Any other value stays beside its key. */
function nestedLines(data: Data): string[] {
  if (isMapping(data)) return Object.entries(data).flatMap(pairLines);
  return Array.isArray(data) && data.some(isMapping) ? blockItems(data) : [];
}

function pairLines([key, data]: [string, Data]): string[] {
  const nested = nestedLines(data);
  if (nested.length === 0) return [`${flowYaml(key)}: ${flowYaml(data)}`];
  return [`${flowYaml(key)}:`, ...nested.map((line) => `  ${line}`)];
}
