// Reads YAML into fields, within limits on size, nesting and aliases.
import {
  type Alias,
  Composer,
  CST,
  isAlias,
  isMap,
  isScalar,
  Lexer,
  type Pair,
  type ParsedNode,
  Parser,
  type Scalar,
  type YAMLError,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { Bare, type Data, isMapping, quote, readPlainScalar } from './data.js';
import { type Document, Field, type Origin, refuseAt, type SourceNode } from './field.js';
import { lineAt, MAX_BYTES, oddSpaceAdvice, type Source } from './source.js';

export const MAX_DEPTH = 200;
export const TOO_DEEP = `this is nested more than ${MAX_DEPTH} deep: flatten it`;
/**
 * The parser holds all the tokens of a document until its end, at about 200 bytes each. The largest CRDs have about
 * 110,000 tokens, but kustomize gives a function all of its objects in one document.
 */
export const MAX_TOKENS = 1_000_000;
export const SPLIT_ADVICE = 'split it with ---, or give it as JSON';
/** What a value weighs besides its text, so that aliases of empty lists count too. */
const VALUE_WEIGHT = 16;

/**
 * Every scalar stays text. The library's check for repeated keys takes quadratic time, and charts often repeat a label,
 * so `Field` refuses a repeated key only when it is read.
 */
const COMPOSER_OPTIONS = { schema: 'failsafe', resolveKnownTags: false, merge: false, uniqueKeys: false };

export type ParsedPair = Pair<ParsedNode, ParsedNode | null>;

export interface YamlDocument extends Document {
  tree: Tree;
}

interface Limits {
  /** For each document. */
  readonly tokens: number;
  /** What to do about a document with more tokens. */
  readonly advice: string;
  /** How many more bytes the aliases of the whole source may stand for. */
  aliasBytes: number;
}

/** The documents of a YAML stream, less the empty ones. JSON is read as YAML too, so messages about it name a line. */
export function* parseYaml(source: Source, maxTokens = MAX_TOKENS): Generator<YamlDocument, void> {
  const limits = { tokens: maxTokens, advice: 'make it smaller', aliasBytes: MAX_BYTES };
  for (const document of parseYamlPart(source.text, { source, base: 0 }, limits)) {
    document.tree.refuseFault();
    yield document;
  }
}

/** Like `parseYaml`, but `text` is only the part of the source that starts at the origin's base. */
export function* parseYamlPart(text: string, origin: Origin, limits: Limits): Generator<YamlDocument, void> {
  const excess = findExcessToken(text, limits.tokens);
  if (excess !== undefined) {
    refuseAt(origin, excess, `this document has ${tooManyTokens(limits.tokens)}: ${limits.advice}`);
  }
  // The library prints its debugging output on stdout if one of these is set.
  for (const name of ['LOG_TOKENS', 'LOG_STREAM']) delete process.env[name];

  let start = origin.base;
  for (const { contents, errors, range } of new Composer(COMPOSER_OPTIONS).compose(parseTokens(text, origin), true)) {
    if (errors[0]) refuseSyntax(origin, errors[0]);
    const end = origin.base + range[2];
    const tree = contents && new Tree(contents, origin, limits);
    if (tree && !tree.root.isEmpty) yield { root: tree.root, start, end, tree };
    start = end;
  }
}

/** The offset at which a document passes the limit on tokens. Counting is quicker than parsing, and takes no memory. */
export function findExcessToken(text: string, maxTokens: number): number | undefined {
  // The densest text, such as `1,1,`, has three tokens for two characters.
  if (text.length * 1.5 < maxTokens) return undefined;
  let [offset, count, previous] = [0, 0, ''];
  for (const token of new Lexer().lex(text)) {
    const startsDocument = token === CST.DOCUMENT || (token === '---' && previous !== CST.SCALAR);
    count = startsDocument ? 0 : count + 1;
    if (count > maxTokens) return offset;
    // The lexer adds these markers, which stand for no text.
    if (token !== CST.DOCUMENT && token !== CST.SCALAR && token !== CST.FLOW_END) offset += token.length;
    previous = token;
  }
  return undefined;
}

export function tooManyTokens(maxTokens: number): string {
  return `more than ${maxTokens / 1e6} million YAML tokens`;
}

function* parseTokens(text: string, origin: Origin): Generator<CST.Token> {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      // Only the first error is shown, and junk would make one for each character.
      if (token.type === 'error') return yield* parser.end();
    }
    // Besides the open collections, the stack holds the document and a scalar.
    if (parser.stack.length > MAX_DEPTH + 3) refuseAt(origin, parser.offset, TOO_DEEP);
  }
  yield* parser.end();
}

