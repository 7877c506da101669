// Reads a stream of documents. JSON goes through JSON.parse, which takes a fraction of the YAML parser's time and
// memory.
import { attempt, errorMessage } from '../log/errors.js';
import { printable } from '../log/text.js';
import { Bare, type Data, readPlainScalar } from './data.js';
import { type Document, Field, type Origin, refuseAt } from './field.js';
import { MAX_BYTES, type Source } from './source.js';
import {
  findExcessToken,
  MAX_DEPTH,
  MAX_TOKENS,
  parseYamlPart,
  SPLIT_ADVICE,
  TOO_DEEP,
  type YamlDocument,
} from './yaml.js';

const NUMBER = /^-?\d/;
const BEFORE_OBJECT = /[ \t\r\n]*(?:(?<![^\n])---[ \t\r\n]+)?(?=\{)/y;

/** What JSON.parse does not tell about an object. */
interface Outline {
  /** Where the next object or `---` starts, or else the end of the source. */
  next: number;
  /** JSON.parse would silently drop all but the last value of this key. */
  repeatedKey?: string;
  /** JSON.parse would change a number such as 1.0 or 9007199254740993. */
  hasOddNumber?: true;
}

/**
 * The documents of a source, less the empty ones. JSON objects may follow one another with `---` between them, or
 * only space, as jq prints them. All other text is read as YAML, and so is an object that is not valid JSON or that repeats a key.
 */
export function* parseDocuments(source: Source, check?: Origin['check']): Generator<Document | YamlDocument, void> {
  const { text } = source;
  const limits = { tokens: MAX_TOKENS, advice: SPLIT_ADVICE, aliasBytes: MAX_BYTES };
  for (let from = 0; from < text.length;) {
    BEFORE_OBJECT.lastIndex = from;
    const isObject = BEFORE_OBJECT.test(text);
    const start = BEFORE_OBJECT.lastIndex;
    const asYaml = (end: number): Generator<YamlDocument, void> =>
      parseYamlPart(text.slice(from, end), { source, base: from, check }, limits);
    if (!isObject) return yield* asYaml(text.length);

    const origin = { source, base: start, check };
    const outline = outlineObject(origin);
    const part = text.slice(start, outline.next);
    const json = parseJson(part, outline);
    if ('data' in json) yield { root: new Field(json.data, origin), start, end: start + part.trimEnd().length };
    else if (findExcessToken(part, MAX_TOKENS) === undefined) yield* asYaml(outline.next);
    else refuseAt(origin, json.offset, `${json.problem}, and too large to be read as YAML: correct it`);
    from = outline.next;
  }
}

/** Scans the object at the origin's base, which need not be valid JSON. Refuses one that is nested too deep. */
function outlineObject(origin: Origin): Outline {
  const { text } = origin.source;
  const outline: Outline = { next: text.length };
  /** The keys so far of each object that is open. A list has none. */
  const open: (Set<string> | undefined)[] = [];
  let [offset, previous] = [origin.base, ''];
  for (const token of jsonTokens(text, offset)) {
    const at = offset;
    offset += token.length;
    if (token.trim() === '') continue;
    if (open.length === 0 && at > origin.base) {
      const isNext = token === '{' || (token === '---' && text[at - 1] === '\n');
      return isNext ? { ...outline, next: at } : outline;
    }
    if (token === '{' || token === '[') open.push(token === '{' ? new Set() : undefined);
    else if (token === '}' || token === ']') open.pop();
    else if (token === ':' && open.at(-1)?.has(previous)) outline.repeatedKey ??= previous;
    else if (token === ':') open.at(-1)?.add(previous);
    else if (NUMBER.test(token) && readPlainScalar(token) instanceof Bare) outline.hasOddNumber = true;
    if (open.length > MAX_DEPTH) refuseAt(origin, at - origin.base, TOO_DEEP);
    // Two spellings of a key are one key.
    previous = token.includes('\\') ? (attempt(() => JSON.stringify(JSON.parse(token))) ?? token) : token;
  }
  return outline;
}

/** Yields each token and each run of space, and stops at a character that JSON cannot have. */
function* jsonTokens(text: string, start: number): Generator<string> {
  const pattern = /[{}[\]:,"]|[\w.+-]+|[ \t\r\n]+/y;
  pattern.lastIndex = start;
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    // A pattern for a whole string would run out of stack on a string with millions of escapes.
    if (match[0] === '"') {
      let end = pattern.lastIndex;
      while (end < text.length && text[end] !== '"') end += text[end] === '\\' ? 2 : 1;
      pattern.lastIndex = end + 1;
    }
    yield text.slice(match.index, pattern.lastIndex);
  }
}

function parseJson(
  text: string,
  { repeatedKey, hasOddNumber }: Outline,
): { data: Data } | { problem: string; offset: number } {
  if (repeatedKey)
    return { problem: `not valid JSON, since ${printable(repeatedKey.slice(0, 200))} is set twice`, offset: 0 };
  try {
    const data = JSON.parse(text) as Data;
    return { data: hasOddNumber ? parseKeepingNumbers(text) : data };
  } catch (error) {
    // The rest of the message may quote the text, and so a secret.
    return { problem: 'not valid JSON', offset: Number(/ at position (\d+)/.exec(errorMessage(error))?.[1] ?? 0) };
  }
}

/** Node 20 does not show a reviver how a number was spelt. So each number is first swapped for its index in a list. */
function parseKeepingNumbers(json: string): Data {
  const numbers: Data[] = [];
  const tokens = Array.from(jsonTokens(json, 0), (token) =>
    NUMBER.test(token) ? numbers.push(readPlainScalar(token)) - 1 : token,
  );
  const revive = (_key: string, value: Data): unknown => (typeof value === 'number' ? numbers[value] : value);
  return JSON.parse(tokens.join(''), revive) as Data;
}
