import { setImmediate } from 'node:timers/promises';

const YIELD_EVERY_MS = 20;
let lastYield = 0;

/**
 * Node sees a signal only between tasks, so a long computation awaits this at each of its steps. Most calls return at
 * once.
 */
export async function breathe(): Promise<void> {
  if (performance.now() - lastYield < YIELD_EVERY_MS) return;
  await setImmediate();
  lastYield = performance.now();
}
