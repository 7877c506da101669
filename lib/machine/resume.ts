// What a new supervisor makes of work that the last one had begun. The child's signals and its exit need nothing here:
// the init has kept them, and they come again as events.
import type { Event } from './events.js';
import type { Fate, Finishing, Running, Sweeping } from './state.js';
import { resumeStop } from './stop.js';
import type { Transition } from './transition.js';

export function resume(t: Transition): void {
  if (!t.state.isResyncing) return;
  t.state.isResyncing = false;
  t.requestResync();
}

export function resumeRunning(t: Transition, life: Running): void {
  resume(t);
  resumeStop(t, life);
}

/** A KILL may not have gone out, and does no harm twice. */
export function resumeSweeping(t: Transition, life: Sweeping): void {
  resume(t);
  const again = (fate: Fate): Fate => (fate === 'killed' ? 'terminated' : fate);
  life.fates = Object.fromEntries(Object.entries(life.fates).map(([pid, fate]) => [pid, again(fate)]));
  life.leftovers = undefined;
}

/**
 * A hook is never run twice. A quit request is, since the pod would not end without it. A step is on record a moment
 * before its hook begins, so a supervisor that died in between has left it still to do.
 */
export function resumeFinishing(t: Transition, life: Finishing, event: Event & { type: 'resumed' }): void {
  resume(t);
  if (life.hasBegunStep && life.steps[0] === 'post-stop' && !event.isPostStopUnbegun) life.steps = life.steps.slice(1);
  life.hasBegunStep = false;
  life.until = undefined;
}
