import { Composer, CST, type Document as YamlDocument, Lexer, type ParsedNode, Parser } from 'yaml';
import { breathe } from '../io/breathe.js';
import { UsageError } from '../log/errors.js';
import { MAX_DEPTH, resolveAliases, TOO_DEEP } from './aliases.js';
import { isJsonObject, jsonNodes } from './json-nodes.js';
import { COMPOSER_OPTIONS, LongLists } from './long-lists.js';
import { lineAt, MAX_BYTES, oddSpaceAdvice, placeOf, type Source } from './source.js';
import { type Origin, Value } from './value.js';

/** Outside a list each takes some 300 bytes while it is parsed, so 16 MiB of them would exhaust Node's heap. */
const MAX_TOKENS = 4_000_000;
/** A few milliseconds of work. */
const TOKENS_PER_STEP = 4096;
/** Besides the collections, the parser's stack holds the document and a scalar. */
const MAX_STACK = MAX_DEPTH + 3;

export interface Document {
  root: Value;
  /** Its stretch of the source, with the comments before it. */
  start: number;
  end: number;
}

export interface ParseOptions {
  /** The text is our own output, which may have outgrown the limit on tokens. */
  isOutput?: boolean;
  /** May put something smaller in the place of an item of a long list. */
  keep?: (item: ParsedNode) => ParsedNode;
  tokensPerStep?: number;
}

/** A step of work that has no result gives undefined. */
type Steps<Result> = Generator<Result | undefined, void>;

/** The documents of a YAML or JSON stream, less the empty ones. Every scalar keeps the text that it was written with. */
export function* parseDocuments(source: Source, options: ParseOptions = {}): Generator<Document> {
  for (const document of withoutEnvironment(parseStream(source, options))) if (document) yield document;
}

/** The same, for input that may be large: signals and other requests are served meanwhile. */
export async function* readDocuments(source: Source, options: ParseOptions = {}): AsyncGenerator<Document> {
  for (const document of withoutEnvironment(parseStream(source, options))) {
    await breathe();
    if (document) yield document;
  }
}

/** For every token, the library looks for LOG_TOKENS, which takes half of its time, and would make it print to stdout. */
function* withoutEnvironment<Result>(steps: Steps<Result>): Steps<Result> {
  for (;;) {
    const { env } = process;
    let step;
    try {
      process.env = {};
      step = steps.next();
    } finally {
      process.env = env;
    }
    if (step.done) return;
    yield step.value;
  }
}

function* parseStream(source: Source, options: ParseOptions): Steps<Document> {
  const budget = { left: MAX_BYTES };
  for (const part of splitJsonStream(source.text)) {
    if (!part) {
      yield;
      continue;
    }
    if (!options.isOutput) yield* refuseTooManyTokens(source, part);
    yield* isJsonObject(part.text) ? parseJson(source, part) : parseYaml(source, part, budget, options);
  }
}

function* parseJson(source: Source, { base, text }: Part): Steps<Document> {
  const contents = yield* jsonNodes(text);
  const origin: Origin = { source, base, targets: new Map() };
  // It has no aliases, but this also refuses what is nested too deep.
  if (contents) resolveAliases(contents, origin, { left: 0 });
  yield { root: new Value(contents, origin, 'the document'), start: base, end: base + text.length };
}

/** A stretch of the source that is a YAML stream by itself. */
interface Part {
  base: number;
  text: string;
}

function* parseYaml(
  source: Source,
  { base, text }: Part,
  budget: { left: number },
  { keep = (item) => item, tokensPerStep = TOKENS_PER_STEP }: ParseOptions,
): Steps<Document> {
  const [parser, composer, lists] = [new Parser(), new Composer(COMPOSER_OPTIONS), new LongLists(keep)];
  let start = base;
  function* accept(composed: Iterable<YamlDocument.Parsed>): Generator<Document> {
    for (const { contents, errors, range } of composed) {
      let [error] = errors;
      if (lists.error && lists.error.pos[0] <= (error?.pos[0] ?? range[2])) error = lists.error;
      if (error) throw syntaxError(source, base + error.pos[0], error.code, error.message);
      const end = base + range[2];
      if (contents) {
        const origin: Origin = { source, base, targets: new Map() };
        lists.restore(contents);
        resolveAliases(contents, origin, budget);
        const root = new Value(contents, origin, 'the document');
        if (!root.isEmpty) yield { root, start, end };
      }
      start = end;
    }
  }

  let [count, hasTagDirective, isBroken] = [0, false, false];
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      hasTagDirective ||= token.type === 'directive' && token.source.startsWith('%TAG');
      isBroken ||= token.type === 'error';
      yield* accept(composer.next(token));
    }
    if (parser.stack.length > MAX_STACK) throw new UsageError(`${placeOf(source, base + parser.offset)}: ${TOO_DEEP}`);
    if (++count % tokensPerStep !== 0) continue;
    // Only the first error is shown, and junk would make one for each token.
    if (isBroken) break;
    // An item would not know by itself what such a directive has defined.
    if (!hasTagDirective) lists.takeFrom(parser);
    yield;
  }
  yield* accept(composer.compose(parser.end(), true, text.length));
  if (lists.error) throw syntaxError(source, base + lists.error.pos[0], lists.error.code, lists.error.message);
}

/** Counting is several times quicker than parsing, and takes no memory. */
function* refuseTooManyTokens(source: Source, { base, text }: Part): Steps<never> {
  // The densest text, such as `1,1,`, makes three of two characters.
  if (text.length * 1.5 < MAX_TOKENS) return;
  let [offset, count, total] = [0, 0, 0];
  for (const token of new Lexer().lex(text)) {
    count = token === '---' ? 0 : count + 1;
    if (count > MAX_TOKENS) {
      throw new UsageError(`${placeOf(source, base + offset)}: too many values for one document: split it`);
    }
    if (!isMarker(token)) offset += token.length;
    if (++total % TOKENS_PER_STEP === 0) yield;
  }
}

/** jq prints one object after another with nothing between them, and kubectl reads that. */
function* splitJsonStream(text: string): Steps<Part> {
  let base = 0;
  if (/^\s*\{/.test(text) && /\}\s*\{/.test(text)) {
    let [offset, depth, closed, count] = [0, 0, false, 0];
    for (const token of new Lexer().lex(text)) {
      if (++count % TOKENS_PER_STEP === 0) yield;
      if (isMarker(token)) continue;
      if (token === '{' && closed) {
        yield { base, text: text.slice(base, offset) };
        base = offset;
      }
      if (token === '{') depth++;
      if (token.trim() !== '') closed = token === '}' && --depth === 0;
      offset += token.length;
    }
  }
  yield { base, text: text.slice(base) };
}

/** The lexer adds these, and they stand for no text. */
function isMarker(token: string): boolean {
  return token === CST.DOCUMENT || token === CST.SCALAR || token === CST.FLOW_END;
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
