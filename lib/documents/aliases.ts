import { type Alias, isAlias, isMap, isScalar, type ParsedNode } from 'yaml';
import { UsageError } from '../log/errors.js';
import { placeOf } from './source.js';
import type { Origin } from './value.js';

/** What a node costs besides its text, so that a bomb of empty lists is one too. */
const NODE_WEIGHT = 16;
export const MAX_DEPTH = 200;
export const TOO_DEEP = `this is nested more than ${MAX_DEPTH} deep: flatten it`;

/** Finds each alias's anchor, and weighs what the aliases stand for without expanding them. */
export function resolveAliases(root: ParsedNode, { source, base, targets }: Origin, budget: { left: number }): void {
  const anchors = new Map<string, ParsedNode>();
  const weights = new Map<ParsedNode, number>();
  const refuse = (node: ParsedNode, message: string): never => {
    throw new UsageError(`${placeOf(source, base + node.range[0])}: ${message}`);
  };
  const follow = (alias: Alias.Parsed): number => {
    const name = alias.source;
    const target = anchors.get(name) ?? refuse(alias, `*${name} has no &${name} before it: add one, or quote the text`);
    const weight = weights.get(target) ?? refuse(alias, `*${name} is inside &${name}, and so has no end: remove it`);
    budget.left -= weight;
    if (budget.left < 0) refuse(alias, 'the aliases expand to more than 16 MiB: nest fewer of them');
    targets.set(alias, target);
    return weight;
  };
  const weigh = (node: ParsedNode | null, depth: number): number => {
    if (!node) return 0;
    if (isAlias(node)) return follow(node);
    if (depth > MAX_DEPTH) refuse(node, TOO_DEEP);
    if (node.anchor) anchors.set(node.anchor, node);
    let weight = NODE_WEIGHT;
    if (isScalar(node)) weight += node.source.length;
    else if (isMap(node)) {
      for (const { key, value } of node.items) weight += weigh(key, depth + 1) + weigh(value, depth + 1);
    } else for (const item of node.items) weight += weigh(item, depth + 1);
    if (node.anchor) weights.set(node, weight);
    return weight;
  };
  weigh(root, 0);
}
