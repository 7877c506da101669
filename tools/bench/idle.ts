import { setTimeout as pause } from 'node:timers/promises';
import { rounded } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { Stage } from './stage.js';
import { epitaph } from './subjects.js';
import { usageOf } from './usage.js';

/** V8 tidies its heap once, some seconds after it starts. */
const IDLE_FROM_MS = 30_000;

export function idle({ scaled }: Settings): Promise<Results> {
  return Stage.with(async (stage) => {
    const seconds = scaled(240);
    const [, side] = await stage.startPair(epitaph);
    await pause(IDLE_FROM_MS);
    const [before, start] = [usageOf(side), performance.now()];
    await pause(seconds * 1000);
    const after = usageOf(side);
    const wakeUps = (after.wakeUps - before.wakeUps) / ((performance.now() - start) / 1000);
    const table = {
      title: `An idle sidecar's wrapper, over ${seconds} s`,
      headings: ['Wake-ups a second', 'Processor time (ms)', 'Private MiB before', 'Private MiB after'],
      rows: [[wakeUps, after.cpuMs - before.cpuMs, before.privateMiB, after.privateMiB].map(rounded)],
    };
    return { tables: [table], targets: [atMost('Wake-ups of an idle wrapper', wakeUps, 1, 'a second')] };
  });
}
