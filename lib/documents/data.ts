// The values that a document holds, and how they are written as YAML and as JSON.
import { printable } from '../log/text.js';

/**
 * An unquoted scalar that a JavaScript value would not give back as it was written, such as 1.10, 0644 or `yes`.
 * Parsers disagree on what some of these mean, so only the spelling is kept.
 */
export class Bare {
  constructor(readonly source: string) {}
}

export type Data = string | number | boolean | null | Bare | Data[] | Mapping;
export interface Mapping {
  [key: string]: Data;
}

const NULL = /^(|~|null|Null|NULL)$/;
const KEYWORD = /^(y|n|yes|no|on|off|true|false|null)$/i;
const WORD = /^(--$|--?[a-z]|[a-z/])[\w./=@-]*$/i;
const LONGEST_FLOW_ITEM = 100;

export function isMapping(data: Data | undefined): data is Mapping {
  return typeof data === 'object' && data !== null && !Array.isArray(data) && !(data instanceof Bare);
}

/** Reads a scalar that has no quotes and no tag. */
export function readPlainScalar(source: string): Data {
  if (NULL.test(source)) return null;
  if (isSafeWord(source) || !/^[\w.+-]*\w$/.test(source)) return source;
  if (source === 'true' || source === 'false') return source === 'true';
  return String(Number(source)) === source ? Number(source) : new Bare(source);
}

/** Writes YAML on one line. */
export function flowYaml(data: Data): string {
  if (typeof data === 'string') return isSafeWord(data) ? data : quote(data);
  if (Array.isArray(data)) return `[${data.map(flowYaml).join(', ')}]`;
  if (!isMapping(data)) return toJson(data);
  const pairs = flowPairs(data);
  return pairs.length === 0 ? '{}' : `{ ${pairs.join(', ')} }`;
}

/** Writes the lines of a YAML block list. */
export function blockItems(items: readonly Data[]): string[] {
  return items.flatMap((item) => {
    const line = flowYaml(item);
    if (line.length <= LONGEST_FLOW_ITEM || !isMapping(item)) return `- ${line}`;
    return flowPairs(item).map((pair, index) => `${index === 0 ? '-' : ' '} ${pair}`);
  });
}

/** Writes JSON, in which a `Bare` keeps its spelling. Each new line begins with `lineStart`. */
export function toJson(data: Data, indent = '', lineStart = '\n'): string {
  if (data instanceof Bare) return data.source;
  if (typeof data === 'string') return quote(data);
  if (typeof data !== 'object' || data === null) return JSON.stringify(data);
  const [outer, inner, colon] = indent ? [lineStart, lineStart + indent, ': '] : ['', '', ':'];
  const items = Array.isArray(data)
    ? data.map((item) => toJson(item, indent, inner))
    : Object.entries(data).map(([key, item]) => quote(key) + colon + toJson(item, indent, inner));
  const body = items.length > 0 ? inner + items.join(`,${inner}`) + outer : '';
  return Array.isArray(data) ? `[${body}]` : `{${body}}`;
}

export function quote(text: string): string {
  return printable(JSON.stringify(text));
}

function flowPairs(mapping: Mapping): string[] {
  return Object.entries(mapping).map(([key, item]) => `${flowYaml(key)}: ${flowYaml(item)}`);
}

/** Whether YAML 1.1 and 1.2 both read the text as a string without quotes, in a block and between brackets. */
function isSafeWord(text: string): boolean {
  return WORD.test(text) && !KEYWORD.test(text);
}
