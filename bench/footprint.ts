import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import type { Table } from './report.js';
import { type Contender, type Figure, interleave, median, rounded } from './samples.js';
import { epitaph, HELPER, inits, pinnedNode, Stage, type Subject, timeReaction } from './subjects.js';
import { usageOf } from './usage.js';

const SETTLE_MS = 1000;
/** V8 tidies its heap once, some seconds after it starts. */
const IDLE_FROM_MS = 30_000;

export async function memory(rounds: number, kubexit: string | undefined): Promise<Figure[]> {
  const server = createServer((_request, response) => response.end()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const resident = new Map<string, number[]>();
  const waiting = (subject: string, start: (stage: Stage) => Promise<Subject>): Contender => ({
    subject,
    measure: () =>
      Stage.with(async (stage) => {
        const started = await start(stage);
        await pause(SETTLE_MS);
        const { privateMiB, residentMiB } = usageOf(started);
        resident.set(subject, [...(resident.get(subject) ?? []), residentMiB]);
        return privateMiB;
      }),
  });
  const sidecar = (wrapper: string) => async (stage: Stage) => (await stage.startPair(wrapper))[1];
  const probing = (probe: string) => (stage: Stage) =>
    stage.start([epitaph, '--name=side', '--death-deps=main', '--ready', probe, ...HELPER]);
  const rows = await interleave(rounds, [
    waiting('epitaph', sidecar(epitaph)),
    waiting('epitaph, after an http probe', probing(url)),
    waiting('epitaph, after an exec probe', probing('exec:true')),
    kubexit !== undefined && waiting('kubexit', sidecar(kubexit)),
    ...inits.map((init) => waiting(init, (stage) => stage.start([init, '--', ...HELPER]))),
    waiting('bare Node', (stage) => stage.start([pinnedNode, '-e', 'console.log("up"); process.stdin.resume()'])),
  ]);
  server.close();
  const totals = rows.map(({ subject }) => ({ subject, samples: resident.get(subject) ?? [] }));
  return [
    { title: "Private memory of a waiting sidecar's wrapper", unit: 'MiB', rows, baseline: 'epitaph' },
    { title: 'Its total RSS, with the pages of its file', unit: 'MiB', rows: totals, baseline: 'epitaph' },
  ];
}

/** It costs next to nothing, so it runs beside the other measurements. */
export function idle(minutes: number): Promise<Table> {
  return Stage.with(async (stage) => {
    const [, side] = await stage.startPair(epitaph);
    await pause(IDLE_FROM_MS);
    const [before, start] = [usageOf(side), performance.now()];
    await pause(minutes * 60_000);
    const [after, seconds] = [usageOf(side), (performance.now() - start) / 1000];
    const figures = [
      (after.wakeUps - before.wakeUps) / seconds,
      after.cpuMs - before.cpuMs,
      before.privateMiB,
      after.privateMiB,
    ];
    return {
      title: `An idle sidecar's wrapper, over ${minutes} min`,
      headings: ['Wake-ups a second', 'Processor time (ms)', 'Private MiB before', 'Private MiB after'],
      rows: [figures.map(rounded)],
    };
  });
}

/** What one wrapper pays while others, that it has nothing to do with, start in its graveyard. */
export async function crowd(rounds: number): Promise<Table> {
  const sizes = new Map([10, 100].map((size) => [size, [] as number[][]]));
  for (let round = 0; round < rounds; round++) {
    for (const [size, results] of sizes) results.push(await Stage.with((stage) => amongCrowd(stage, size)));
  }
  return {
    title: 'One wrapper in a crowd (medians)',
    headings: ['Wrappers', 'Processor ms a second while the others start', 'Private MiB', 'Exit to signal (ms)'],
    rows: [...sizes].map(([size, results]) => [
      String(size),
      ...[0, 1, 2].map((column) => rounded(median(results.map((result) => result[column] ?? NaN)))),
    ]),
  };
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
