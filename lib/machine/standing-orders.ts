import type { RelayRule, StandingOrders } from '../process/recovery.js';
import { SIGNALS } from '../values/signals.js';
import { causesOf, type Deadline, isDelayed, type Running, type State } from './state.js';

const { SIGKILL, SIGTERM } = SIGNALS;
/** How long the init waits past a deadline for the supervisor to act, before it acts by itself. */
export const SLACK_MS = 1000;

/** What the init may do without asking the supervisor. The orders are what the machine itself would do next. */
export function standingOrders(state: State): StandingOrders {
  const { policy, phase } = state;
  const running = phase.is === 'running' ? phase : undefined;
  const isOurStop = causesOf(phase).length > 0;
  const as = policy.stopSignal === 'none' ? 0 : policy.stopSignal;
  const delay = termDelay(state, running);
  const termLike =
    as !== 0 && (policy.hold.length > 0 || policy.dropsUncaughtTerm || isOurStop) ? [SIGTERM, as] : [SIGTERM];
  const mapped = Object.keys(policy.signalMap).map(Number);
  let dueAt = withSlack(running && termDeadline(running));
  const rules = [...new Set([...termLike, ...mapped])].map((signal): RelayRule => {
    const meaning = policy.signalMap[signal] ?? signal;
    if (!termLike.includes(meaning)) return { signal, as: meaning, patience: 0 };
    const rule = { signal, as, patience: delay, dueAt };
    // Several signals may stand for TERM, but the child must get only one at the deadline.
    dueAt = undefined;
    return rule;
  });
  const killAt = running?.stage.is === 'killed' ? undefined : running?.killAt;
  if (killAt !== undefined) rules.push({ signal: SIGKILL, as: SIGKILL, patience: 0, dueAt: withSlack(killAt) });
  // If the init exited 0 with no `Died` written, peers would take the wrapper for lost, and wait for a retry in vain.
  const hasMoreToDo = policy.name !== undefined || policy.presets.length > 0 || policy.restart === 'always';
  const isUnfinished = isOurStop || phase.is === 'backoff' || policy.leftovers === 'wait';
  return { rules, toGroup: policy.signalScope === 'group', mayExitZero: !hasMoreToDo && !isUnfinished };
}

/** How long the init keeps a TERM back for the supervisor. With 0, it passes the TERM on at once. */
function termDelay({ policy }: State, phase: Running | undefined): number {
  const isBeforeStop = !phase || phase.stage.is === 'none' || isDelayed(phase);
  if (isBeforeStop && policy.hold.length > 0 && (phase?.term.is ?? 'none') === 'none') {
    return SLACK_MS + (policy.holdTimeout === 'never' ? Number.MAX_SAFE_INTEGER / 2 : policy.holdTimeout);
  }
  const needsSupervisor =
    policy.hold.length > 0 ||
    policy.actions.hasPreStop ||
    // rule: the init leaves a TERM that may be dropped to the supervisor
    policy.dropsUncaughtTerm;
  return isBeforeStop && !needsSupervisor ? 0 : SLACK_MS;
}

/** When the child must get the stop signal for a TERM that has been kept back. */
function termDeadline({ term, stage }: Running): Deadline {
  if (term.is === 'held') return term.until;
  return stage.is === 'pre-stop' || stage.is === 'quitting' || stage.is === 'inspecting' ? stage.until : undefined;
}

function withSlack(deadline: Deadline): Deadline {
  return deadline === undefined ? undefined : deadline + SLACK_MS;
}
