// What one wrapper pays while others, that it has nothing to do with, start in its graveyard.
import { setTimeout as pause } from 'node:timers/promises';
import { median, rounded } from './samples.js';
import type { Results, Settings } from './section.js';
import { Stage, timeReaction } from './stage.js';
import { epitaph } from './subjects.js';
import { SETTLE_MS, usageOf } from './usage.js';

export async function crowd({ scaled }: Settings): Promise<Results> {
  const sizes = new Map([10, 100].map((size) => [size, [] as number[][]]));
  for (let round = 0; round < scaled(3); round++) {
    for (const [size, results] of sizes) results.push(await Stage.with((stage) => amongCrowd(stage, size)));
  }
  const table = {
    title: 'One wrapper in a crowd (medians)',
    headings: ['Wrappers', 'Processor ms a second while the others start', 'Private MiB', 'Exit to signal (ms)'],
    rows: [...sizes].map(([size, results]) => [
      String(size),
      ...[0, 1, 2].map((column) => rounded(median(results.map((result) => result[column] ?? NaN)))),
    ]),
  };
  return { tables: [table], targets: [] };
}

async function amongCrowd(stage: Stage, size: number): Promise<number[]> {
  const [main, side] = await stage.startPair(epitaph);
  await pause(SETTLE_MS);
  const [before, start] = [usageOf(side), performance.now()];
  for (let pair = 1; pair < size / 2; pair++) await stage.startPair(epitaph, `-${pair}`);
  // The same length of time for both sizes, so that both see as many heartbeats.
  await pause(Math.max(start + 6000 - performance.now(), SETTLE_MS));
  const after = usageOf(side);
  const load = (after.cpuMs - before.cpuMs) / ((performance.now() - start) / 1000);
  return [load, after.privateMiB, await timeReaction(side, () => main.process.stdin.end())];
}
