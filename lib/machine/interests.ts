import { isProbe, type Leaf, leavesOf } from '../config/conditions.js';
import type { Probe } from '../config/dependencies.js';
import { peerNamed, statusKey, type Use } from './knowledge.js';
import type { State } from './state.js';

// What the state needs to hear of. The loop keeps its watches and its timer in line with these.

export function followedPeers(state: State): string[] {
  // A sidecar outlives every unlisted wrapper that it knows of, so it must not lose sight of one that it waited for.
  const isOutlived = (leaf: Leaf): boolean =>
    state.policy.role === 'sidecar' && 'name' in leaf && peerNamed(state, leaf.name)?.role === 'unlisted';
  const leaves = [...state.policy.birth.filter((leaf) => state.starts === 0 || isOutlived(leaf)), ...endLeaves(state)];
  return [...new Set(leaves.flatMap((leaf) => ('name' in leaf ? [leaf.name] : [])))];
}

/** By the key under which each is to be reported. */
export function wantedProbes(state: State): Map<string, Probe> {
  const { phase, policy, starts, stage } = state;
  if (phase === 'ended') return new Map();
  const keyed = (probes: Probe[], use: Use): [string, Probe][] => probes.map((probe) => [statusKey(probe, use), probe]);
  const checksReadiness = phase === 'running' && (stage === 'none' || stage === 'readying');
  return new Map([
    ...keyed(starts === 0 ? policy.birth.filter(isProbe) : [], 'birth'),
    ...keyed(checksReadiness ? policy.ready : [], 'ready'),
    ...keyed(endProbes(state), 'death'),
  ]);
}

export function nextDeadline({ timers, now }: State): number | undefined {
  const ahead = Object.values(timers).filter((deadline) => deadline > now);
  return ahead.length > 0 ? Math.min(...ahead) : undefined;
}

export function endProbes(state: State): Probe[] {
  return endLeaves(state).filter(isProbe);
}

function endLeaves({ policy }: State): Leaf[] {
  return [...leavesOf(policy.death), ...policy.vital, ...policy.hold];
}
