import { isDeepStrictEqual } from 'node:util';
import { isAlias, isMap, isSeq, type ParsedNode, type YAMLMap } from 'yaml';
import { UsageError } from '../log/errors.js';
import { type Addition, byStep, itemsAt, withAdditions } from './additions.js';
import { type Data, toData } from './data.js';
import { type Document, parseDocuments } from './parse.js';
import { Splicer } from './splicer.js';
import { isMergeKey, Value } from './value.js';

/**
 * The text of a document with the additions spliced in, so that comments, quotes and layout stay as they are.
 * An alias is written out only where it would otherwise carry an addition to a place that is not meant to have it.
 */
export function editDocument(document: Document, additions: readonly Addition[]): string {
  const { root } = document;
  const splicer = new Splicer(document);
  /** Anchored node -> what is added under it. An anchor always comes before its aliases. */
  const changed = new Map<ParsedNode | null, readonly Addition[]>();
  const valueOf = (node: ParsedNode | null): Value => new Value(node, root.origin, 'a value');

  const visit = (node: ParsedNode | null, wanted: readonly Addition[]): void => {
    const value = valueOf(node);
    if (isAlias(node)) {
      if (isDeepStrictEqual(changed.get(value.node) ?? [], wanted)) return;
      return splicer.replace(node, withAdditions(toData(value), wanted));
    }
    if (node?.anchor) changed.set(node, wanted);
    if (isMap(node)) visitMapping(node, wanted);
    if (isSeq(node)) {
      const below = byStep(wanted);
      splicer.prependItems(node, itemsAt('start', wanted));
      node.items.forEach((item, index) => visit(item, below.get(`${index}`) ?? []));
      splicer.appendItems(node, itemsAt('end', wanted));
    }
  };

  const visitMapping = (node: YAMLMap.Parsed, wanted: readonly Addition[]): void => {
    const names = node.items.map(({ key }) => valueOf(key).text());
    const below = byStep(wanted);
    const newKeys = [...below.keys()].filter((key) => !names.includes(key));
    node.items.forEach((pair, index) => {
      if (isMergeKey(pair)) return visitMerged(pair.value, [...names.slice(index + 1), ...newKeys]);
      const here = below.get(names[index] ?? '') ?? [];
      if (here.length === 0 || isAlias(pair.value) || !valueOf(pair.value).isEmpty) return visit(pair.value, here);
      if (pair.value?.anchor) changed.set(pair.value, here);
      splicer.fillEmpty(node, pair, withAdditions([], here));
    });
    const inherited = (key: string): Data => toData(valueOf(node).get(key));
    splicer.appendPairs(
      node,
      newKeys.map((key) => [key, withAdditions(inherited(key), below.get(key) ?? [])]),
    );
  };

  const visitMerged = (node: ParsedNode | null, overridden: readonly string[]): void => {
    if (isSeq(node)) return node.items.forEach((item) => visitMerged(item, overridden));
    const inherits = changed.get(valueOf(node).node)?.some(({ path }) => !overridden.includes(String(path[0])));
    if (inherits || !isAlias(node)) visit(node, []);
  };

  visit(root.written, additions);
  const text = splicer.result();
  if (!isDeepStrictEqual(reread(text), [withAdditions(toData(root), additions)])) {
    root.refuse('this document is laid out in a way that cannot be added to safely: write it as plain YAML or JSON');
  }
  return text;
}

function reread(text: string): Data[] {
  try {
    return [...parseDocuments({ name: 'output', text, bom: '' })].map(({ root }) => toData(root));
  } catch (error) {
    if (error instanceof UsageError) return [];
    throw error;
  }
}
