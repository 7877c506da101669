import { setImmediate } from 'node:timers/promises';

const LONGEST_SPELL_MS = 20;
let lastBreath = 0;

/**
 * Node sees a signal only between tasks, so a long computation awaits this at each of its steps. Most calls return at
 * once.
 */
export async function breathe(): Promise<void> {
  if (performance.now() - lastBreath < LONGEST_SPELL_MS) return;
  await setImmediate();
  lastBreath = performance.now();
}
