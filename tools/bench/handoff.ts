// How soon one wrapper acts on what befell another.
import { createServer } from 'node:net';
import { join } from 'node:path';
import { freePort } from '../free-port.js';
import { type Figure, interleave, medianOf, percentile, ratio, samplesOf } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { settle, Stage, type Subject, timeReaction } from './stage.js';
import { epitaph, helper, NAMED, WORKER } from './subjects.js';

export const EXIT_TO_SIGNAL = "A child exits, until its dependent's child has the signal";

export async function handoff(settings: Settings): Promise<Results> {
  const exit = await exitToSignal(settings);
  const kill = await killToSignal(settings);
  const port = await portToStart(settings);
  const exitReaches = "An exit reaches the dependent's child";
  return {
    tables: [exit, kill, port],
    targets: [
      atMost(`${exitReaches}, against kubexit`, ratio(exit, NAMED, 'kubexit'), 1),
      atMost(exitReaches, medianOf(exit, NAMED), 5, 'ms'),
      atMost(`${exitReaches}, at p99`, percentile(samplesOf(exit, NAMED), 99), 20, 'ms'),
      atMost("A kill reaches the dependent's child", medianOf(kill, NAMED), 20, 'ms'),
      atMost("An open port starts the dependent's child", medianOf(port, NAMED), 25, 'ms'),
    ],
  };
}

const afterEnding = (wrapper: string, end: (main: Subject) => void) => (): Promise<number> =>
  Stage.with(async (stage) => {
    const [main, side] = await stage.startPair(wrapper);
    await settle(50);
    return timeReaction(side, () => end(main));
  });

async function exitToSignal({ scaled, wrappers }: Settings): Promise<Figure> {
  const polled = (): Promise<number> =>
    Stage.with(async (stage) => {
      const done = join(stage.directory, 'done');
      const main = await stage.start(['sh', '-c', '"$@"; : > "$0"', done, ...WORKER]);
      const loop = 'exec 3<&0; "$@" <&3 & until [ -e "$0" ]; do sleep 1; done; kill $!; wait';
      const side = await stage.start(['sh', '-c', loop, done, ...helper()]);
      await settle(1000);
      return timeReaction(side, () => main.process.stdin.end());
    });
  const rows = await interleave(scaled(100), [
    ...wrappers.map(([subject, file]) => ({ subject, measure: afterEnding(file, (main) => main.process.stdin.end()) })),
    { subject: 'shell loop', measure: polled, every: 10 },
  ]);
  return { title: EXIT_TO_SIGNAL, unit: 'ms', rows, baseline: NAMED };
}

async function killToSignal({ scaled, wrappers }: Settings): Promise<Figure> {
  // kubexit never notices a kill.
  const contenders = wrappers
    .filter(([subject]) => subject !== 'kubexit')
    .map(([subject, file]) => ({ subject, measure: afterEnding(file, (main) => main.process.kill('SIGKILL')) }));
  const rows = await interleave(scaled(30), contenders);
  return {
    title: "A wrapper is killed, until its dependent's child has the signal",
    unit: 'ms',
    rows,
    baseline: NAMED,
  };
}

async function portToStart({ scaled }: Settings): Promise<Figure> {
  const opening = (waiter: (stage: Stage, port: number) => Promise<string[]> | string[]) => (): Promise<number> =>
    Stage.with(async (stage) => {
      const server = createServer((socket) => socket.destroy());
      const port = await freePort();
      const dependent = stage.spawn([...(await waiter(stage, port)), ...WORKER], stage.named('client'));
      await settle(1000);
      return timeReaction(dependent, () => server.listen(port, '127.0.0.1')).finally(() => server.close());
    });
  const throughPeer = opening(async (stage, port) => {
    await stage.start([epitaph, `--ready=tcp://127.0.0.1:${port}`, ...WORKER], stage.named('server'));
    return [epitaph, '--birth-deps=server'];
  });
  const loop = 'until (: > "/dev/tcp/127.0.0.1/$0"); do sleep 1; done; exec "$@"';
  const rows = await interleave(scaled(15), [
    { subject: NAMED, measure: throughPeer },
    {
      subject: `${NAMED}, probing for itself`,
      measure: opening((_, port) => [epitaph, `--birth-deps=tcp://127.0.0.1:${port}`]),
    },
    { subject: 'shell loop', measure: opening((_, port) => ['bash', '-c', loop, String(port)]), every: 2 },
  ]);
  return { title: "A port opens, until the dependent's child starts", unit: 'ms', rows, baseline: NAMED };
}
