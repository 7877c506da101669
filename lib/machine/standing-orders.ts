import { leavesOf } from '../config/dependencies.js';
import type { Absence, RelayRule, StandingOrders } from '../process/recovery.js';
import { SIGNALS } from '../values/signals.js';
import { causesOf, type Deadline, isBeforeStop, isStopping, type Running, type State } from './state.js';
import { deadlineAfter, earliest, waitsForUndo } from './transition.js';

const { SIGINT, SIGKILL, SIGQUIT, SIGTERM } = SIGNALS;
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
  const runBy = running && isBeforeStop(running) ? state.runBy : undefined;
  let dueAt = withSlack(earliest(running && termDeadline(running), runBy));
  const stopLike = state.undo ? [SIGINT, SIGQUIT, ...(as === 0 ? [] : [as])] : [];
  let kept = running?.afterUndo;
  const rules = [...new Set([...termLike, ...stopLike, ...mapped])].map((signal): RelayRule => {
    const meaning = policy.signalMap[signal] ?? signal;
    if (!termLike.includes(meaning)) {
      if (!waitsForUndo(state, meaning)) return { signal, as: meaning, patience: 0 };
      const until = kept?.signal === meaning ? kept.until : undefined;
      if (until !== undefined) kept = undefined;
      return { signal, as: meaning, patience: SLACK_MS, dueAt: withSlack(until) };
    }
    const rule = { signal, as, patience: delay, dueAt };
    // Several signals may stand for TERM, but the child must get only one at the deadline.
    dueAt = undefined;
    return rule;
  });
  const killAt =
    running?.stage.is === 'killed'
      ? undefined
      : earliest(running?.killAt, runBy && deadlineAfter(policy.gracePeriod, runBy));
  if (killAt !== undefined) rules.push({ signal: SIGKILL, as: SIGKILL, patience: 0, dueAt: withSlack(killAt) });
  // If the init exited 0 with no `Died` written, peers would take the wrapper for lost, and wait for a retry in vain.
  const hasMoreToDo = policy.name !== undefined || policy.presets.length > 0 || policy.restart === 'always';
  const isUnfinished = isOurStop || phase.is === 'backoff' || policy.leftovers === 'wait' || state.runBy !== undefined;
  return { rules, toGroup: policy.signalScope === 'group', mayExitZero: !hasMoreToDo && !isUnfinished };
}

/**
 * Whether the supervisor may leave the child to the init and its standing orders, and for how long. It may if nothing
 * can need it before the child ends: no peer, probe, file or deadline, and no signal.
 */
export function possibleAbsence(state: State): Absence | undefined {
  const { policy, phase } = state;
  if (phase.is !== 'running' || policy.name !== undefined || policy.logsEverything) return undefined;
  const isBusy = phase.ending.causes.length + phase.inFlight.length > 0 || phase.childExitCode !== undefined;
  const hasActions = policy.actions.hasPeerHooks || policy.actions.hasNotifiers || policy.actions.hasPreStop;
  // rule: a supervisor with something to watch stays
  const isWatching =
    leavesOf(policy.death).length + policy.vital.length > 0 ||
    phase.readiness === 'pending' ||
    policy.health !== undefined;
  const needsSignals = policy.hold.length > 0 || policy.dropsUncaughtTerm;
  const hasDeadline = state.runBy !== undefined;
  if (isBusy || hasActions || isWatching || needsSignals || hasDeadline || isStopping(phase)) return undefined;

  const hasWorkAtExit = policy.restart !== 'no' || policy.actions.hasPostStop || policy.presets.length > 0;
  const changesCode = policy.forgive === 'always' || policy.forgive === 'terminated' || policy.leftovers === 'wait';
  // rule: an exit that needs a decision brings the supervisor back
  return hasWorkAtExit || changesCode ? 'until-exit' : 'for-good';
}

/** How long the init keeps a TERM back for the supervisor. With 0, it passes the TERM on at once. */
function termDelay({ policy, undo }: State, phase: Running | undefined): number {
  const isEarly = !phase || isBeforeStop(phase);
  if (isEarly && policy.hold.length > 0 && (phase?.term.is ?? 'none') === 'none') {
    return SLACK_MS + (policy.holdTimeout === 'never' ? Number.MAX_SAFE_INTEGER / 2 : policy.holdTimeout);
  }
  const needsSupervisor =
    policy.hold.length > 0 ||
    policy.actions.hasPreStop ||
    undo !== undefined ||
    // rule: the init leaves a TERM that may be dropped to the supervisor
    policy.dropsUncaughtTerm;
  return isEarly && !needsSupervisor ? 0 : SLACK_MS;
}

/** When the child must get the stop signal for a TERM that has been kept back. */
function termDeadline({ term, stage }: Running): Deadline {
  if (term.is === 'held') return term.until;
  return stage.is === 'pre-stop' || stage.is === 'quitting' || stage.is === 'inspecting' ? stage.until : undefined;
}

function withSlack(deadline: Deadline): Deadline {
  return deadline === undefined ? undefined : deadline + SLACK_MS;
}