/** A node's value, with the size and the depth that it has once its aliases are expanded. */
interface Reading {
  data: Data;
  written: Pick<SourceNode, 'text' | 'range' | 'children' | 'fault'>;
  weight: number;
  height: number;
}

/** The library's nodes of one document, and the data that each stands for. An alias shares the data of its anchor. */
class Tree {
  readonly root: Field;
  readonly #anchors = new Map<string, ParsedNode>();
  /** The readings of the anchored nodes that have been read to their end. */
  readonly #anchored = new Map<ParsedNode, Reading>();
  readonly #targets = new Map<ParsedNode | null, ParsedNode>();
  readonly #data = new Map<ParsedNode, Data>();
  #firstFault: SourceNode['fault'];

  constructor(
    readonly top: ParsedNode,
    private readonly origin: Origin,
    private readonly limits: Limits,
  ) {
    const { data, written } = this.#read(top, 0);
    this.root = new Field(data, origin, { offset: top.range[0], ...written });
  }

  /** The node that an alias stands for. Any other node stands for itself. */
  follow(node: ParsedNode | null): ParsedNode | null {
    return this.#targets.get(node) ?? node;
  }

  dataOf(node: ParsedNode | null): Data {
    const target = this.follow(node);
    return isScalar(target) ? scalarData(target) : ((target && this.#data.get(target)) ?? null);
  }

  /** The name that a key has in its mapping. A key that is not text has none. */
  nameOf(key: ParsedNode): string | undefined {
    const target = this.follow(key);
    return isScalar(target) ? target.source : undefined;
  }

  /** Refuses the document if any of its mappings has a fault, even one that nobody reads. */
  refuseFault(): void {
    if (this.#firstFault) refuseAt(this.origin, this.#firstFault.offset, this.#firstFault.message);
  }

  #read(node: ParsedNode | null, depth: number): Reading {
    if (!node) return { data: null, written: {}, weight: 0, height: 0 };
    if (isAlias(node)) return this.#readAlias(node, depth);
    if (depth > MAX_DEPTH) this.#refuse(node, TOO_DEEP);
    if (node.anchor) this.#anchors.set(node.anchor, node);
    let reading: Reading;
    if (isScalar(node)) {
      const { source: text, range } = node;
      reading = { data: scalarData(node), written: { text, range }, weight: VALUE_WEIGHT + text.length, height: 0 };
    } else {
      reading = isMap(node) ? this.#readMapping(node, depth) : this.#readList(node, depth);
      this.#data.set(node, reading.data);
    }
    if (node.anchor) this.#anchored.set(node, reading);
    return reading;
  }

  #readAlias(alias: Alias.Parsed, depth: number): Reading {
    const name = alias.source;
    const target =
      this.#anchors.get(name) ?? this.#refuse(alias, `*${name} has no &${name} before it: add one, or quote the text`);
    const reading =
      this.#anchored.get(target) ?? this.#refuse(alias, `*${name} is inside &${name}, and so has no end: remove it`);
    this.#countExpansion(alias, reading.weight);
    if (depth + reading.height > MAX_DEPTH) this.#refuse(alias, TOO_DEEP);
    this.#targets.set(alias, target);
    return reading;
  }

  #readList({ items }: YAMLSeq.Parsed, depth: number): Reading {
    const children = new Map<number, SourceNode>();
    const size = { weight: VALUE_WEIGHT, height: 0 };
    const data = items.map((item, index) => {
      const reading = addTo(size, this.#read(item, depth + 1));
      children.set(index, { offset: item.range[0], ...reading.written });
      return reading.data;
    });
    return { data, written: { children }, ...size };
  }

  /** The mapping's own keys win over merged ones, and of the merged ones the first wins. */
  #readMapping({ items }: YAMLMap.Parsed, depth: number): Reading {
    const values = new Map<string, Data>();
    const children = new Map<string, SourceNode>();
    const ownKeys = new Map<string, SourceNode>();
    const size = { weight: VALUE_WEIGHT, height: 0 };
    let fault: SourceNode['fault'];
    for (const pair of items) {
      addTo(size, this.#read(pair.key, depth + 1));
      const name = this.nameOf(pair.key);
      const { data, written } = addTo(size, this.#read(pair.value, depth + 1));
      const node: SourceNode = { offset: pair.key.range[0], ...written };
      if (name === undefined || (isMergeKey(pair) && !canMerge(data, written))) {
        fault ??= { offset: node.offset, message: explainFault(pair) };
        this.#firstFault ??= fault;
        continue;
      }
      if (!isMergeKey(pair)) {
        if (ownKeys.has(name)) node.isRepeated = true;
        ownKeys.set(name, node);
        children.set(name, node);
        values.set(name, data);
        continue;
      }
      for (const merged of mergedFields(new Field(data, this.origin, node, Field.of(null), name))) {
        // Nested merges copy their keys at each level, even where there is no alias.
        this.#countExpansion(pair.key, VALUE_WEIGHT);
        const key = String(merged.step);
        const own = ownKeys.get(key);
        if (own) own.precedesMerge = true;
        if (values.has(key)) continue;
        children.set(key, merged.node ?? node);
        values.set(key, merged.data);
      }
    }
    return { data: Object.fromEntries(values), written: { children, fault }, ...size };
  }

  #countExpansion(node: ParsedNode, weight: number): void {
    this.limits.aliasBytes -= weight;
    if (this.limits.aliasBytes < 0) this.#refuse(node, 'the aliases expand to more than 16 MiB: nest fewer of them');
  }

  #refuse(node: ParsedNode, message: string): never {
    return refuseAt(this.origin, node.range[0], message);
  }
}

