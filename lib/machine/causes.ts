import { leavesOf } from '../config/conditions.js';
import { formatDuration } from '../log/text.js';
import { absentPeers, causeOf } from './conditions.js';
import type { Cause, State } from './state.js';
import type { Transition } from './transition.js';

export function deathCause(state: State): Cause | undefined {
  return causeOf(state, state.policy.death, 'death');
}

export function vitalCause(state: State): Cause | undefined {
  return causeOf(state, { kind: 'any', of: state.policy.vital }, 'vital');
}

/** A vital dependency that has ended, or a death dependency that has not appeared in time. */
export function failureCause(t: Transition): Cause | undefined {
  const { state } = t;
  const { death, appearTimeout } = state.policy;
  const ended = vitalCause(state);
  const absent = t.isDue(state.appearBy) ? absentPeers(state, death) : [];
  if (ended || absent.length === 0 || appearTimeout === 'never') return ended;
  const why = `${absent.join(', ')} did not appear within ${formatDuration(appearTimeout)}: check the name and the graveyard`;
  return { kind: 'absent', why };
}

/** The reason to stop a child that has started, once it is certain. */
export function certainCause(t: Transition): Cause | undefined {
  const death = deathCause(t.state);
  const restsOnAbsence = leavesOf(t.state.policy.death).some(({ kind }) => kind === 'gone');
  if (death && !restsOnAbsence) return death;
  // The job ends, and the database leaves because of it. If we heard of the database first, we would fail where we
  // should be released.
  const cause = death ?? failureCause(t);
  if (!cause || t.isResynced) return cause;
  t.requestResync();
  return undefined;
}
