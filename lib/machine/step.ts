import type { Effect, Event, Time } from './events.js';
import type { Life, State } from './state.js';
import { TABLE } from './table.js';
import { Transition } from './transition.js';

/** The whole lifecycle, with no I/O and no clock: take the event in, then do whatever the state now calls for. */
export function step(before: State, event: Event, time: Time): { state: State; effects: Effect[] } {
  const t = new Transition(before, event, time);
  const { state } = t;
  for (const next of t.events) handlerFor(state.life, next.type)(t, state.life, next);
  for (let life: Life | undefined; life !== state.life;) {
    life = state.life;
    handlerFor(life, 'advance')(t, life);
  }
  return { state, effects: t.effects };
}

/** The table's type ties each cell to its phase and event. The compiler cannot follow that through two variables. */
function handlerFor(life: Life, column: Event['type'] | 'advance'): (t: Transition, life: Life, event?: Event) => void {
  return TABLE[life.phase][column] as ReturnType<typeof handlerFor>;
}
