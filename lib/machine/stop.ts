// The stages of stopping a running child, from the first cause or TERM to KILL.
import { WRAPPER_FAILED } from '../log/errors.js';
import { formatDuration } from '../log/text.js';
import type { Disposition, Relay } from '../process/child.js';
import { explainRefusal, signalName, SIGNALS } from '../values/signals.js';
import type { Event } from './events.js';
import { finish } from './finishing.js';
import { outcomeOfChild, overdueCause } from './outcome.js';
import { type Cause, isBeforeStop, isFinal, NOT_ENDING, type Running, type SentSignal } from './state.js';
import { ABANDON_AFTER_MS, earliest, finiteBirthTimeout, isRecent, type Transition } from './transition.js';

/** How long a child that has accepted a quit request gets to exit without a signal. */
const QUIT_WAIT_MS = 2000;
/** An inspection takes far less than this. If no answer comes, the init passes the TERM on a little later. */
const INSPECTION_MS = 1000;

/** Every cause to stop a running child comes through here. A later cause can only bring the KILL forward. */
export function requestStop(t: Transition, phase: Running, { cause }: { cause: Cause }): void {
  const { policy } = t.state;
  if (phase.ending.causes.some(({ kind }) => kind === cause.kind)) return;
  // A child that is being stopped for good is not restarted.
  if (cause.kind === 'restart' && (phase.ending.causes.some(isFinal) || phase.term.is !== 'none')) return;
  // A recent Ctrl-C cancels the restart, however long the child then takes to exit. An old Ctrl-C does not.
  if (cause.kind === 'restart' && !isRecent(t.state, phase.interruptedAt)) phase.interruptedAt = undefined;
  phase.ending = { ...phase.ending, causes: [...phase.ending.causes, cause] };
  const delay = cause.kind === 'death' ? policy.stopDelay : 0;
  if (!isBeforeStop(phase)) {
    t.log('info', `${cause.why}, while the child is already stopping`);
    if (delay === 'never') return;
    // rule: a later cause shortens the deadline
    phase.killAt = earliest(phase.killAt, t.after(policy.gracePeriod, t.after(delay)));
  } else if (delay === 0) {
    t.log('info', `stopping the child: ${cause.why}`);
    startStopSequence(t, phase);
  } else {
    if (delay === 'never') t.log('info', `${cause.why}, but --stop-delay is never: the child runs until TERM`);
    else t.log('info', `stopping the child in ${formatDuration(delay)}: ${cause.why}`);
    phase.stage = { is: 'awaiting-ready', until: t.after(finiteBirthTimeout(policy), phase.since) };
  }
}

/** Runs any undo and `--pre-stop` before the stop signal. Only a stop with a cause has a deadline for KILL. */
export function startStopSequence(t: Transition, phase: Running): void {
  const { hasPreStop, preStopTakes, undoTakes } = t.state.policy.actions;
  beginStopping(t, phase);
  // rule: an undo comes before a stop
  const owesUndo = t.state.undo !== undefined;
  if (!hasPreStop && !owesUndo) return sendStopSignal(t, phase);
  const undoneBy = t.after(owesUndo ? undoTakes : 0);
  // rule: --pre-stop counts once the child is known to run
  phase.stage = { is: 'pre-stop', until: undoneBy === undefined ? undefined : t.after(preStopTakes, undoneBy) };
  // Signal 0 does nothing, but its delivery shows that the child had not ended by itself a moment ago.
  signalChild(t, phase, 0, 'pre-stop');
}

function beginStopping(t: Transition, phase: Running): void {
  t.stamp('stopping');
  if (phase.term.is === 'held') phase.term = { is: 'passed' };
  if (phase.ending.causes.length > 0) phase.killAt = earliest(phase.killAt, t.after(t.state.policy.gracePeriod));
}

export function endPreStop(t: Transition, phase: Running, { task, accepted }: Event & { type: 'task-done' }): void {
  if (task !== 'pre-stop' || phase.stage.is !== 'pre-stop') return;
  if (accepted) phase.stage = { is: 'quitting', until: t.after(QUIT_WAIT_MS) };
  else sendStopSignal(t, phase);
}

