import { explainRefusal, signalName, SIGNALS } from '../config/signals.js';
import { WRAPPER_FAILED } from '../log/exit-codes.js';
import { formatDuration } from '../log/text.js';
import type { Disposition, Relay } from '../process/child.js';
import type { Event } from './events.js';
import { finish } from './finishing.js';
import { outcomeOfChild } from './outcome.js';
import { ABANDON_AFTER_MS, isRecent, patienceOf } from './patience.js';
import { type Cause, isDelayed, isFinal, NOT_ENDING, type Running, type SentSignal } from './state.js';
import { earliest, type Transition } from './transition.js';

/** How long a child that accepted a quit request has to leave by itself. */
const LINGER_MS = 2000;
/** An inspection is answered well within this. Some time after it, the init passes the TERM on by itself. */
const INSPECTION_MS = 1000;

/** The one way in which the wrapper comes to stop a running child. A later cause can only bring the end nearer. */
export function requestStop(t: Transition, life: Running, { cause }: { cause: Cause }): void {
  const { policy } = t.state;
  if (life.ending.causes.some(({ kind }) => kind === cause.kind)) return;
  // A child that is on its way out is not brought back.
  if (cause.kind === 'restart' && (life.ending.causes.some(isFinal) || life.term.is !== 'none')) return;
  // A recent Ctrl-C calls the restart off, however long the child then takes to go. An old one does not.
  if (cause.kind === 'restart' && !isRecent(t.state, life.interruptedAt)) life.interruptedAt = undefined;
  life.ending = { ...life.ending, causes: [...life.ending.causes, cause] };
  const delay = cause.kind === 'death' ? policy.stopDelay : 0;
  if (life.stage.is !== 'none' && !isDelayed(life)) {
    t.log('info', `${cause.why}, while the child is already stopping`);
    if (delay !== 'never') life.killAt = earliest(life.killAt, t.after(policy.gracePeriod, t.after(delay)));
  } else if (delay === 0) {
    t.log('info', `stopping the child: ${cause.why}`);
    startStopSequence(t, life);
  } else {
    if (delay === 'never') t.log('info', `${cause.why}, but --stop-delay is never: the child runs until TERM`);
    else t.log('info', `stopping the child in ${formatDuration(delay)}: ${cause.why}`);
    life.stage = { is: 'readying', until: t.after(patienceOf(policy), life.since) };
  }
}

/** Runs `--pre-stop`, or goes straight to the signal. Only a stop of our own has a deadline. */
export function startStopSequence(t: Transition, life: Running): void {
  const { policy } = t.state;
  beginStopping(t, life);
  if (!policy.actions.hasPreStop) return sendStopSignal(t, life);
  life.stage = { is: 'pre-stop', until: t.after(policy.actions.preStopTakes) };
  // Signal 0 does nothing, but its delivery shows that the child had not ended by itself a moment ago.
  signalChild(t, life, 0, 'pre-stop');
}

function beginStopping(t: Transition, life: Running): void {
  t.stamp('stopping');
  if (life.term.is === 'held') life.term = { is: 'passed' };
  if (life.ending.causes.length > 0) life.killAt = earliest(life.killAt, t.after(t.state.policy.gracePeriod));
}

export function endPreStop(t: Transition, life: Running, { task, accepted }: Event & { type: 'task-done' }): void {
  if (task !== 'pre-stop' || life.stage.is !== 'pre-stop') return;
  if (accepted) life.stage = { is: 'linger', until: t.after(LINGER_MS) };
  else sendStopSignal(t, life);
}

export function advanceStop(t: Transition, life: Running): void {
  if (life.stage.is === 'readying' && (life.readiness !== 'pending' || t.isDue(life.stage.until))) {
    life.stage = { is: 'delay', until: t.after(t.state.policy.stopDelay) };
    t.stamp('stopping');
  }
  if (life.stage.is === 'delay' && t.isDue(life.stage.until)) startStopSequence(t, life);
  if (life.stage.is === 'linger' && t.isDue(life.stage.until)) sendStopSignal(t, life);
  if (life.stage.is !== 'killed' && t.isDue(life.killAt)) kill(t, life);
  if (life.stage.is === 'killed' && t.isDue(life.stage.until)) abandon(t, life, 'it outlived KILL');
}

/** Only an outside TERM may be dropped. The child is inspected last, since it may set a handler during a hold or a hook. */
export function sendStopSignal(t: Transition, life: Running): void {
  const { stopSignal, dropsUncaughtTerm } = t.state.policy;
  const mayDrop = dropsUncaughtTerm && life.ending.causes.length === 0 && stopSignal !== SIGNALS.SIGKILL;
  if (!mayDrop || stopSignal === 'none') return deliverStopSignal(t, life);
  if (life.stage.is === 'inspecting') return;
  life.stage = { is: 'inspecting', until: t.after(INSPECTION_MS), isRepeat: life.stage.is === 'signalled' };
  t.emit({ type: 'inspect', signal: stopSignal });
}

