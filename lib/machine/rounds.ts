// A database stays up, and beside it a migration and the tests are run again and again. Each time is a round. When the
// tests come first, the migration's tombstone still shows the last round's success.
import { leavesOf } from '../config/conditions.js';
import type { PeerEnd } from '../graveyard/format/peer.js';
import { endsMeeting } from './conditions.js';
import type { State } from './state.js';

export function isFromEarlierRound({ policy, origin }: State, end: PeerEnd | undefined): boolean {
  return policy.hasRounds && end !== undefined && (origin.earlierEnds?.includes(end.id) ?? false);
}

/** The peers whose ends from an earlier round would now start the child, or call its start off. */
export function peersToLookAtAgain(state: State): string[] {
  const { birth, death, vital } = state.policy;
  if (!state.origin.earlierEnds?.length) return [];
  const uses = [[birth, 'birth'] as const, [leavesOf(death), 'death'] as const, [vital, 'vital'] as const];
  const names = uses.flatMap(([leaves, use]) =>
    leaves.flatMap((leaf) =>
      'name' in leaf && endsMeeting(state, leaf, use).some((end) => isFromEarlierRound(state, end)) ? [leaf.name] : [],
    ),
  );
  return [...new Set(names)];
}

/** For the next wrapper of this name: the latest end of each peer that this one, or one before it, has seen. */
export function endsSeen({ policy, origin, peers }: State): string[] {
  if (!policy.hasRounds) return [];
  const own = Object.values(peers).flatMap(({ peer, ends }) => (peer.end ?? ends.at(-1))?.id ?? []);
  return withInherited(own, origin.earlierEnds ?? []);
}

/** Of two ids that are the same up to the @, and so about one peer, our own is the later. */
export function withInherited(own: readonly string[], inherited: readonly string[]): string[] {
  const subjectOf = (id: string): string | undefined => id.split('@')[0];
  return [...own, ...inherited.filter((old) => !own.some((id) => subjectOf(id) === subjectOf(old)))];
}
