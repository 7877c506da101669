import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { type Contender, type Figure, interleave, medianOf } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { Stage, type Subject } from './stage.js';
import { epitaph, helper, inits, NAMED, NODE, pinnedNode, PLAIN } from './subjects.js';
import { SETTLE_MS, usageOf } from './usage.js';

export const PRIVATE_MEMORY = 'Private memory while the child runs';

export async function memory({ scaled, wrappers }: Settings): Promise<Results> {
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
  const probing = (probe: string) => (stage: Stage) =>
    stage.start([epitaph, '--ready', probe, ...helper()], stage.named('side', 'main'));
  const rows = await interleave(scaled(3), [
    ...wrappers.map(([subject, file]) => waiting(subject, async (stage) => (await stage.startPair(file))[1])),
    waiting(`${NAMED}, after an http probe`, probing(url)),
    waiting(`${NAMED}, after an exec probe`, probing('exec:true')),
    waiting(NODE, (stage) => stage.start([pinnedNode(), '-e', 'console.log("up"); process.stdin.resume()'])),
    ...inits.map(([subject, command]) => waiting(subject, (stage) => stage.start([...command, ...helper()]))),
  ]).finally(() => server.close());

  const own: Figure = { title: PRIVATE_MEMORY, unit: 'MiB', rows, baseline: NAMED };
  const totals = rows.map(({ subject }) => ({ subject, samples: resident.get(subject) ?? [] }));
  return {
    tables: [own, { ...own, title: 'Total RSS, with the pages of the file', rows: totals }],
    targets: [
      atMost('Private memory of a plain init', medianOf(own, PLAIN), 0.3, 'MiB'),
      atMost('Private memory of a named wrapper', medianOf(own, NAMED), 11.5, 'MiB'),
    ],
  };
}