export function endInspection(t: Transition, life: Running, { disposition }: { disposition: Disposition }): void {
  const { stage, ending } = life;
  if (stage.is !== 'inspecting') return;
  if (disposition === 'unknown') t.log('info', 'cannot tell whether the child handles the signal: passing it on');
  if (disposition !== 'unhandled' || life.childExitCode !== undefined)
    return deliverStopSignal(t, life, disposition === 'raised-again' && ending.causes.length === 0);
  t.log('info', 'dropped the signal, as the child has no handler for it (--uncaught-term drop)');
  life.stage = { is: stage.isRepeat ? 'signalled' : 'none' };
  if (stage.isRepeat) return;
  // The child runs on as though no TERM had come, unless a --pre-stop may have cut its work short.
  life.ending = { ...NOT_ENDING, interrupted: ending.interrupted || ending.stopDelivered };
  t.state.dates = { ...t.state.dates, stopping: undefined };
  // These took the TERM for a stop that was under way, and so have sent nothing.
  for (const cause of ending.causes) requestStop(t, life, { cause });
}

/** Many programs take a second stop signal for an order to abort, so we add none to one that has just come from outside. */
function deliverStopSignal(t: Transition, life: Running, isShielded = false): void {
  const { stopSignal } = t.state.policy;
  life.stage = { is: 'signalled' };
  if (stopSignal === 'none' || life.childExitCode !== undefined) return;
  const hasHadIt = life.term.is === 'none' && isRecent(t.state, life.stopSignalAt);
  signalChild(t, life, hasHadIt ? 0 : stopSignal, 'stop', isShielded);
  // A child that is suspended could not act on the signal.
  if (life.ending.causes.length > 0) signalChild(t, life, SIGNALS.SIGCONT, 'wake');
}

export function signalChild(
  t: Transition,
  life: Running,
  signal: number,
  purpose: SentSignal['purpose'] = 'other',
  isShielded = false,
): void {
  life.inFlight = [...life.inFlight, { signal, purpose }];
  t.emit(
    life.childExitCode === undefined ? { type: 'signal', signal, isShielded } : { type: 'signal-successors', signal },
  );
}

/** The oldest signal in flight found the child running. */
export function noteDelivery(t: Transition, life: Running, { error }: { error?: string | undefined }): void {
  const [sent, ...rest] = life.inFlight;
  life.inFlight = rest;
  if (sent && sent.purpose !== 'wake') noteArrival(t, life, sent, error);
}

/** The init has sent the stop signal or the KILL by its standing orders. */
export function adoptStop(t: Transition, life: Running, { as, error }: Relay): void {
  const isKill = as === SIGNALS.SIGKILL && t.isDue(life.killAt);
  if (life.stage.is === 'none') life.ending = { ...life.ending, termCameFirst: true };
  if (life.stage.is === 'none' || isDelayed(life)) beginStopping(t, life);
  if (life.stage.is !== 'killed')
    life.stage = isKill ? { is: 'killed', until: t.after(ABANDON_AFTER_MS) } : { is: 'signalled' };
  if (as !== 0) noteArrival(t, life, { signal: as, purpose: isKill ? 'kill' : 'stop' }, error);
}

/** The answer to a `--pre-stop` or to an inspection has gone with the last supervisor. */
export function resumeStop(t: Transition, life: Running): void {
  const { stopSignal } = t.state.policy;
  if (life.stage.is === 'inspecting' && stopSignal !== 'none') t.emit({ type: 'inspect', signal: stopSignal });
  if (life.stage.is === 'pre-stop' && !life.inFlight.some(({ purpose }) => purpose === 'pre-stop')) runPreStop(t, life);
}

function runPreStop(t: Transition, { ending }: Running): void {
  const { reason } = outcomeOfChild(t.state.policy, ending, 0);
  t.emit({ type: 'run', task: { name: 'pre-stop', reason, start: t.state.starts } });
}

/** Only now is a signal logged, and only now does a stop count. */
export function noteArrival(
  t: Transition,
  life: Running,
  { signal, purpose }: SentSignal,
  error: string | undefined,
): void {
  const { policy } = t.state;
  // A quit request may work where a signal would not.
  if (error !== undefined && purpose !== 'pre-stop') {
    const refusal = `${signalName(signal || SIGNALS.SIGTERM)} could not be sent to the child ${explainRefusal(error)}`;
    return purpose === 'kill' ? abandon(t, life, refusal) : t.log('error', refusal);
  }
  const asksToStop = signal === policy.stopSignal || signal === SIGNALS.SIGINT;
  if (asksToStop && policy.signalScope === 'group') life.groupSignal = { signal, at: t.state.now };
  if (purpose === 'other') return;

  life.ending = { ...life.ending, stopDelivered: true, termCameFirst: life.ending.termCameFirst && purpose !== 'kill' };
  if (purpose === 'kill') t.log('warn', 'the grace period is over: sending KILL');
  else if (signal !== 0 && life.ending.termCameFirst) t.logRoutine(`sent ${signalName(signal)} to the child`);
  if (purpose === 'pre-stop' && life.stage.is !== 'killed') runPreStop(t, life);
}

function kill(t: Transition, life: Running): void {
  life.stage = { is: 'killed', until: t.after(ABANDON_AFTER_MS) };
  if (life.childExitCode !== undefined) return;
  life.inFlight = [...life.inFlight, { signal: SIGNALS.SIGKILL, purpose: 'kill' }];
  t.emit({ type: 'kill' });
  t.emit({ type: 'cancel-actions', which: 'pre-stop' });
}

/** The child has no exit code, and none is made up for it. */
function abandon(t: Transition, { ending }: Running, why: string): void {
  const message = `the child could not be stopped, and is left running: ${why}`;
  t.emit({ type: 'kill-strays' });
  finish(t, { reason: 'Interrupted', exitCode: WRAPPER_FAILED, message }, ending.causes);
}
