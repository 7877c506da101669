import { SIGNALS } from '../config/signals.js';
import type { RelayRule, StandingOrders } from '../process/succession.js';
import { causesOf, type Deadline, isDelayed, type Running, type State } from './state.js';

const { SIGKILL, SIGTERM } = SIGNALS;
/** How long the init leaves to the supervisor what is the supervisor's to do. */
export const SLACK_MS = 1000;

/** What the init may do without asking. It is what the machine itself would do next, so only the time is saved. */
export function standingOrders(state: State): StandingOrders {
  const { policy, life } = state;
  const running = life.phase === 'running' ? life : undefined;
  const isOurStop = causesOf(life).length > 0;
  const as = policy.stopSignal === 'none' ? 0 : policy.stopSignal;
  const patience = termPatience(state, running);
  const termLike =
    as !== 0 && (policy.hold.length > 0 || policy.dropsUncaughtTerm || isOurStop) ? [SIGTERM, as] : [SIGTERM];
  const mapped = Object.keys(policy.signalMap).map(Number);
  let dueAt = later(running && termDeadline(running));
  const rules = [...new Set([...termLike, ...mapped])].map((signal): RelayRule => {
    const meaning = policy.signalMap[signal] ?? signal;
    if (!termLike.includes(meaning)) return { signal, as: meaning, patience: 0 };
    const rule = { signal, as, patience, dueAt };
    // However many signals stand for TERM, the child is owed one.
    dueAt = undefined;
    return rule;
  });
  const killAt = running?.stage.is === 'killed' ? undefined : running?.killAt;
  if (killAt !== undefined) rules.push({ signal: SIGKILL, as: SIGKILL, patience: 0, dueAt: later(killAt) });
  // A peer would take a named wrapper for lost, and wait for a retry that a code of 0 never brings.
  const hasMoreToDo = policy.name !== undefined || policy.presets.length > 0 || policy.restart === 'always';
  const isUnfinished = isOurStop || life.phase === 'backoff' || policy.leftovers === 'wait';
  return { rules, toGroup: policy.signalScope === 'group', mayExitZero: !hasMoreToDo && !isUnfinished };
}

function termPatience({ policy }: State, life: Running | undefined): number {
  const isFresh = !life || life.stage.is === 'none' || isDelayed(life);
  if (isFresh && policy.hold.length > 0 && (life?.term.is ?? 'none') === 'none') {
    return SLACK_MS + (policy.holdTimeout === 'never' ? Number.MAX_SAFE_INTEGER / 2 : policy.holdTimeout);
  }
  const needsSupervisor = policy.hold.length > 0 || policy.actions.hasPreStop || policy.dropsUncaughtTerm;
  return isFresh && !needsSupervisor ? 0 : SLACK_MS;
}

/** When the child is owed the stop signal for a TERM that has been kept back. */
function termDeadline({ term, stage }: Running): Deadline {
  if (term.is === 'held') return term.until;
  return stage.is === 'pre-stop' || stage.is === 'linger' || stage.is === 'inspecting' ? stage.until : undefined;
}

function later(deadline: Deadline): Deadline {
  return deadline === undefined ? undefined : deadline + SLACK_MS;
}