export function advanceStop(t: Transition, phase: Running): void {
  if (phase.stage.is === 'awaiting-ready' && (phase.readiness !== 'pending' || t.isDue(phase.stage.until))) {
    phase.stage = { is: 'delay', until: t.after(t.state.policy.stopDelay) };
    t.stamp('stopping');
  }
  if (phase.stage.is === 'delay' && t.isDue(phase.stage.until)) startStopSequence(t, phase);
  if (phase.stage.is === 'quitting' && t.isDue(phase.stage.until)) sendStopSignal(t, phase);
  // rule: a release ends in KILL
  if (phase.stage.is !== 'killed' && t.isDue(phase.killAt)) kill(t, phase);
  if (phase.stage.is === 'killed' && t.isDue(phase.stage.until)) abandon(t, phase, 'it outlived KILL');
}

/** Only an outside TERM may be dropped. The child is inspected last, as it may set a handler during a hold or hook. */
export function sendStopSignal(t: Transition, phase: Running): void {
  const { stopSignal, dropsUncaughtTerm } = t.state.policy;
  const mayDrop = dropsUncaughtTerm && phase.ending.causes.length === 0 && stopSignal !== SIGNALS.SIGKILL;
  if (!mayDrop || stopSignal === 'none') return deliverStopSignal(t, phase);
  if (phase.stage.is === 'inspecting') return;
  phase.stage = { is: 'inspecting', until: t.after(INSPECTION_MS), isRepeat: phase.stage.is === 'signalled' };
  t.emit({ type: 'inspect', signal: stopSignal });
}

export function endInspection(t: Transition, phase: Running, { disposition }: { disposition: Disposition }): void {
  const { stage, ending } = phase;
  if (stage.is !== 'inspecting') return;
  if (disposition === 'unknown') t.log('info', 'cannot tell whether the child handles the signal: passing it on');
  if (disposition !== 'unhandled' || phase.childExitCode !== undefined)
    return deliverStopSignal(t, phase, disposition === 'raised-again' && ending.causes.length === 0);
  t.log('info', 'dropped the signal, as the child has no handler for it (--uncaught-term drop)');
  phase.stage = { is: stage.isRepeat ? 'signalled' : 'none' };
  if (stage.isRepeat) return;
  // The child runs on as though no TERM had come, unless a --pre-stop may have cut its work short.
  phase.ending = { ...NOT_ENDING, interrupted: ending.interrupted || ending.stopDelivered };
  t.state.dates = { ...t.state.dates, stopping: undefined };
  // A cause that came during the TERM found a stop under way and sent nothing, so its stop begins now.
  // rule: a stop that came before a TERM was dropped is begun again
  for (const cause of ending.causes) requestStop(t, phase, { cause });
}

/** Many programs abort on a second stop signal, so the wrapper sends none if one has just come from outside. */
function deliverStopSignal(t: Transition, phase: Running, isShielded = false): void {
  const { stopSignal } = t.state.policy;
  phase.stage = { is: 'signalled' };
  if (stopSignal === 'none' || phase.childExitCode !== undefined) return;
  const isAlreadySignalled = phase.term.is === 'none' && isRecent(t.state, phase.stopSignalAt);
  signalChild(t, phase, isAlreadySignalled ? 0 : stopSignal, 'stop', isShielded);
  // A child that is suspended could not act on the signal.
  if (phase.ending.causes.length > 0) signalChild(t, phase, SIGNALS.SIGCONT, 'wake');
}

export function signalChild(
  t: Transition,
  phase: Running,
  signal: number,
  purpose: SentSignal['purpose'] = 'other',
  isShielded = false,
): void {
  phase.inFlight = [...phase.inFlight, { signal, purpose }];
  t.emit(
    phase.childExitCode === undefined ? { type: 'signal', signal, isShielded } : { type: 'signal-successors', signal },
  );
}

