import type { Dependency, Probe } from './dependencies.js';

/** What roles, presets and explicit dependencies all compile down to. */
export type Condition = Leaf | { kind: 'all' | 'any'; of: Condition[] };

export type Leaf =
  | Dependency
  /** The peer ended and its wrapper exited 0, for whatever reason: all that a kubelet looks at. */
  | { kind: 'exit-zero'; label: string; name: string }
  /** The peer has ended or has never appeared. `onlyOrders`: it sets the order of stopping, not the need to stop. */
  | { kind: 'gone'; label: string; name: string; onlyOrders?: true }
  | HelpersGone;

/** For a sidecar: no later sidecar and no unlisted wrapper is alive. A resync looks for them, so none need be followed. */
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

/** Tells apart two probes whose labels hide the part in which they differ. It may hold secrets: never publish it. */
export function probeKey(probe: Probe): string {
  const hidesNothing = probe.kind === 'tcp' || probe.kind === 'unix' || probe.kind === 'file' || probe.kind === 'k8s';
  return hidesNothing ? probe.label : JSON.stringify(probe);
}
