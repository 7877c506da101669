import type { Dependency, Probe } from './dependencies.js';

export { probeKey } from './probe-key.js';

/** What roles, presets and explicit dependencies all compile down to. */
export type Condition = Leaf | { kind: 'all' | 'any'; of: Condition[] };

export type Leaf =
  | Dependency
  /** The peer ended and its wrapper exited 0, for whatever reason: all that a kubelet looks at. */
  | { kind: 'exit-zero'; label: string; name: string }
  /** The peer has ended or has never appeared. `onlyOrders`: it sets the order of stopping, not the need to stop. */
  | { kind: 'gone'; label: string; name: string; onlyOrders?: true }
  | { kind: 'unlisted-gone'; label: string };

export const NEVER: Condition = { kind: 'any', of: [] };

export function leavesOf(condition: Condition): Leaf[] {
  return 'of' in condition ? condition.of.flatMap(leavesOf) : [condition];
}

export function gone(name: string): Leaf & { kind: 'gone' } {
  return { kind: 'gone', label: `${name}:exited`, name };
}

export function isProbe(leaf: Leaf): leaf is Probe {
  return !('name' in leaf) && leaf.kind !== 'unlisted-gone';
}
