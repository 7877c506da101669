import { isDeepStrictEqual } from 'node:util';
import { isAlias, isMap, isSeq, type ParsedNode, visit as walk, type YAMLMap } from 'yaml';
import { arrangeLists, canArrange } from './arrange.js';
import { type Data, toData } from './data.js';
import { byStep, type Edit, itemsAt, ownEdits, withEdits, withListsSet } from './edits.js';
import type { Document } from './parse.js';
import { Splicer } from './splicer.js';
import { isMergeKey, Value } from './value.js';
import { readsAs, toDataInSteps } from './verify.js';

/** What an anchor is marked with when the text around it is replaced, so that its aliases are written out. */
const REMOVED: readonly Edit[] = [{ op: 'set', path: [], value: [] }];

/** The text of a document with the edits spliced in, so that comments, quotes and layout stay as they are. */
export async function editDocument(document: Document, edits: readonly Edit[]): Promise<string> {
  const expected = withEdits(await toDataInSteps(document.root), edits);

  // An item that has moved may stand above an anchor that it uses, and aliases are then written out.
  for (const keepsAliases of [true, false]) {
    const text = splice(document, edits, keepsAliases);
    if (await readsAs(text, expected)) return text;
  }
  return document.root.refuse(
    'this document is laid out in a way that cannot be edited safely: write it as plain YAML or JSON',
  );
}

/** An alias is written out only where it would otherwise carry an edit to a place that is not meant to have it. */
function splice(document: Document, edits: readonly Edit[], keepsAliases: boolean): string {
  const { root } = document;
  const splicer = new Splicer(document);
  /** Anchored node -> what is changed under it. An anchor always comes before its aliases. */
  const changed = new Map<ParsedNode | null, readonly Edit[]>();
  const valueOf = (node: ParsedNode | null): Value => new Value(node, root.origin, 'a value');

  const visit = (node: ParsedNode | null, wanted: readonly Edit[]): void => {
    // With no edit here and none under an anchor so far, no alias in it can be affected.
    if (wanted.length === 0 && changed.size === 0 && keepsAliases) return;
    if (isAlias(node)) {
      if (!keepsAliases || !isDeepStrictEqual(changed.get(valueOf(node).node) ?? [], wanted)) replace(node, wanted);
      return;
    }
    if (node && ownEdits('set', wanted).length > 0) replace(node, wanted);
    else if (isMap(node)) visitMapping(node, wanted);
    else if (isSeq(node)) {
      const below = byStep(wanted);
      splicer.prependItems(node, itemsAt('start', wanted));
      node.items.forEach((item, index) => visit(item, below.get(`${index}`) ?? []));
      splicer.appendItems(node, itemsAt('end', wanted));
    }
    if (node?.anchor) changed.set(node, wanted);
  };

  const replace = (node: ParsedNode, wanted: readonly Edit[]): void => {
    walk(node, { Value: (_key, inner) => void (inner.anchor && changed.set(inner as ParsedNode, REMOVED)) });
    splicer.replace(node, withEdits(toData(valueOf(node)), wanted));
  };

  const visitMapping = (node: YAMLMap.Parsed, given: readonly Edit[]): void => {
    const inherited = (key: string): Data => toData(valueOf(node).get(key));
    const [arrange] = ownEdits('arrange', given);
    const movesText = arrange && canArrange(node, arrange.lists, (key) => !valueOf(node).get(key).isEmpty);
    const wanted = movesText ? given : withListsSet(given, inherited);
    const { mark } = splicer;
    const names = node.items.map(({ key }) => valueOf(key).text());
    const below = byStep(wanted);
    const newKeys = [...below.keys()].filter((key) => !names.includes(key));
    node.items.forEach((pair, index) => {
      if (isMergeKey(pair)) return visitMerged(pair.value, [...names.slice(index + 1), ...newKeys]);
      const here = below.get(names[index] ?? '') ?? [];
      if (here.length === 0 || isAlias(pair.value) || !valueOf(pair.value).isEmpty) return visit(pair.value, here);
      if (pair.value?.anchor) changed.set(pair.value, here);
      splicer.fillEmpty(node, pair, withEdits(undefined, here));
    });
    if (movesText) arrangeLists(splicer, node, arrange.lists, mark);
    for (const [index, { value }] of node.items.entries()) {
      if (value?.anchor && arrange?.lists[names[index] ?? '']) changed.set(value, REMOVED);
    }
    splicer.appendPairs(
      node,
      newKeys.map((key) => [key, withEdits(inherited(key), below.get(key) ?? [])]),
    );
  };

  const visitMerged = (node: ParsedNode | null, overridden: readonly string[]): void => {
    if (isSeq(node)) return node.items.forEach((item) => visitMerged(item, overridden));
    const inherits = changed.get(valueOf(node).node)?.some(({ path }) => !overridden.includes(String(path[0])));
    if (inherits || !isAlias(node) || !keepsAliases) visit(node, []);
  };

  visit(root.written, edits);
  return splicer.result();
}
