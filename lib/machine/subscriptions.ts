// What a state needs to hear of. After each step, the driver sets its ports to match.
import { isProbe, type Leaf, leavesOf, peerNames } from '../config/dependencies.js';
import type { Probe } from '../probes/probe.js';
import type { LeftoverWatch } from '../process/child.js';
import { helpersOf, outlivedPeers, statusKey, type Use } from './conditions.js';
import { type Deadline, isStopping, type Phase, type State } from './state.js';
import { earliest } from './transition.js';

export function followedPeers(state: State): string[] {
  const { phase, policy, starts } = state;
  if (phase.is === 'ended') return [];
  if (phase.is === 'finishing') {
    const releases = policy.presets.length > 0 || policy.linger !== undefined;
    return releases ? [...policy.otherKeystones, ...(policy.linger?.sidecars ?? [])] : [];
  }
  const leaves = [...(starts === 0 ? policy.birth : []), ...endLeaves(state)];
  // A sidecar goes on following a helper that a resync has found.
  const helpers = helpersOf(state);
  // rule: a sidecar keeps sight of unlisted wrappers
  const outlived = helpers ? outlivedPeers(state, helpers) : [];
  return [...new Set([...peerNames(leaves), ...outlived])];
}

/** Whether `--on-peer-exit` needs the ends of all peers. It does until the last resync before the exit. */
export function runsPeerHooks({ phase, policy }: State): boolean {
  return policy.actions.hasPeerHooks && (phase.is !== 'finishing' || phase.steps.includes('resync-peers'));
}

/** The probes to run, by their status keys. A probe that has passed is not run again, unless it follows a container. */
export function wantedProbes(state: State): Map<string, Probe> {
  const { phase, policy, starts } = state;
  if (phase.is === 'finishing' || phase.is === 'ended') return new Map();
  const keyed = (probes: Probe[], use: Use): [string, Probe][] => probes.map((probe) => [statusKey(probe, use), probe]);
  const checksReadiness = phase.is === 'running' && (phase.stage.is === 'none' || phase.stage.is === 'awaiting-ready');
  const probes = [
    ...keyed(starts === 0 ? policy.birth.filter(isProbe) : [], 'birth'),
    ...keyed(checksReadiness ? policy.ready : [], 'ready'),
    ...keyed(endProbes(state), 'death'),
  ];
  return new Map(probes.filter(([key, { kind }]) => kind === 'k8s' || !state.probes[key]?.holds));
}

/** The health check that should be running, identified by the time at which it fell due. None runs during a stop. */
export function dueHealthCheck({ phase, now }: State): Deadline {
  const isChecked = phase.is === 'running' && !isStopping(phase) && phase.ending.causes.length === 0;
  return isChecked && (phase.health.at ?? Infinity) <= now ? phase.health.at : undefined;
}

export function nextDeadline({ phase, appearBy, runBy, now }: State): Deadline {
  if (phase.is === 'ended') return undefined;
  return earliest(...[appearBy, runBy, ...deadlinesOf(phase)].filter((deadline) => (deadline ?? now) > now));
}

export function leftoverWatchOf({ phase }: State): LeftoverWatch | undefined {
  if (phase.is === 'sweeping') return 'changes';
  return phase.is === 'running' && phase.childExitCode !== undefined ? 'end' : undefined;
}

/** Whether a notifier may run. Anything but `ready` also begins an undo that is owed. */
export type Availability = 'not-yet' | 'ready' | 'no-more';

export function availabilityOf({ phase }: State): Availability {
  switch (phase.is) {
    case 'running':
      if (isStopping(phase)) return 'no-more';
      return phase.readiness === 'pending' || phase.afterUndo ? 'not-yet' : 'ready';
    case 'sweeping':
      return phase.next === 'restart' ? 'not-yet' : 'no-more';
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

function deadlinesOf(phase: Phase): Deadline[] {
  const until = (part: object): Deadline => ('until' in part ? (part.until as Deadline) : undefined);
  switch (phase.is) {
    case 'waiting':
      return [phase.firstProbeBy, phase.timeout.is === 'running' ? phase.timeout.at : undefined, phase.remindAt];
    case 'running':
      return [phase.reminder.at, phase.readyBy, phase.health.at, until(phase.stage), until(phase.term), phase.killAt];
    case 'sweeping':
      return [phase.settleBy, phase.cutOffAt, phase.escalateAt, phase.killAt, phase.abandonAt];
    default:
      return [until(phase)];
  }
}
