import { isProbe, type Leaf, leavesOf } from '../config/conditions.js';
import type { Probe } from '../config/dependencies.js';
import type { LeftoverWatch } from '../process/child.js';
import { helpersOf, outlivedPeers, statusKey, type Use } from './conditions.js';
import { type Deadline, isStopping, type Life, type State } from './state.js';
import { earliest } from './transition.js';

// What the state needs to hear of. The driver keeps its ports in line with these.

export function followedPeers(state: State): string[] {
  const { life, policy, starts } = state;
  if (life.phase === 'ended') return [];
  if (life.phase === 'finishing') {
    const releases = policy.presets.length > 0 || policy.linger !== undefined;
    return releases ? [...policy.otherKeystones, ...(policy.linger?.sidecars ?? [])] : [];
  }
  const leaves = [...(starts === 0 ? policy.birth : []), ...endLeaves(state)];
  // A sidecar must not lose sight of a helper that a resync has found.
  const helpers = helpersOf(state);
  const outlived = helpers ? outlivedPeers(state, helpers) : [];
  return [...new Set([...leaves.flatMap((leaf) => ('name' in leaf ? [leaf.name] : [])), ...outlived])];
}

/** Whether the ends of all peers count, followed or not: until the last look before the exit. */
export function runsPeerHooks({ life, policy }: State): boolean {
  return policy.actions.hasPeerHooks && (life.phase !== 'finishing' || life.steps.includes('look-at-peers'));
}

/** By the key under which each is to be reported. One that has passed stays passed, unless it is about a container. */
export function wantedProbes(state: State): Map<string, Probe> {
  const { life, policy, starts } = state;
  if (life.phase === 'finishing' || life.phase === 'ended') return new Map();
  const keyed = (probes: Probe[], use: Use): [string, Probe][] => probes.map((probe) => [statusKey(probe, use), probe]);
  const checksReadiness = life.phase === 'running' && (life.stage.is === 'none' || life.stage.is === 'readying');
  const probes = [
    ...keyed(starts === 0 ? policy.birth.filter(isProbe) : [], 'birth'),
    ...keyed(checksReadiness ? policy.ready : [], 'ready'),
    ...keyed(endProbes(state), 'death'),
  ];
  return new Map(probes.filter(([key, { kind }]) => kind === 'k8s' || !state.probes[key]?.holds));
}

export function nextDeadline({ life, appearBy, now }: State): Deadline {
  if (life.phase === 'ended') return undefined;
  return earliest(...[appearBy, ...deadlinesOf(life)].filter((deadline) => (deadline ?? now) > now));
}

export function leftoverWatchOf({ life }: State): LeftoverWatch | undefined {
  if (life.phase === 'sweeping') return 'changes';
  return life.phase === 'running' && life.childExitCode !== undefined ? 'end' : undefined;
}

/** Whether a notifier may run. */
export type Availability = 'not-yet' | 'ready' | 'no-more';

export function availabilityOf({ life }: State): Availability {
  switch (life.phase) {
    case 'running':
      if (isStopping(life)) return 'no-more';
      return life.readiness === 'pending' ? 'not-yet' : 'ready';
    case 'sweeping':
      return life.next === 'restart' ? 'not-yet' : 'no-more';
    case 'finishing':
    case 'ended':
      return 'no-more';
    default:
      return 'not-yet';
  }
}

export function endProbes(state: State): Probe[] {
  return endLeaves(state).filter(isProbe);
}

function endLeaves({ policy }: State): Leaf[] {
  return [...leavesOf(policy.death), ...policy.vital, ...policy.hold];
}

function deadlinesOf(life: Life): Deadline[] {
  const until = (part: object): Deadline => ('until' in part ? (part.until as Deadline) : undefined);
  switch (life.phase) {
    case 'waiting':
      return [life.firstLookBy, life.timeout.is === 'running' ? life.timeout.at : undefined, life.remindAt];
    case 'running':
      return [life.reminder.at, life.health.at, until(life.stage), until(life.term), life.killAt];
    case 'sweeping':
      return [life.settleBy, life.hurryAt, life.stubbornAt, life.killAt, life.abandonAt];
    default:
      return [until(life)];
  }
}
