import { type Alias, Composer, CST, isAlias, isMap, isScalar, Lexer, type ParsedNode, Parser } from 'yaml';
import { UsageError } from '../log/errors.js';
import { lineAt, MAX_BYTES, oddSpaceAdvice, placeOf, type Source } from './source.js';
import { type Origin, Value } from './value.js';

/** What a node costs besides its text, so that a bomb of empty lists is one too. */
const NODE_WEIGHT = 16;
const MAX_DEPTH = 200;
/** Each takes some 300 bytes once parsed, so 16 MiB of `1,` would exhaust Node's heap. */
const MAX_TOKENS = 4_000_000;

export interface Document {
  root: Value;
  /** Its stretch of the source, with the comments before it. */
  start: number;
  end: number;
}

/** The documents of a YAML or JSON stream, less the empty ones. Every scalar keeps the text that it was written with. */
export function* parseDocuments(source: Source): Generator<Document> {
  const budget = { left: MAX_BYTES };
  for (const [base, text] of splitJsonStream(source.text)) {
    // Duplicate keys are for Value to refuse, and only where they are read: charts often repeat a label.
    const composer = new Composer({ schema: 'failsafe', uniqueKeys: false, merge: false });
    let start = base;
    for (const { contents, errors, range } of composer.compose(parseBounded(text, base, source), true, text.length)) {
      const [error] = errors;
      if (error) throw syntaxError(source, base + error.pos[0], error.code, error.message);
      const end = base + range[2];
      if (contents) {
        const origin: Origin = { source, base, targets: new Map() };
        resolveAliases(contents, origin, budget);
        const root = new Value(contents, origin, 'the document');
        if (!root.isEmpty) yield { root, start, end };
      }
      start = end;
    }
  }
}

function* parseBounded(text: string, base: number, source: Source): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  for (const token of new Lexer().lex(text)) {
    count = token === '---' ? 0 : count + 1;
    if (count > MAX_TOKENS) {
      throw new UsageError(`${placeOf(source, base + parser.offset)}: too many values for one document: split it`);
    }
    yield* parser.next(token);
  }
  yield* parser.end();
}

/** jq prints one object after another with nothing between them, and kubectl reads that. */
function* splitJsonStream(text: string): Generator<[offset: number, text: string]> {
  let start = 0;
  if (/^\s*\{/.test(text) && /\}\s*\{/.test(text)) {
    let [offset, depth, closed] = [0, 0, false];
    for (const token of new Lexer().lex(text)) {
      if (token === CST.DOCUMENT || token === CST.SCALAR || token === CST.FLOW_END) continue;
      if (token === '{' && closed) {
        yield [start, text.slice(start, offset)];
        start = offset;
      }
      if (token === '{') depth++;
      if (token.trim() !== '') closed = token === '}' && --depth === 0;
      offset += token.length;
    }
  }
  yield [start, text.slice(start)];
}

/** Finds each alias's anchor, and weighs what the aliases stand for without expanding them. */
function resolveAliases(root: ParsedNode, { source, base, targets }: Origin, budget: { left: number }): void {
  const anchors = new Map<string, ParsedNode>();
  const weights = new Map<ParsedNode, number>();
  const refuse = (node: ParsedNode, message: string): never => {
    throw new UsageError(`${placeOf(source, base + node.range[0])}: ${message}`);
  };
  const follow = (alias: Alias.Parsed): number => {
    const name = alias.source;
    const target = anchors.get(name) ?? refuse(alias, `*${name} has no &${name} before it: add one, or quote the text`);
    const weight = weights.get(target) ?? refuse(alias, `*${name} is inside &${name}, and so has no end: remove it`);
    budget.left -= weight;
    if (budget.left < 0) refuse(alias, 'the aliases expand to more than 16 MiB: nest fewer of them');
    targets.set(alias, target);
    return weight;
  };
  const weigh = (node: ParsedNode | null, depth: number): number => {
    if (!node) return 0;
    if (isAlias(node)) return follow(node);
    if (depth > MAX_DEPTH) refuse(node, `this is nested more than ${MAX_DEPTH} deep: flatten it`);
    if (node.anchor) anchors.set(node.anchor, node);
    let weight = NODE_WEIGHT;
    if (isScalar(node)) weight += node.source.length;
    else {
      const children = isMap(node) ? node.items.flatMap(({ key, value }) => [key, value]) : node.items;
      for (const child of children) weight += weigh(child, depth + 1);
    }
    if (node.anchor) weights.set(node, weight);
    return weight;
  };
  weigh(root, 0);
}

function syntaxError(source: Source, offset: number, code: string, message: string): UsageError {
  const line = lineAt(source, offset);
  let fix = 'check the indentation and the quotes';
  if (code === 'TAB_AS_INDENT') fix = 'indent with spaces';
  if (code === 'BAD_DQ_ESCAPE') fix = 'double the backslash, or use single quotes';
  if (line.startsWith('```')) fix = 'remove the ``` lines of Markdown';
  if (/^\s*\/[/*]/.test(line)) fix = 'remove the comment';
  if (line.includes('{{')) fix = 'render the template first';
  return new UsageError(
    `${placeOf(source, offset)}: not valid YAML or JSON (${message.slice(0, 200)}): ${oddSpaceAdvice(line) ?? fix}`,
  );
}
