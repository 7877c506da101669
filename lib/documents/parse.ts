// Reads a stream of documents. JSON goes through JSON.parse, which takes a fraction of the YAML parser's time and memory.
import { errorMessage } from '../log/errors.js';
import { Bare, type Data, readPlainScalar } from './data.js';
import { type Document, Field, type Origin } from './field.js';
import { MAX_BYTES, type Source } from './source.js';
import { findExcessToken, MAX_DEPTH, parseYamlPart, refuseAt, TOO_DEEP, type YamlDocument } from './yaml.js';

const STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const NUMBER = String.raw`-?\d[\d.eE+-]*`;
/** One token of JSON. The groups are a string, the colon that makes the string a key, and a number. */
const TOKEN = new RegExp(String.raw`(${STRING})(\s*:)?|(${NUMBER})|[{}[\]]|[\s,]+|[a-z]+`, 'y');
const STRING_OR_NUMBER = new RegExp(`${STRING}|(${NUMBER})`, 'g');

/** What JSON.parse does not say about an object. */
interface Outline {
  end: number;
  /** JSON.parse would silently drop all but the last value of this key. */
  repeatedKey?: string;
  /** JSON.parse would change a number such as 1.0 or 9007199254740993. */
  hasOddNumber?: true;
}

/**
 * The documents of a source, less the empty ones. JSON objects may follow one another with nothing between them, as jq
 * prints them. All other text is read as YAML, and so is an object that is not valid JSON or that repeats a key.
 */
export function* parseDocuments(source: Source, check?: Origin['check']): Generator<Document | YamlDocument> {
  const { text } = source;
  const budget = { left: MAX_BYTES };
  for (let base = 0; base < text.length;) {
    const start = skipSpace(text, base);
    const origin = { source, base: start, check };
    const outline = text[start] === '{' ? outlineObject(origin) : undefined;
    const next = outline ? skipSpace(text, outline.end) : text.length;
    if (!outline || (next < text.length && text[next] !== '{')) {
      return yield* parseYamlPart(text.slice(base), { ...origin, base }, budget);
    }
    const part = text.slice(start, outline.end);
    const { data, problem } = parseJson(part, outline);
    if (data !== undefined) yield { root: new Field(data, origin), start, end: outline.end };
    else if (findExcessToken(part) === undefined) yield* parseYamlPart(part, origin, budget);
    else refuseAt(origin, 0, `not valid JSON (${problem?.slice(0, 200)}): correct it`);
    base = next;
  }
}

function skipSpace(text: string, offset: number): number {
  const space = /[ \t\r\n]*/y;
  space.lastIndex = offset;
  return offset + (space.exec(text)?.[0].length ?? 0);
}

/** Goes through the object at the origin's base. Undefined if it has no end, or holds something that is no token of JSON. */
function outlineObject(origin: Origin): Outline | undefined {
  const { text } = origin.source;
  const found: Omit<Outline, 'end'> = {};
  /** The keys so far of each object that is open. A list has none. */
  const open: (Set<string> | undefined)[] = [];
  TOKEN.lastIndex = origin.base;
  for (let match = TOKEN.exec(text); match; match = TOKEN.exec(text)) {
    const [token, string = '', colon, number] = match;
    if (token === '{' || token === '[') open.push(token === '{' ? new Set() : undefined);
    else if (token === '}' || token === ']') open.pop();
    else if (number && readPlainScalar(number) instanceof Bare) found.hasOddNumber = true;
    else if (colon && open.at(-1)?.has(string)) found.repeatedKey ??= string;
    else if (colon) open.at(-1)?.add(string);
    if (open.length > MAX_DEPTH) refuseAt(origin, match.index - origin.base, TOO_DEEP);
    if (open.length === 0) return { ...found, end: TOKEN.lastIndex };
  }
  return undefined;
}

function parseJson(text: string, { repeatedKey, hasOddNumber }: Outline): { data?: Data; problem?: string } {
  if (repeatedKey) return { problem: `${repeatedKey} is set twice` };
  try {
    const data = JSON.parse(text) as Data;
    return { data: hasOddNumber ? parseKeepingNumbers(text) : data };
  } catch (error) {
    return { problem: errorMessage(error) };
  }
}

/** Node 20 does not show a reviver how a number was spelt. So each number is first swapped for its index in a list. */
function parseKeepingNumbers(json: string): Data {
  const numbers: Data[] = [];
  const indexed = json.replace(STRING_OR_NUMBER, (token, number?: string) =>
    number ? String(numbers.push(readPlainScalar(number)) - 1) : token,
  );
  return JSON.parse(indexed, (_key, value: Data) => (typeof value === 'number' ? numbers[value] : value)) as Data;
}
