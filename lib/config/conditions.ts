import type { Dependency, Probe } from './dependencies.js';

/** What roles, presets and explicit dependencies all compile down to. */
export type Condition = Leaf | { kind: 'all' | 'any'; of: Condition[] };

export type Leaf =
  | Dependency
  /** The peer's wrapper exited 0, for whatever reason. That is all that the kubelet looks at. */
  | { kind: 'exit-zero'; label: string; name: string }
  /** The peer has ended or has never appeared. With `onlyOrders`, that can delay a stop but is never its cause. */
  | { kind: 'gone'; label: string; name: string; onlyOrders?: true }
  | HelpersGone;

/** For a sidecar: no later sidecar and no unlisted wrapper is alive. A resync checks this, so they are not followed. */
export interface HelpersGone {
  kind: 'helpers-gone';
  label: string;
  earlier: string[];
  later: string[];
}

export const NEVER: Condition = { kind: 'any', of: [] };

export function leavesOf(condition: Condition): Leaf[] {
  return 'of' in condition ? condition.of.flatMap(leavesOf) : [condition];
}

export function gone(name: string): Leaf & { kind: 'gone' } {
  return { kind: 'gone', label: `${name}:exited`, name };
}

export function isProbe(leaf: Leaf): leaf is Probe {
  return !('name' in leaf) && leaf.kind !== 'helpers-gone';
}

/** Identifies a probe, since two probes may differ only in what their labels hide. The key may hold secrets: never publish it. */
export function probeKey(probe: Probe): string {
  const hidesNothing = probe.kind === 'tcp' || probe.kind === 'unix' || probe.kind === 'file' || probe.kind === 'k8s';
  return hidesNothing ? probe.label : JSON.stringify(probe);
}
