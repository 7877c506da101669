import { leavesOf } from '../config/conditions.js';
import { formatDuration } from '../log/text.js';
import { absentPeers, causeOf } from './knowledge.js';
import type { Cause, State } from './state.js';
import type { Turn } from './turn.js';

export function deathCause(state: State): Cause | undefined {
  return causeOf(state, state.policy.death, 'death');
}

/** A vital dependency that has ended, or a death dependency that has not appeared in time. */
export function failureCause(turn: Turn): Cause | undefined {
  const { state } = turn;
  const { vital, death, appearTimeout } = state.policy;
  const ended = causeOf(state, { kind: 'any', of: vital }, 'vital');
  const absent = turn.isDue('appear') ? absentPeers(state, death) : [];
  if (ended || absent.length === 0 || appearTimeout === 'never') return ended;
  const why = `${absent.join(', ')} did not appear within ${formatDuration(appearTimeout)}: check the name and the graveyard`;
  return { kind: 'absent', why };
}

/** The reason to stop a child that has started, once it is certain. */
export function certainCause(turn: Turn): Cause | undefined {
  const death = deathCause(turn.state);
  const restsOnAbsence = leavesOf(turn.state.policy.death).some(({ kind }) => kind === 'gone');
  if (death && !restsOnAbsence) return death;
  // A vital dependency may have left only because the work is done, which we may not have heard yet.
  const cause = death ?? failureCause(turn);
  return cause && turn.hasFreshNews() ? cause : undefined;
}
