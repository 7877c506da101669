import { readSync } from 'node:fs';

/** How the last supervisor was lost. `status` is as waitpid gives it. */
export interface Loss {
  how: 'ended' | 'stopped' | 'silent';
  status: number;
}

/** init/launch.c leaves them there. */
export const LINK_FD = 3;
const LIFELINE_FD = 4;

/** What any init tells a new supervisor: a wrapper's own, or that of a process in a group. */
export interface Handover {
  pid: number;
  onTerminal: boolean;
  /** The init has started the child by itself. */
  isLate: boolean;
  lifelineFd: number | undefined;
  loss: Loss | undefined;
  /** How many reports the checkpoint takes in. */
  seen: number;
  checkpoint: string;
}

/** What the init knows of how it was started, and of the supervisors before this one. init/supervisor.c writes it. */
export interface Greeting extends Handover {
  path: string;
  /** From the 0th on. */
  args: string[];
  environment: string[];
  ignoredSignals: number[];
  startedAt: number;
}

export function parseCheckpoint(line: string): Pick<Handover, 'seen' | 'checkpoint'> {
  const [prefix = '', seen] = /^checkpoint (\d+) /.exec(line) ?? [];
  return { seen: Number(seen), checkpoint: line.slice(prefix.length) };
}

/** Blocks, but not for long: the init wrote it while Node was starting. Also returns what was read beyond it. */
export function readGreeting(): [Greeting, string] {
  let received = Buffer.alloc(0);
  const readLine = (from: number): [line: string, next: number] => {
    while (!received.includes('\n', from)) {
      const chunk = Buffer.allocUnsafe(Math.max(16_384, received.length));
      const size = readSync(LINK_FD, chunk);
      if (size === 0) process.kill(process.pid, 'SIGKILL');
      received = Buffer.concat([received, chunk.subarray(0, size)]);
    }
    const end = received.indexOf('\n', from);
    return [received.toString('utf8', from, end), end + 1];
  };

  const [head, start] = readLine(0);
  const [, ignored, terminal, late, lifeline, loss, status, count, size, startedAt] = head.split(' ');
  const [saved, end] = readLine(start + Number(size));
  const [path = '', ...strings] = received.toString('utf8', start, start + Number(size) - 1).split('\0');
  const bits = [...BigInt(`0x${ignored}`).toString(2)].reverse();
  const how = ([undefined, 'ended', 'stopped', 'silent'] as const)[Number(loss)];
  const greeting = {
    path,
    args: strings.slice(0, Number(count)),
    environment: strings.slice(Number(count)),
    ignoredSignals: bits.flatMap((bit, index) => (bit === '1' ? [index + 1] : [])),
    startedAt: Number(startedAt),
    onTerminal: terminal === '1',
    isLate: late === '1',
    pid: process.ppid,
    lifelineFd: lifeline === '1' ? LIFELINE_FD : undefined,
    loss: how && { how, status: Number(status) },
    ...parseCheckpoint(saved),
  };
  return [greeting, received.toString('latin1', end)];
}
