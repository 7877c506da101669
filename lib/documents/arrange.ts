// Moves items between the lists of one mapping as text, so that each keeps its comments and its layout.
import { isScalar, isSeq, type YAMLMap, type YAMLSeq } from 'yaml';
import { blockItems } from './data.js';
import type { Arrangement, Slot } from './edits.js';
import type { Splicer } from './splicer.js';
import type { ParsedPair } from './yaml.js';

/**
 * The text of one item. From a block list it is whole lines, with the dash at the margin. From a list between brackets
 * it comes with the space and comments before the item (`lead`), and with the comment after it (`remark`).
 */
type Piece = { lines: string } | { lead: string; text: string; remark?: string | undefined };

interface List {
  node: YAMLSeq.Parsed;
  pieces: Piece[];
  /** The stretch of the text that the pieces came from. */
  start: number;
  end: number;
}

/** The text between two items in brackets: the comma, the first item's comment, and the second item's lead. */
const GAP = /((?:(?:\s|#.*(?!.))*,)?[ \t]*(#.*)?)((?:\s|#.*)*)/y;

/** False if one of the lists is an alias or comes from a merge, since its text then stands elsewhere. */
export function canArrange(
  mapping: YAMLMap.Parsed,
  lists: Arrangement,
  isInherited: (key: string) => boolean,
): boolean {
  return Object.keys(lists).every((key) => {
    const pair = pairOf(mapping, key);
    if (!pair) return !isInherited(key);
    const { value } = pair;
    return (
      value !== null &&
      !value.tag &&
      (isSeq(value) ? !value.anchor || !value.flow : isScalar(value) && !value.anchor && !mapping.flow)
    );
  });
}

/** `since` is the splicer's mark from before the mapping's other edits. Those edits move with their items. */
export function arrangeLists(splicer: Splicer, mapping: YAMLMap.Parsed, lists: Arrangement, since: number): void {
  const taken = new Map<string, List>();
  for (const key of Object.keys(lists)) {
    const node = pairOf(mapping, key)?.value;
    if (isSeq(node) && node.items.length > 0) taken.set(key, (node.flow ? takeFlow : takeBlock)(splicer, node, since));
  }
  // A list that is new or was empty gets the layout of the first list that has items.
  const [[modelKey, model] = []] = taken;
  const modelPair = pairOf(mapping, modelKey);
  if (!model || !modelPair) return;
  for (const [key, slots] of Object.entries(lists)) {
    const [own, pair] = [taken.get(key), pairOf(mapping, key)];
    const { node } = own ?? model;
    const moved = (slot: Slot): Piece | undefined =>
      'list' in slot ? taken.get(slot.list)?.pieces[slot.index] : undefined;
    const isBlock = !node.flow || slots.some((slot) => 'lines' in (moved(slot) ?? {}));
    const indent = node.flow && node.items[0] ? splicer.indentOf(node.items[0]) : undefined;
    const pieces = slots.map((slot): Piece => {
      if ('list' in slot) return moved(slot) ?? { lines: '' };
      if (isBlock) return { lines: `${blockItems([slot.item]).join('\n')}\n` };
      return { lead: indent === undefined ? '' : `\n${indent}`, text: splicer.inline(slot.item, indent) };
    });
    if (!isBlock) {
      const tail = splicer.textOf((own ?? model).end, splicer.endOf(node) - 1);
      const text = `[${flowText(pieces, own ? tail : tail.replace(/\s*#.*/g, ''), () => `${splicer.marginOf(mapping)}  `)}]`;
      if (own) splicer.splice(splicer.startOf(node), text, splicer.endOf(node));
      else if (pair) replaceValue(splicer, pair, ` ${text}`);
      else addKey(splicer, mapping, modelPair, `${splicer.inline(key)}: ${text}`);
      continue;
    }
    const margin = node.flow ? `${splicer.marginOf(mapping)}  ` : splicer.marginOf(node);
    const lines = blockText(pieces).replace(/^(?=.)/gm, margin);
    if (own && !node.flow) {
      splicer.splice(own.start, splicer.text[own.end - 1] === '\n' ? lines : lines.slice(0, -1), own.end);
    } else if (pair?.value) {
      replaceValue(splicer, pair, '');
      splicer.addLines(splicer.endOf(pair.value), '', lines.slice(0, -1).split('\n'));
    } else addKey(splicer, mapping, modelPair, `${key}:\n${lines.slice(0, -1)}`);
  }
}

function pairOf(mapping: YAMLMap.Parsed, name: string | undefined): ParsedPair | undefined {
  return mapping.items.find(({ key }) => isScalar(key) && key.source === name);
}

/** An item takes along the comments above it, and the comments below it that are indented under it. */
function takeBlock(splicer: Splicer, node: YAMLSeq.Parsed, since: number): List {
  const { text } = splicer;
  const margin = splicer.marginOf(node).length;
  const below = new RegExp(`(?:(?: *\\r?\\n)* {${margin + 1},}#.*(?:\\r?\\n|$))*`, 'y');
  const start = aboveComments(text, splicer.startOf(node), /^\s*#/);
  let end = start;
  const pieces = node.items.map((item) => {
    below.lastIndex = text.indexOf('\n', splicer.endOf(item) - 1) + 1 || text.length;
    below.test(text);
    const lines = splicer.cut(end, (end = below.lastIndex), since).replace(new RegExp(`^ {0,${margin}}`, 'gm'), '');
    return { lines: lines.endsWith('\n') ? lines : `${lines}\n` };
  });
  return { node, pieces, start, end };
}

function takeFlow(splicer: Splicer, node: YAMLSeq.Parsed, since: number): List {
  const gapAt = (offset: number): [after: string, remark: string | undefined, lead: string] => {
    GAP.lastIndex = offset;
    const [, after = '', remark, lead = ''] = GAP.exec(splicer.text) ?? [];
    return after.includes('#') || after.includes(',') ? [after, remark, lead] : ['', undefined, after + lead];
  };
  const start = splicer.startOf(node) + 1;
  const [opening, , firstLead] = gapAt(start);
  let [end, lead] = [start, opening + firstLead];
  const pieces = node.items.map((item): Piece => {
    const piece = { lead: lead.replaceAll('\r', ''), text: splicer.cut(end + lead.length, splicer.endOf(item), since) };
    const [after, remark, nextLead] = gapAt(splicer.endOf(item));
    [end, lead] = [splicer.endOf(item) + after.length, nextLead];
    return { ...piece, remark };
  });
  return { node, pieces, start, end };
}

function blockText(pieces: readonly Piece[]): string {
  const texts = pieces.map((piece) => {
    if ('lines' in piece) return piece.lines;
    const comments = [...piece.lead.matchAll(/#.*/g)].map(([comment]) => `${comment}\n`);
    return `${comments.join('')}- ${piece.text.replaceAll('\n', '\n  ')}${piece.remark ? ` ${piece.remark}` : ''}\n`;
  });
  return texts.join('').replace(/^\n+/, '');
}

/**
 * `tail` follows the last item. A comment ends its line, so the text after a comment starts at the margin. The margin
 * is looked up only in that case, since the document may be one line of megabytes.
 */
function flowText(pieces: readonly Piece[], tail: string, margin: () => string): string {
  let [text, isInComment] = ['', false];
  const spaced = (space: string, usual: string): string =>
    space.includes('\n') ? space : isInComment ? `\n${margin()}` : usual;
  pieces.forEach((piece, index) => {
    if ('lines' in piece) return;
    text += spaced(piece.lead, index > 0 ? ' ' : '') + piece.text + (index < pieces.length - 1 ? ',' : '');
    isInComment = piece.remark !== undefined;
    if (isInComment) text += ` ${piece.remark}`;
  });
  return text + spaced(tail, tail);
}

/** Adds a pair before an existing key, and above that key's comments. */
function addKey(splicer: Splicer, mapping: YAMLMap.Parsed, { key }: ParsedPair, text: string): void {
  const start = splicer.startOf(key);
  if (mapping.flow) {
    const indent = splicer.indentOf(key);
    return splicer.splice(start, `${text},${indent === undefined ? ' ' : `\n${indent}`}`);
  }
  const margin = splicer.marginOf(mapping);
  splicer.splice(aboveComments(splicer.text, start, new RegExp(`^${margin}#`)), `${margin}${text}\n`);
}

/** Returns the start of the comment lines right above the line of `offset`, or of that line if there are none. */
function aboveComments(text: string, offset: number, comment: RegExp): number {
  const lineStart = (at: number): number => text.slice(0, at).lastIndexOf('\n') + 1;
  let start = lineStart(offset);
  while (start > 0 && comment.test(text.slice(lineStart(start - 1), start))) start = lineStart(start - 1);
  return start;
}

/** Replaces from the colon on, so that a comment after an empty value keeps the space before it. */
function replaceValue(splicer: Splicer, { key, value }: ParsedPair, text: string): void {
  const start = splicer.text.indexOf(':', splicer.endOf(key)) + 1;
  splicer.splice(start, text, value && !(isScalar(value) && value.source === '') ? splicer.endOf(value) : start);
}
