import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parsers } from 'prettier/plugins/markdown';
import { root } from './pod.js';

export const PAGES = [root, join(root, 'docs')].flatMap((directory) =>
  readdirSync(directory)
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(directory, name)),
);

const descendants = (node) => [node, ...(node.children ?? []).flatMap(descendants)];
const trees = new Map();

/** Every node of a Markdown file, in the order of the text. */
export async function nodesOf(path) {
  if (!trees.has(path)) trees.set(path, descendants(await parsers.markdown.parse(readFileSync(path, 'utf8'), {})));
  return trees.get(path);
}
