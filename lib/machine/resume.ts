// What a new supervisor makes of work that the last one had begun. The child's signals and its exit need nothing here:
// the init has kept them, and they come again as events.
import type { Fate, Finishing, Running, Sweeping } from './state.js';
import { resumeStop } from './stop.js';
import { resendToSuccessors } from './sweeping.js';
import type { Transition } from './transition.js';

export function resume(t: Transition): void {
  if (!t.state.isResyncing) return;
  t.state.isResyncing = false;
  t.requestResync();
}

export function resumeRunning(t: Transition, life: Running): void {
  resume(t);
  resumeStop(t, life);
  resendToSuccessors(t, life);
}

/** A KILL may not have gone out, and does no harm twice. */
export function resumeSweeping(t: Transition, life: Sweeping): void {
  resume(t);
  const again = (fate: Fate): Fate => (fate === 'killed' ? 'terminated' : fate);
  life.fates = Object.fromEntries(Object.entries(life.fates).map(([pid, fate]) => [pid, again(fate)]));
  life.leftovers = undefined;
}

/** The step under way is asked for again. A hook then goes on with its next action, and a quit request is repeated. */
export function resumeFinishing(t: Transition, life: Finishing): void {
  resume(t);
  life.hasBegunStep = false;
  life.until = undefined;
}
