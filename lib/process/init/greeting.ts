import { readSync } from 'node:fs';

/** How the last supervisor was lost. `status` is as waitpid gives it. */
export interface Loss {
  how: 'ended' | 'stopped' | 'silent';
  status: number;
}

/** What the init knows of how it was started, and of the supervisors before this one. init/supervisor.c writes it. */
export interface Greeting {
  path: string;
  /** From the 0th on. */
  args: string[];
  environment: string[];
  ignoredSignals: number[];
  onTerminal: boolean;
  /** The init has started the child by itself. */
  isLate: boolean;
  hasLifeline: boolean;
  loss: Loss | undefined;
  /** How many reports the checkpoint takes in. */
  seen: number;
  checkpoint: string;
}

/** Blocks, but not for long: the init wrote it while Node was starting. Also returns what was read beyond it. */
export function readGreeting(fd: number): [Greeting, string] {
  let received = Buffer.alloc(0);
  const readLine = (from: number): [line: string, next: number] => {
    while (!received.includes('\n', from)) {
      const chunk = Buffer.allocUnsafe(Math.max(16_384, received.length));
      const size = readSync(fd, chunk);
      if (size === 0) process.kill(process.pid, 'SIGKILL');
      received = Buffer.concat([received, chunk.subarray(0, size)]);
    }
    const end = received.indexOf('\n', from);
    return [received.toString('utf8', from, end), end + 1];
  };

  const [head, start] = readLine(0);
  const [, ignored, terminal, late, lifeline, loss, status, count, size] = head.split(' ');
  const [saved, end] = readLine(start + Number(size));
  const [path = '', ...strings] = received.toString('utf8', start, start + Number(size) - 1).split('\0');
  const [prefix = '', seen] = /^checkpoint (\d+) /.exec(saved) ?? [];
  const bits = [...BigInt(`0x${ignored}`).toString(2)].reverse();
  const how = ([undefined, 'ended', 'stopped', 'silent'] as const)[Number(loss)];
  const greeting = {
    path,
    args: strings.slice(0, Number(count)),
    environment: strings.slice(Number(count)),
    ignoredSignals: bits.flatMap((bit, index) => (bit === '1' ? [index + 1] : [])),
    onTerminal: terminal === '1',
    isLate: late === '1',
    hasLifeline: lifeline === '1',
    loss: how && { how, status: Number(status) },
    seen: Number(seen),
    checkpoint: saved.slice(prefix.length),
  };
  return [greeting, received.toString('latin1', end)];
}
