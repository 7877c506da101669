import { isAlias, isMap, isScalar, type ParsedNode } from 'yaml';
import { breathe } from '../io/breathe.js';
import { UsageError } from '../log/errors.js';
import { Bare, type Data, foldedNode, toData } from './data.js';
import { type Document, type ParseOptions, readDocuments } from './parse.js';
import { quickRead } from './quick-read.js';
import { Value } from './value.js';

/** A List has its items this far down, and each of them is small enough to deal with in one go. */
const ITEM_DEPTH = 2;
const OUTPUT = { name: 'output', text: '', bom: '' };

/** Whether the text is one sound document that holds just this data. */
export async function readsAs(text: string, expected: Data): Promise<boolean> {
  if (await isSameInSteps(expected, await quickRead(text))) return true;
  // The quick reader knows no tags, and no alias from one piece of a List to another.
  return (await reread(text, async ({ root }) => isSameInSteps(expected, await toDataInSteps(root)), fold)) ?? false;
}

/** What `read` makes of our own output. Undefined unless that is one sound document. */
async function reread<Result>(
  text: string,
  read: (document: Document) => Result | Promise<Result>,
  keep?: ParseOptions['keep'],
): Promise<Result | undefined> {
  try {
    const documents: Document[] = [];
    for await (const one of readDocuments({ ...OUTPUT, text }, { isOutput: true, keep })) documents.push(one);
    const [only, second] = documents;
    return only && !second ? await read(only) : undefined;
  } catch (error) {
    if (error instanceof UsageError) return undefined;
    throw error;
  }
}

/** An item of a long list takes far less memory as data than as nodes. */
function fold(item: ParsedNode): ParsedNode {
  if (!isSelfContained(item)) return item;
  return foldedNode(toData(new Value(item, { source: OUTPUT, base: 0, targets: new Map() }, 'an item')), item.range);
}

function isSelfContained(node: ParsedNode | null): boolean {
  if (!node) return true;
  if (isAlias(node) || node.anchor) return false;
  if (isScalar(node)) return true;
  if (isMap(node)) return node.items.every(({ key, value }) => isSelfContained(key) && isSelfContained(value));
  return node.items.every(isSelfContained);
}

/** `toData` for a value that may be large. */
export async function toDataInSteps(value: Value, depth = 0): Promise<Data> {
  await breathe();
  if (depth === ITEM_DEPTH || !(value.isList || value.isMapping)) return toData(value);
  if (value.isList) {
    const items: Data[] = [];
    for (const item of value.eachItem()) items.push(await toDataInSteps(item, depth + 1));
    return items;
  }
  const pairs: [string, Data][] = [];
  for (const [name, entry] of value.allEntries()) pairs.push([name, await toDataInSteps(entry.value, depth + 1)]);
  return Object.fromEntries(pairs);
}

async function isSameInSteps(expected: Data, found: unknown, depth = 0): Promise<boolean> {
  await breathe();
  if (depth === ITEM_DEPTH || typeof expected === 'string' || expected instanceof Bare) return isSame(expected, found);
  if (!hasShapeOf(expected, found)) return false;
  for (const [key, item] of Object.entries(expected)) {
    if (!(await isSameInSteps(item, found[key], depth + 1))) return false;
  }
  return true;
}

function isSame(expected: Data, found: unknown): boolean {
  if (typeof expected === 'string') return expected === found;
  if (expected instanceof Bare) {
    return found instanceof Bare
      ? found.source === expected.source
      : typeof found !== 'string' && found === expected.toJSON();
  }
  return hasShapeOf(expected, found) && Object.entries(expected).every(([key, item]) => isSame(item, found[key]));
}

/** Whether both are lists or both mappings, and of one size. */
function hasShapeOf(expected: object, found: unknown): found is Record<string, unknown> {
  if (typeof found !== 'object' || found === null || found instanceof Bare) return false;
  return Array.isArray(found) === Array.isArray(expected) && Object.keys(found).length === Object.keys(expected).length;
}