/** The oldest signal in flight found the child running. */
export function noteDelivery(t: Transition, phase: Running, { error }: { error?: string | undefined }): void {
  const [sent, ...rest] = phase.inFlight;
  phase.inFlight = rest;
  if (sent && sent.purpose !== 'wake') noteArrival(t, phase, sent, error);
}

/** The init has sent the stop signal or the KILL by its standing orders. */
export function adoptStop(t: Transition, phase: Running, { as, error, isLate }: Relay): void {
  const isKill = as === SIGNALS.SIGKILL && t.isDue(phase.killAt);
  const overdue = isLate && phase.term.is === 'none' && overdueCause(t);
  if (phase.stage.is === 'none')
    phase.ending = { ...phase.ending, ...(overdue ? { causes: [overdue] } : { termCameFirst: true }) };
  if (isBeforeStop(phase)) beginStopping(t, phase);
  if (phase.stage.is !== 'killed')
    phase.stage = isKill ? { is: 'killed', until: t.after(ABANDON_AFTER_MS) } : { is: 'signalled' };
  if (as !== 0) noteArrival(t, phase, { signal: as, purpose: isKill ? 'kill' : 'stop' }, error);
}

/** The answer to a `--pre-stop` or to an inspection was lost with the previous supervisor, so it is asked for again. */
export function resumeStop(t: Transition, phase: Running): void {
  const { stopSignal } = t.state.policy;
  if (phase.stage.is === 'inspecting' && stopSignal !== 'none') t.emit({ type: 'inspect', signal: stopSignal });
  if (phase.stage.is === 'pre-stop' && !phase.inFlight.some(({ purpose }) => purpose === 'pre-stop'))
    runPreStop(t, phase);
}

function runPreStop(t: Transition, { ending }: Running): void {
  const { reason } = outcomeOfChild(t.state.policy, ending, 0);
  t.emit({ type: 'run', task: { name: 'pre-stop', reason, start: t.state.starts } });
}

/** A signal has reached the child, or was refused. A stop counts, and is logged, only once its signal has arrived. */
export function noteArrival(
  t: Transition,
  phase: Running,
  { signal, purpose }: SentSignal,
  error: string | undefined,
): void {
  const { policy } = t.state;
  // A quit request may work where a signal would not.
  if (error !== undefined && purpose !== 'pre-stop') {
    const refusal = `${signalName(signal || SIGNALS.SIGTERM)} could not be sent to the child ${explainRefusal(error)}`;
    return purpose === 'kill' ? abandon(t, phase, refusal) : t.log('error', refusal);
  }
  const asksToStop = signal === policy.stopSignal || signal === SIGNALS.SIGINT;
  if (asksToStop && policy.signalScope === 'group') phase.groupSignal = { signal, at: t.state.now };
  if (purpose === 'other') return;

  phase.ending = {
    ...phase.ending,
    stopDelivered: true,
    termCameFirst: phase.ending.termCameFirst && purpose !== 'kill',
  };
  if (purpose === 'kill') t.log('warn', 'the grace period is over: sending KILL');
  else if (signal !== 0 && phase.ending.termCameFirst) t.log('debug', `sent ${signalName(signal)} to the child`);
  if (purpose === 'pre-stop' && phase.stage.is !== 'killed') runPreStop(t, phase);
}

function kill(t: Transition, phase: Running): void {
  phase.stage = { is: 'killed', until: t.after(ABANDON_AFTER_MS) };
  if (phase.childExitCode !== undefined) return;
  phase.inFlight = [...phase.inFlight, { signal: SIGNALS.SIGKILL, purpose: 'kill' }];
  t.emit({ type: 'kill' });
  t.emit({ type: 'cancel-actions', which: 'pre-stop' });
}

/** Gives up on a child that cannot be killed. The outcome has no exit code for the child. */
function abandon(t: Transition, { ending }: Running, why: string): void {
  const message = `the child could not be stopped, and is left running: ${why}`;
  t.emit({ type: 'kill-strays' });
  finish(t, { reason: 'Interrupted', exitCode: WRAPPER_FAILED, message }, ending.causes);
}
