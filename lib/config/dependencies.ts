import type { Probe } from '../probes/probe.js';
import { looksLikeAddress, parseProbe } from '../probes/schemes.js';
import { BadValue, PEER_CONDITIONS, type PeerCondition, splitCondition, splitLines } from '../values/basic.js';
import { splitScheme } from '../values/targets.js';

export interface PeerDependency {
  kind: 'peer';
  label: string;
  name: string;
  condition: PeerCondition;
  /** An exit does not count if the platform will start the peer again. */
  skipsRetried?: true;
}

export type Dependency = PeerDependency | Probe;

/** Splits on commas and newlines. An `exec:` command runs to the end of its line, and `#status=200,204` stays whole. */
export function splitDependencies(text: string): string[] {
  return splitLines(text).flatMap((line) => {
    const pieces = line.split(',');
    const command = pieces.findIndex((piece) => isCommand(piece.trim()));
    if (command >= 0) pieces.push(pieces.splice(command).join(','));
    const items: string[] = [];
    for (const piece of pieces) {
      const isStatus = /^\s*\d(\d\d|xx)(-\d{3})?\s*(&|$)/i.test(piece) && /[#&]status=[^&]*$/i.test(items.at(-1) ?? '');
      items.push(isStatus ? `${items.pop()},${piece}` : piece);
    }
    return items.map((item) => item.trim()).filter(Boolean);
  });
}

/** `exec:ready` is a peer named exec. */
function isCommand(text: string): boolean {
  return splitScheme(text)[0] === 'exec' && !splitCondition(text, 'ready');
}

/** A name with no condition stands for `defaultCondition`. */
export function parseDependency(text: string, defaultCondition: PeerCondition): Dependency {
  // `env:ready` is a peer named env, and `env:READY` a variable.
  const named = /^env:[A-Z]/.test(text) ? undefined : splitCondition(text, defaultCondition);
  if (named) return peerDependency(...named);
  if (isCommand(text) || looksLikeAddress(text)) return parseProbe(text, defaultCondition);
  throw new BadValue(`NAME[:${PEER_CONDITIONS.join('|')}] or a probe such as tcp://HOST:PORT`);
}

export function parseReadyProbe(text: string): Probe {
  return parseProbe(text, 'ready');
}

/** A vital dependency stops the child as soon as it holds, so a probe such as tcp:// would stop every healthy child. */
export function parseVitalDependency(text: string): Dependency {
  const dependency = parseDependency(text, 'exited');
  if (dependency.kind !== 'file' && dependency.kind !== 'env' && !awaitsEnd(dependency)) {
    throw new BadValue('something that ends: NAME[:exited|failed|succeeded], k8s://CONTAINER or file:///PATH');
  }
  return dependency;
}

export function peerDependency(name: string, condition: PeerCondition): PeerDependency {
  return { kind: 'peer', label: `${name}:${condition}`, name, condition };
}

export function awaitsEnd(dependency: Dependency): boolean {
  return 'condition' in dependency && dependency.condition !== 'started' && dependency.condition !== 'ready';
}

export function peerNames(leaves: readonly Leaf[]): string[] {
  return [...new Set(leaves.flatMap((leaf) => ('name' in leaf ? [leaf.name] : [])))];
}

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

/** A cycle of waits, with its first name repeated at the end. */
export function findCycle(waitsFor: ReadonlyMap<string, readonly string[]>): string[] | undefined {
  const cleared = new Set<string>();
  const search = (names: Iterable<string>, path: readonly string[]): string[] | undefined => {
    for (const name of names) {
      if (path.includes(name)) return [...path.slice(path.indexOf(name)), name];
      if (cleared.has(name)) continue;
      const cycle = search(waitsFor.get(name) ?? [], [...path, name]);
      if (cycle) return cycle;
      cleared.add(name);
    }
    return undefined;
  };
  return search(waitsFor.keys(), []);
}

/** Returns these names and every name that can be reached from them. */
export function reachableFrom(graph: ReadonlyMap<string, readonly string[]>, names: readonly string[]): Set<string> {
  const found = new Set(names);
  // A loop over a Set also visits what is added during the loop.
  for (const name of found) for (const next of graph.get(name) ?? []) found.add(next);
  return found;
}
