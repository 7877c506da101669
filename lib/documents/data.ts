import { isScalar, type ParsedNode, Scalar } from 'yaml';
import { printable } from '../log/text.js';
import { NULL, type Value } from './value.js';

/** A scalar that may be a number, a boolean or null. It is written back as it was read, so every parser reads it as before. */
export class Bare {
  constructor(readonly source: string) {}

  toJSON(): unknown {
    try {
      return JSON.parse(this.source);
    } catch {
      return this.source;
    }
  }
}

export type Data = string | Bare | Data[] | Mapping;
export interface Mapping {
  [key: string]: Data;
}

export const TRUE = new Bare('true');
export const FALSE = new Bare('false');

const KEYWORD = /^(y|n|yes|no|on|off|true|false|null)$/i;
const WORD = /^(--$|--?[a-z]|[a-z/])[\w./=@-]*$/i;
const LONGEST_FLOW_ITEM = 100;

const FOLDED = 'folded';

/** A node that `toData` reads as `data`, and which is far smaller than the nodes that it replaces. */
export function foldedNode(data: Data, range: ParsedNode['range']): ParsedNode {
  return Object.assign(new Scalar(data), { source: '', format: FOLDED, range }) as Scalar.Parsed;
}

/** A value with its aliases and merge keys expanded. */
export function toData(value: Value): Data {
  if (value.isEmpty) return new Bare('null');
  if (value.isList) return Array.from(value.eachItem(), toData);
  if (!isScalar(value.node)) {
    const pairs: [string, Data][] = [];
    for (const entry of value.allEntries().values()) pairs.push([entry.name, toData(entry.value)]);
    return Object.fromEntries(pairs);
  }
  if (value.node.format === FOLDED) return value.node.value as Data;
  const { source, tag, type } = value.node;
  if (tag) return tag.endsWith(':str') ? source : new Bare(`!<${tag}> ${quote(source)}`);
  return type === 'PLAIN' ? plainData(source) : source;
}

/** Of a scalar that has no quotes and no tag. */
export function plainData(source: string): string | Bare {
  if (NULL.test(source)) return new Bare('null');
  return /^[\w.+-]*\w$/.test(source) && !isSafeWord(source) ? new Bare(source) : source;
}

/** On one line. */
export function flowYaml(data: Data): string {
  if (typeof data === 'string') return isSafeWord(data) ? data : quote(data);
  if (data instanceof Bare) return data.source;
  if (Array.isArray(data)) return `[${data.map(flowYaml).join(', ')}]`;
  const pairs = flowPairs(data);
  return pairs.length === 0 ? '{}' : `{ ${pairs.join(', ')} }`;
}

/** The lines of items in a block list. */
export function blockItems(items: readonly Data[]): string[] {
  return items.flatMap((item) => {
    const line = flowYaml(item);
    if (line.length <= LONGEST_FLOW_ITEM || !isMapping(item)) return `- ${line}`;
    return flowPairs(item).map((pair, index) => `${index === 0 ? '-' : ' '} ${pair}`);
  });
}

export function isMapping(data: Data | undefined): data is Mapping {
  return typeof data === 'object' && !Array.isArray(data) && !(data instanceof Bare);
}

function flowPairs(mapping: Mapping): string[] {
  return Object.entries(mapping).map(([key, item]) => `${flowYaml(key)}: ${flowYaml(item)}`);
}

/** A string to YAML 1.1 and 1.2 alike, in a block or between brackets. */
function isSafeWord(text: string): boolean {
  return WORD.test(text) && !KEYWORD.test(text);
}

function quote(text: string): string {
  return printable(JSON.stringify(text));
}
