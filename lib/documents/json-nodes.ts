// The YAML parser reads JSON too, but ten times slower, and the largest manifests are what `kubectl get -o json` prints.
import { Pair, type ParsedNode, Scalar, YAMLMap, YAMLSeq } from 'yaml';

type Collection = YAMLMap.Parsed | YAMLSeq.Parsed;

const NODES_PER_STEP = 8192;

export function isJsonObject(text: string): boolean {
  try {
    return /^\s*\{/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

/** The nodes that the YAML parser would make of text that is known to be JSON. It yields between steps. */
export function* jsonNodes(text: string): Generator<undefined, ParsedNode | null> {
  const open: Collection[] = [];
  const tokens = /[{}[\]"]|[\w.+-]+/g;
  let [root, count] = [null as ParsedNode | null, 0];

  const add = (node: ParsedNode): void => {
    const parent = open.at(-1);
    if (!parent) root = node;
    else if (parent instanceof YAMLSeq) parent.items.push(node);
    else {
      const pair = parent.items.at(-1);
      if (pair?.value === null) pair.value = node;
      else parent.items.push(new Pair(node));
    }
  };

  for (let match = tokens.exec(text); match; match = tokens.exec(text)) {
    const [token, start] = [match[0], match.index];
    if (token === '{' || token === '[') {
      const collection = (token === '{' ? new YAMLMap() : new YAMLSeq()) as Collection;
      collection.flow = true;
      collection.range = [start, start, start];
      add(collection);
      open.push(collection);
    } else if (token === '}' || token === ']') {
      open.pop()?.range.fill(start + 1, 1);
    } else if (token === '"') {
      const end = (tokens.lastIndex = endOfString(text, start));
      add(scalar(JSON.parse(text.slice(start, end)) as string, 'QUOTE_DOUBLE', start, end));
    } else add(scalar(token, 'PLAIN', start, tokens.lastIndex));
    if (++count % NODES_PER_STEP === 0) yield;
  }
  return root;
}

function endOfString(text: string, start: number): number {
  let at = start + 1;
  while (text[at] !== '"') at += text[at] === '\\' ? 2 : 1;
  return at + 1;
}

function scalar(source: string, type: Scalar.Type, start: number, end: number): Scalar.Parsed {
  const node = new Scalar(source) as Scalar.Parsed;
  node.range = [start, end, end];
  node.source = source;
  node.type = type;
  return node;
}
