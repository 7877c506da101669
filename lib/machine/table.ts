import type { Event } from './events.js';
import { advanceFinishing, noteTaskDone, signalWhileFinishing } from './finishing.js';
import { noteHealth } from './health.js';
import { observePeer, observeProbe, observeResync } from './observations.js';
import { advanceBackoff, signalBetweenStarts, stopBetweenStarts } from './restart.js';
import { resume, resumeFinishing, resumeRunning, resumeSweeping } from './resume.js';
import { advanceRunning, beginRunning } from './running.js';
import { signalForAction, signalWhileRunning } from './signals.js';
import { defer, failToStart, goBack } from './starting.js';
import type { Life } from './state.js';
import { endPreStop, noteDelivery, requestStop } from './stop.js';
import { advanceSweeping, beginSweeping, logLeftoverSignal, observeLeftovers } from './sweeping.js';
import type { Transition } from './transition.js';
import { advanceWaiting, beginWaiting, signalWhileWaiting, stopWhileWaiting } from './waiting.js';

type Row<Phase extends Life> = {
  [Taken in Event as Taken['type']]: (t: Transition, life: Phase, event: Taken) => void;
} & {
  /** Runs after every event, and on entering the phase. It acts on deadlines that have come and conditions that hold. */
  advance: (t: Transition, life: Phase) => void;
};

function ignore(): void {}

/** Every phase against every event. A missing cell does not compile. */
export const TABLE: { [Phase in Life as Phase['phase']]: Row<Phase> } = {
  waiting: {
    begin: beginWaiting,
    resumed: resume,
    timer: ignore,
    peer: observePeer,
    probe: observeProbe,
    'health-checked': ignore,
    resynced: observeResync,
    signal: signalWhileWaiting,
    stop: stopWhileWaiting,
    'action-signal': ignore,
    'task-done': ignore,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': ignore,
    'child-exited': ignore,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: advanceWaiting,
  },
  starting: {
    begin: ignore,
    resumed: resume,
    timer: ignore,
    peer: observePeer,
    probe: observeProbe,
    'health-checked': ignore,
    resynced: observeResync,
    signal: defer,
    stop: defer,
    'action-signal': ignore,
    'task-done': ignore,
    'child-started': beginRunning,
    'start-refused': goBack,
    'start-failed': failToStart,
    'child-signalled': ignore,
    'child-exited': ignore,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: ignore,
  },
  running: {
    begin: ignore,
    resumed: resumeRunning,
    timer: ignore,
    peer: observePeer,
    probe: observeProbe,
    'health-checked': noteHealth,
    resynced: observeResync,
    signal: signalWhileRunning,
    stop: requestStop,
    'action-signal': signalForAction,
    'task-done': endPreStop,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': noteDelivery,
    'child-exited': beginSweeping,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: advanceRunning,
  },
  sweeping: {
    begin: ignore,
    resumed: resumeSweeping,
    timer: ignore,
    peer: observePeer,
    probe: observeProbe,
    'health-checked': ignore,
    resynced: observeResync,
    signal: signalBetweenStarts,
    stop: stopBetweenStarts,
    'action-signal': ignore,
    'task-done': ignore,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': ignore,
    'child-exited': ignore,
    leftovers: observeLeftovers,
    'leftovers-signalled': logLeftoverSignal,
    advance: advanceSweeping,
  },
  backoff: {
    begin: ignore,
    resumed: resume,
    timer: ignore,
    peer: observePeer,
    probe: observeProbe,
    'health-checked': ignore,
    resynced: observeResync,
    signal: signalBetweenStarts,
    stop: stopBetweenStarts,
    'action-signal': ignore,
    'task-done': ignore,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': ignore,
    'child-exited': ignore,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: advanceBackoff,
  },
  finishing: {
    begin: ignore,
    resumed: resumeFinishing,
    timer: ignore,
    peer: observePeer,
    probe: ignore,
    'health-checked': ignore,
    resynced: observeResync,
    signal: signalWhileFinishing,
    stop: ignore,
    'action-signal': ignore,
    'task-done': noteTaskDone,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': ignore,
    'child-exited': ignore,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: advanceFinishing,
  },
  ended: {
    begin: ignore,
    resumed: ignore,
    timer: ignore,
    peer: ignore,
    probe: ignore,
    'health-checked': ignore,
    resynced: ignore,
    signal: ignore,
    stop: ignore,
    'action-signal': ignore,
    'task-done': ignore,
    'child-started': ignore,
    'start-refused': ignore,
    'start-failed': ignore,
    'child-signalled': ignore,
    'child-exited': ignore,
    leftovers: ignore,
    'leftovers-signalled': ignore,
    advance: ignore,
  },
};
