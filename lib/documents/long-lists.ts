import { Composer, type CST, isMap, isScalar, isSeq, type ParsedNode, Parser, type YAMLError } from 'yaml';

/** Duplicate keys are for Value to refuse, and only where they are read: charts often repeat a label. */
export const COMPOSER_OPTIONS = { schema: 'failsafe', uniqueKeys: false, merge: false };

type OpenList = CST.BlockSequence | CST.FlowCollection;

/**
 * The parser keeps a document's every token until its end, at some 150 bytes for each byte of text. So the finished
 * items of the lists that it is still reading are taken from it and made into nodes, and put back afterwards.
 */
export class LongLists {
  /** The offset of a list -> the items that were taken from its start. */
  readonly #taken = new Map<number, ParsedNode[]>();
  /** The first syntax error in those items. */
  error: YAMLError | undefined;

  /** `keep` may put something smaller in an item's place. */
  constructor(private readonly keep: (item: ParsedNode) => ParsedNode) {}

  takeFrom({ stack }: Parser): void {
    for (const list of stack.filter(isOpenList)) {
      const finished = cutFinishedItems(list);
      if (!finished) continue;
      const taken = this.#taken.get(list.offset) ?? [];
      for (const item of this.#compose(finished)) {
        this.restore(item);
        taken.push(this.keep(item));
      }
      this.#taken.set(list.offset, taken);
    }
  }

  /** Puts back what was taken from the lists in this node. */
  restore(node: ParsedNode | null): void {
    // A quoted string is built up letter by letter, and V8 keeps every step of that until the string is read.
    if (isScalar(node)) node.source.charCodeAt(0);
    if (isMap(node)) {
      for (const { key, value } of node.items) {
        this.restore(key);
        this.restore(value);
      }
    }
    if (!isSeq(node)) return;
    for (const item of node.items) this.restore(item);
    const taken = this.#taken.get(node.range[0]);
    if (taken) node.items = taken.concat(node.items);
    this.#taken.delete(node.range[0]);
  }

  /** A parser of its own ends the list, as if it were a whole document. */
  #compose(list: OpenList): ParsedNode[] {
    const parser = new Parser();
    parser.stack.push({ type: 'document', offset: list.offset, start: [] }, list);
    const tokens = [...(list.type === 'flow-collection' ? parser.next(']') : []), ...parser.end()];
    const [document] = new Composer(COMPOSER_OPTIONS).compose(tokens);
    const [error] = document?.errors ?? [];
    if (error && error.pos[0] < (this.error?.pos[0] ?? Infinity)) this.error = error;
    return isSeq(document?.contents) ? document.contents.items : [];
  }
}

function isOpenList(token: CST.Token): token is OpenList {
  return token.type === 'block-seq' || (token.type === 'flow-collection' && token.start.source === '[');
}

/** Moves the items before the last one that has begun to a list of their own. */
function cutFinishedItems(list: OpenList): OpenList | undefined {
  if (list.type === 'block-seq') {
    const count = list.items.findLastIndex(({ start }) => start.some(({ type }) => type === 'seq-item-ind'));
    return count > 0 ? { ...list, items: list.items.splice(0, count) } : undefined;
  }
  // Until the bracket is closed, the parser files each item as a key.
  const count = list.items.findLastIndex(({ key }) => key);
  const start = list.items[count]?.start ?? [];
  const comma = start.findIndex(({ type }) => type === 'comma');
  // Without an item before it, the comma is an error that must stay where it can be seen.
  if (comma < 0 || !list.items[count - 1]?.key) return undefined;
  start.splice(comma, 1);
  return { ...list, items: list.items.splice(0, count), end: [] };
}
