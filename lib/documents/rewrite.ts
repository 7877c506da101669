// Makes edits in the text of a document.
import { isDeepStrictEqual } from 'node:util';
import { isAlias, isMap, isSeq, type ParsedNode, visit as walk, type YAMLMap } from 'yaml';
import { UsageError } from '../log/errors.js';
import { arrangeLists, canArrange } from './arrange.js';
import { type Data, type Mapping, toJson } from './data.js';
import { byStep, type Edit, itemsAt, ownEdits, withEdits, withListsSet } from './edits.js';
import type { Document } from './field.js';
import { Splicer } from './splicer.js';
import {
  findExcessToken,
  isMergeKey,
  MAX_TOKENS,
  parseYaml,
  SPLIT_ADVICE,
  tooManyTokens,
  type YamlDocument,
} from './yaml.js';

/** The check parses the output, so that needs a limit too. Wrapping every pod of a List about triples its tokens. */
const MAX_OUTPUT_TOKENS = 3 * MAX_TOKENS;
/** Marks an anchor whose text is replaced. No alias wants this edit, so every alias of the anchor is written out. */
const REMOVED: readonly Edit[] = [{ op: 'set', path: [], value: [] }];

/**
 * The text of a document after the edits. JSON is printed anew. In YAML the edits are spliced into the text, which
 * keeps its comments, quotes and layout, and the result is parsed again to check that it holds the right data.
 */
export function rewriteDocument(document: Document | YamlDocument, edits: readonly Edit[]): string {
  const { root, start, end } = document;
  const expected = withEdits(root.data, edits);
  if (!('tree' in document)) return jsonLike(root.origin.source.text.slice(start, end), expected);
  document.tree.refuseFault();

  // An item that has moved may stand above an anchor that it uses. The second attempt writes every alias out.
  for (const keepsAliases of [true, false]) {
    const text = splice(document, edits, keepsAliases);
    if (findExcessToken(text, MAX_OUTPUT_TOKENS) !== undefined) {
      root.refuse(`once edited, this document would have ${tooManyTokens(MAX_OUTPUT_TOKENS)}: ${SPLIT_ADVICE}`);
    }
    if (readsAs(text, expected)) return text;
  }
  return root.refuse('this document is laid out in a way that cannot be edited safely: write it as plain YAML or JSON');
}

/** Whether the text is one valid YAML document that holds exactly this data. */
export function readsAs(text: string, expected: Data): boolean {
  try {
    const [only, second] = parseYaml({ name: 'output', text, bom: '' }, Infinity);
    return !second && isDeepStrictEqual(only?.root.data, expected);
  } catch (error) {
    if (error instanceof UsageError) return false;
    throw error;
  }
}

/** Prints JSON with the indentation and the line ends of the original. */
function jsonLike(original: string, data: Data): string {
  const margin = /\n([ \t]*)\}$/.exec(original.slice(-100))?.[1] ?? '';
  const [, lineEnd = '', indent = ''] = /(\r?\n)([ \t]{1,100})(?=\S)/.exec(original) ?? [];
  return toJson(data, indent.slice(margin.length, margin.length + 8), lineEnd + margin);
}

/** With `keepsAliases`, an alias is written out only if it needs other edits than its anchor gets. */
function splice(document: YamlDocument, edits: readonly Edit[], keepsAliases: boolean): string {
  const { tree } = document;
  const splicer = new Splicer(document);
  /** The edits under each anchored node that has been visited. An anchor always comes before its aliases. */
  const changed = new Map<ParsedNode | null, readonly Edit[]>();

  const visit = (node: ParsedNode | null, wanted: readonly Edit[]): void => {
    // With no edit in this node and none under an anchor so far, the node stays as it is.
    if (wanted.length === 0 && changed.size === 0 && keepsAliases) return;
    if (isAlias(node)) {
      if (!keepsAliases || !isDeepStrictEqual(changed.get(tree.follow(node)) ?? [], wanted)) replace(node, wanted);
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
    splicer.replace(node, withEdits(tree.dataOf(node), wanted));
  };

  const visitMapping = (node: YAMLMap.Parsed, given: readonly Edit[]): void => {
    const valueOf = (key: string): Data => (tree.dataOf(node) as Mapping)[key] ?? null;
    const [arrange] = ownEdits('arrange', given);
    const movesText = arrange && canArrange(node, arrange.lists, (key) => valueOf(key) !== null);
    const wanted = movesText ? given : withListsSet(given, valueOf);
    const { mark } = splicer;
    const names = node.items.map(({ key }) => tree.nameOf(key) ?? '');
    const lastIndexes = new Map(names.map((name, index) => [name, index]));
    const below = byStep(wanted);
    const newKeys = [...below.keys()].filter((key) => !lastIndexes.has(key));
    node.items.forEach((pair, index) => {
      const isSetBelow = (key: string): boolean => (lastIndexes.get(key) ?? -1) > index || newKeys.includes(key);
      if (isMergeKey(pair)) return visitMerged(pair.value, isSetBelow);
      const here = below.get(names[index] ?? '') ?? [];
      if (here.length === 0 || isAlias(pair.value) || tree.dataOf(pair.value) !== null) return visit(pair.value, here);
      if (pair.value?.anchor) changed.set(pair.value, here);
      splicer.fillEmpty(node, pair, withEdits(null, here));
    });
    if (movesText) arrangeLists(splicer, node, arrange.lists, mark);
    for (const [index, { value }] of node.items.entries()) {
      if (value?.anchor && arrange?.lists[names[index] ?? '']) changed.set(value, REMOVED);
    }
    splicer.appendPairs(
      node,
      newKeys.map((key) => [key, withEdits(valueOf(key), below.get(key) ?? [])]),
    );
  };

  /** A merged alias can stay if the mapping overrides every key that is edited under the anchor. */
  const visitMerged = (node: ParsedNode | null, isOverridden: (key: string) => boolean): void => {
    if (isSeq(node)) return node.items.forEach((item) => visitMerged(item, isOverridden));
    const inheritsEdit = changed.get(tree.follow(node))?.some(({ path }) => !isOverridden(String(path[0])));
    if (inheritsEdit || !isAlias(node) || !keepsAliases) visit(node, []);
  };

  visit(tree.top, edits);
  return splicer.result();
}
