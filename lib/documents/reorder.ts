import { isSeq, type ParsedNode, type YAMLSeq } from 'yaml';
import type { Path } from './edits.js';
import type { Document } from './parse.js';
import { writtenEnd } from './splicer.js';
import type { Value } from './value.js';

type Span = [start: number, end: number];

/**
 * The whole source of a document, with the items of some lists moved as text. Each takes the comments above it along.
 * The caller checks the result, since an alias may end up above its anchor.
 */
export function reorderItems({ root }: Document, reorders: readonly { path: Path; order: number[] }[]): string {
  const original = root.origin.source.text;
  const newline = original.includes('\r\n') ? '\r\n' : '\n';
  const missingEnd = original.endsWith('\n') ? '' : newline;
  let text = original + missingEnd;
  const moved = new Set<ParsedNode>();
  for (const { path, order } of reorders) {
    const list = path.reduce<Value | undefined>(
      (value, step) => (typeof step === 'number' ? value?.items()[step] : value?.get(step)),
      root,
    )?.node;
    if (!isSeq(list) || moved.has(list)) continue;
    moved.add(list);
    const spans = list.flow ? list.items.map(({ range }): Span => [range[0], range[1]]) : linesOfItems(list, text);
    // The list keeps its length, so the offsets of the other lists stay true.
    let [result, done] = ['', 0];
    spans.forEach(([start, end], index) => {
      result += text.slice(done, start) + text.slice(...(spans[order[index] ?? index] ?? []));
      done = end;
    });
    text = result + text.slice(done);
  }
  return text.slice(0, text.length - missingEnd.length);
}

function linesOfItems(list: YAMLSeq.Parsed, text: string): Span[] {
  const lineStart = (offset: number): number => text.lastIndexOf('\n', offset - 1) + 1;
  let start = lineStart(list.range[0]);
  while (start > 0 && /^\s*#/.test(text.slice(lineStart(start - 1), start))) start = lineStart(start - 1);
  return list.items.map((item) => [start, (start = text.indexOf('\n', writtenEnd(item) - 1) + 1)]);
}