export function isMergeKey({ key }: ParsedPair): boolean {
  return isScalar(key) && key.type === 'PLAIN' && key.source === '<<';
}

/** The value of `<<` is a mapping or a list of mappings. */
function canMerge(data: Data, written: Reading['written']): boolean {
  const nodes = Array.isArray(data) ? [...(written.children?.values() ?? [])] : [written];
  return [data].flat().every((item) => item === null || isMapping(item)) && !nodes.some(({ fault }) => fault);
}

function explainFault(pair: ParsedPair): string {
  if (isMergeKey(pair)) return '<< must be KEY: VALUE pairs';
  // To YAML, {{ name }} is a mapping whose key is a mapping.
  return isMap(pair.key) ? 'this is a template: render it first' : 'a key must be text: quote it';
}

function mergedFields(merge: Field): Field[] {
  return (merge.isList ? merge.items() : [merge]).flatMap((mapping) => mapping.values());
}

/** Counts a child into the size of its collection. */
function addTo(size: Pick<Reading, 'weight' | 'height'>, child: Reading): Reading {
  size.weight += child.weight;
  size.height = Math.max(size.height, child.height + 1);
  return child;
}

function scalarData({ source, tag, type }: Scalar.Parsed): Data {
  if (tag && /:(bool|int)$/.test(tag)) return readPlainScalar(source);
  if (tag) return tag.endsWith(':str') ? source : new Bare(`!<${tag}> ${quote(source)}`);
  return type === 'PLAIN' ? readPlainScalar(source) : source;
}

function refuseSyntax(origin: Origin, { pos: [offset], code, message }: YAMLError): never {
  const line = lineAt(origin.source, origin.base + offset);
  let fix = 'check the indentation and the quotes';
  if (code === 'TAB_AS_INDENT') fix = 'indent with spaces';
  if (code === 'BAD_DQ_ESCAPE') fix = 'double the backslash, or use single quotes';
  if (line.startsWith('```')) fix = 'remove the ``` lines of Markdown';
  if (/^\s*\/[/*]/.test(line)) fix = 'remove the comment';
  if (line.includes('{{')) fix = 'render the template first';
  return refuseAt(origin, offset, `not valid YAML or JSON (${message.slice(0, 200)}): ${oddSpaceAdvice(line) ?? fix}`);
}
