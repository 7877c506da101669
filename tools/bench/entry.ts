import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { type Contender, type Figure, interleave, medianOf } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { Stage } from './stage.js';
import { epitaph, WORKER } from './subjects.js';
import { childrenOf, privateMiBOf, readProc, SETTLE_MS, threadsOf } from './usage.js';

const [OURS, THEIRS] = ['epitaph', 'tini, wait-for-it and gosu'];
const PEERS = { tini: '/usr/bin/tini', wait: '/usr/bin/wait-for-it', gosu: '/usr/sbin/gosu' };

export function whyNoEntry(): string | undefined {
  if (process.getuid?.() !== 0) return 'it changes user, which takes root';
  const missing = Object.values(PEERS).find((path) => !existsSync(path));
  return missing && `there is no ${missing}`;
}

export async function entry({ scaled }: Settings): Promise<Results> {
  const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const commands = {
    [OURS]: [epitaph, '--birth-deps', address, '--user', 'nobody', '--map-signal', 'TERM=QUIT', '--', ...WORKER],
    [THEIRS]: [PEERS.tini, '-s', '--', PEERS.wait, '--strict', address, '--', PEERS.gosu, 'nobody', ...WORKER],
  };
  const figure = async (title: string, unit: Figure['unit'], count: number, measure: Measure): Promise<Figure> => {
    const contenders = Object.entries(commands).map(([subject, command]): Contender => ({
      subject,
      measure: () => Stage.with((stage) => measure(stage, command)),
    }));
    return { title, unit, baseline: THEIRS, rows: await interleave(scaled(count), contenders) };
  };
  try {
    const start = await figure('Until the command has started', 'ms', 50, timeStart);
    const memory = await figure(
      'Private memory beside the command',
      'MiB',
      3,
      settled((pids) => privateMiBOf(pids.filter(isWrapper))),
    );
    const pids = await figure(
      'Pids, with the command',
      'pids',
      3,
      settled((all) => threadsOf(all).length),
    );
    return {
      tables: [start, memory, pids],
      targets: [
        atMost('Private memory after a wait, with a user and a mapped signal', medianOf(memory, OURS), 0.3, 'MiB'),
        atMost('Pids after that wait', medianOf(pids, OURS), 2, 'pids'),
      ],
    };
  } finally {
    server.close();
  }
}

type Measure = (stage: Stage, command: string[]) => Promise<number>;

const timeStart: Measure = async (stage, command) => {
  const began = performance.now();
  return (await stage.spawn(command).nextLine()).time - began;
};

function settled(count: (pids: number[]) => number): Measure {
  return async (stage, command) => {
    const { pid = 0 } = (await stage.start(command)).process;
    await pause(SETTLE_MS);
    return count([pid, ...childrenOf(pid)]);
  };
}

function isWrapper(pid: number): boolean {
  return readProc(`${pid}/comm`) !== 'cat\n';
}
