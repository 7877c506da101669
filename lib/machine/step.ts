// The state machine, which makes every decision of a wrapper. A comment that begins with "rule:" marks code that
// test/support/simulation/mutations.ts takes out, to check that the simulation notices.
import type { Effect, Event, Time } from './events.js';
import { advanceFinishing, endAtOnce, noteTaskDone, resumeFinishing, signalWhileFinishing } from './finishing.js';
import { observePeer, observeProbe, observeResync, observeUndo, resumeResync } from './observations.js';
import { advanceBackoff, signalBetweenStarts, stopBetweenStarts } from './restart.js';
import {
  advanceRunning,
  beginRunning,
  noteHealth,
  resumeRunning,
  signalForAction,
  signalWhileRunning,
} from './running.js';
import type { Phase, State } from './state.js';
import { endInspection, endPreStop, noteDelivery, requestStop } from './stop.js';
import {
  advanceSweeping,
  logLeftoverSignal,
  noteChildExit,
  noteSuccessorsEnd,
  observeLeftovers,
  resumeSweeping,
} from './sweeping.js';
import { Transition } from './transition.js';
import {
  advanceWaiting,
  beginWaiting,
  cancelStart,
  defer,
  failToStart,
  notePreparation,
  resumeBeforeStart,
  signalWhileWaiting,
  stopWhileWaiting,
} from './waiting.js';

type Row<Current extends Phase> = {
  [Taken in Event as Taken['type']]: (t: Transition, phase: Current, event: Taken) => void;
} & {
  /** Runs after every event, and on entering the phase. It acts on deadlines that have come and conditions that hold. */
  advance: (t: Transition, phase: Current) => void;
};

function ignore(): void {}

/** The handler for every event in every phase. A missing cell does not compile. */
const TABLE: { [Current in Phase as Current['is']]: Row<Current> } = {
  waiting: {
    begin: beginWaiting,
    resumed: resumeBeforeStart,
    killed: endAtOnce,
    timer: ignore,
    peer: observePeer,
    probe: observeProbe,
    'health-checked': ignore,
    resynced: observeResync,
    signal: signalWhileWaiting,
    stop: stopWhileWaiting,
    'action-signal': ignore,
    undo: observeUndo,
    'task-done': notePreparation,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': ignore,
    'child-inspected': ignore,
    'child-exited': ignore,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: advanceWaiting,
  },
  starting: {
    begin: ignore,
    resumed: resumeResync,
    killed: endAtOnce,
    timer: ignore,
    peer: observePeer,
    probe: observeProbe,
    'health-checked': ignore,
    resynced: observeResync,
    signal: defer,
    stop: defer,
    'action-signal': ignore,
    undo: observeUndo,
    'task-done': ignore,
    'child-started': beginRunning,
    'start-refused': cancelStart,
    'start-failed': failToStart,
    'child-signalled': ignore,
    'child-inspected': ignore,
    'child-exited': ignore,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: ignore,
  },
  running: {
    begin: ignore,
    resumed: resumeRunning,
    killed: endAtOnce,
    timer: ignore,
    peer: observePeer,
    probe: observeProbe,
    'health-checked': noteHealth,
    resynced: observeResync,
    signal: signalWhileRunning,
    stop: requestStop,
    'action-signal': signalForAction,
    undo: observeUndo,
    'task-done': endPreStop,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': noteDelivery,
    'child-inspected': endInspection,
    'child-exited': noteChildExit,
    leftovers: noteSuccessorsEnd,
    'leftovers-signalled': ignore,
    advance: advanceRunning,
  },
  sweeping: {
    begin: ignore,
    resumed: resumeSweeping,
    killed: endAtOnce,
    timer: ignore,
    peer: observePeer,
    probe: observeProbe,
    'health-checked': ignore,
    resynced: observeResync,
    signal: signalBetweenStarts,
    stop: stopBetweenStarts,
    'action-signal': ignore,
    undo: observeUndo,
    'task-done': ignore,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': ignore,
    'child-inspected': ignore,
    'child-exited': ignore,
    leftovers: observeLeftovers,
    'leftovers-signalled': logLeftoverSignal,
    advance: advanceSweeping,
  },
  backoff: {
    begin: ignore,
    resumed: resumeBeforeStart,
    killed: endAtOnce,
    timer: ignore,
    peer: observePeer,
    probe: observeProbe,
    'health-checked': ignore,
    resynced: observeResync,
    signal: signalBetweenStarts,
    stop: stopBetweenStarts,
    'action-signal': ignore,
    undo: observeUndo,
    'task-done': notePreparation,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': ignore,
    'child-inspected': ignore,
    'child-exited': ignore,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: advanceBackoff,
  },
  finishing: {
    begin: ignore,
    resumed: resumeFinishing,
    killed: endAtOnce,
    timer: ignore,
    peer: observePeer,
    probe: ignore,
    'health-checked': ignore,
    resynced: observeResync,
    signal: signalWhileFinishing,
    stop: ignore,
    'action-signal': ignore,
    undo: observeUndo,
    'task-done': noteTaskDone,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': ignore,
    'child-inspected': ignore,
    'child-exited': ignore,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: advanceFinishing,
  },
  ended: {
    begin: ignore,
    resumed: ignore,
    killed: ignore,
    timer: ignore,
    peer: ignore,
    probe: ignore,
    'health-checked': ignore,
    resynced: ignore,
    signal: ignore,
    stop: ignore,
    'action-signal': ignore,
    undo: ignore,
    'task-done': ignore,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': ignore,
    'child-inspected': ignore,
    'child-exited': ignore,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: ignore,
  },
};

/** Handles one event, then does whatever the new state calls for. It does no I/O and reads no clock. */
export function step(before: State, event: Event, time: Time): { state: State; effects: Effect[] } {
  const t = new Transition(before, event, time);
  const { state } = t;
  for (const next of t.events) handlerFor(state.phase, next.type)(t, state.phase, next);
  for (let phase: Phase | undefined; phase !== state.phase;) {
    phase = state.phase;
    handlerFor(phase, 'advance')(t, phase);
  }
  return { state, effects: t.effects };
}

/** The table's type ties each cell to its phase and event. The compiler cannot follow that through two variables. */
function handlerFor(
  phase: Phase,
  column: Event['type'] | 'advance',
): (t: Transition, phase: Phase, event?: Event) => void {
  return TABLE[phase.is][column] as ReturnType<typeof handlerFor>;
}
