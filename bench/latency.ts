import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { freePort } from '../scripts/free-port.js';
import { type Contender, type Figure, interleave } from './samples.js';
import { epitaph, HELPER, inits, pinnedNode, Stage, timeReaction, WORKER } from './subjects.js';

/** Lets start-up finish, and keeps the trigger from falling in step with anyone's polling. */
const settle = (spread: number): Promise<void> => pause(100 + Math.random() * spread);

export async function exitToSignal(rounds: number, kubexit: string | undefined): Promise<Figure> {
  const wrapped = (wrapper: string) => (): Promise<number> =>
    Stage.with(async (stage) => {
      const [main, side] = await stage.startPair(wrapper);
      await settle(50);
      return timeReaction(side, () => main.process.stdin.end());
    });
  const polled = (): Promise<number> =>
    Stage.with(async (stage) => {
      const done = join(stage.directory, 'done');
      const main = await stage.start(['sh', '-c', '"$@"; : > "$0"', done, ...WORKER]);
      const loop = 'exec 3<&0; "$@" <&3 & until [ -e "$0" ]; do sleep 1; done; kill $!; wait';
      const side = await stage.start(['sh', '-c', loop, done, ...HELPER]);
      await settle(1000);
      return timeReaction(side, () => main.process.stdin.end());
    });
  const rows = await interleave(rounds, [
    { subject: 'epitaph', measure: wrapped(epitaph) },
    kubexit !== undefined && { subject: 'kubexit', measure: wrapped(kubexit) },
    { subject: 'shell loop', measure: polled, every: 8 },
  ]);
  return { title: "A child exits, until its dependent's child has the signal", unit: 'ms', rows, baseline: 'epitaph' };
}

export async function killToSignal(rounds: number): Promise<Figure> {
  const measure = (): Promise<number> =>
    Stage.with(async (stage) => {
      const [main, side] = await stage.startPair(epitaph);
      await settle(50);
      return timeReaction(side, () => main.process.kill('SIGKILL'));
    });
  const rows = await interleave(rounds, [{ subject: 'epitaph', measure }]);
  return {
    title: "A wrapper is killed, until its dependent's child has the signal",
    unit: 'ms',
    rows,
    baseline: 'epitaph',
  };
}

export async function portToStart(rounds: number): Promise<Figure> {
  const opening = (waiter: (stage: Stage, port: number) => Promise<string[]> | string[]) => (): Promise<number> =>
    Stage.with(async (stage) => {
      const server = createServer((socket) => socket.destroy());
      const port = await freePort();
      const dependent = stage.spawn([...(await waiter(stage, port)), ...WORKER]);
      await settle(1000);
      return timeReaction(dependent, () => server.listen(port, '127.0.0.1')).finally(() => server.close());
    });
  const throughPeer = opening(async (stage, port) => {
    await stage.start([epitaph, '--name', 'server', '--ready', `tcp://127.0.0.1:${port}`, ...WORKER]);
    return [epitaph, '--name', 'client', '--birth-deps', 'server'];
  });
  const loop = 'until (: > "/dev/tcp/127.0.0.1/$0"); do sleep 1; done; exec "$@"';
  const rows = await interleave(rounds, [
    { subject: 'epitaph', measure: throughPeer },
    {
      subject: 'epitaph, probing for itself',
      measure: opening((_, port) => [epitaph, `--birth-deps=tcp://127.0.0.1:${port}`]),
    },
    { subject: 'shell loop', measure: opening((_, port) => ['bash', '-c', loop, String(port)]), every: 2 },
  ]);
  return { title: "A port opens, until the dependent's child starts", unit: 'ms', rows, baseline: 'epitaph' };
}

export function wrapTrue(rounds: number, kubexit: string | undefined): Promise<Figure> {
  return Stage.with(async (stage) => {
    const empty = join(stage.directory, '.empty.cjs');
    writeFileSync(empty, '');
    let runs = 0;
    const timed = (subject: string, [file = '', ...args]: string[], isNamed = false): Contender => ({
      subject,
      measure: () => {
        const env = { PATH: process.env.PATH, ...stage.env, ...(isNamed && { KUBEXIT_NAME: `job-${runs++}` }) };
        const start = performance.now();
        const { status } = spawnSync(file, args, { env });
        if (status !== 0) throw new Error(`${subject} exited with ${status}`);
        return performance.now() - start;
      },
    });
    const rows = await interleave(rounds, [
      timed('epitaph', [epitaph, 'true'], true),
      timed('epitaph, with no name', [epitaph, 'true']),
      kubexit !== undefined && timed('kubexit', [kubexit, 'true'], true),
      ...inits.map((init) => timed(init, [init, '--', 'true'])),
      timed('bare Node', [pinnedNode, empty]),
    ]);
    return { title: 'Wrapping `true`, from start to exit', unit: 'ms', rows, baseline: 'bare Node' };
  });
}
