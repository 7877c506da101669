import { readSync } from 'node:fs';
import { Socket } from 'node:net';

const LINK_FD = 3;

/** What the init knows of how it was started. */
export interface Greeting {
  programName: string;
  path: string;
  environment: string[];
  ignoredSignals: number[];
  onTerminal: boolean;
  leadsSession: boolean;
}

/** The socket to the init. init/link.c lists the messages. */
export class InitLink {
  readonly greeting: Greeting;
  #unread: string;
  readonly #socket: Socket;

  constructor() {
    [this.greeting, this.#unread] = readGreeting();
    this.#socket = new Socket({ fd: LINK_FD, readable: true, writable: true });
  }

  /** Reports that came with the greeting are passed on during this call. */
  listen(onReport: (word: string, values: number[]) => void, onClose: () => void): void {
    const receive = (text: string): void => {
      const lines = (this.#unread + text).split('\n');
      this.#unread = lines.pop() ?? '';
      for (const line of lines) {
        const [word = '', ...values] = line.split(' ');
        onReport(word, values.map(Number));
      }
    };
    this.#socket.on('data', (bytes) => receive(bytes.toString('latin1')));
    this.#socket.on('end', onClose).on('error', onClose);
    receive('');
  }

  send(...commands: string[]): void {
    this.#socket.write(`${commands.join('\n')}\n`);
  }
}

/** Blocks, but not for long: the init wrote it while Node was starting. Also returns what was read beyond it. */
function readGreeting(): [Greeting, string] {
  let received = Buffer.alloc(0);
  const readMore = (): void => {
    const chunk = Buffer.allocUnsafe(Math.max(16_384, received.length));
    const size = readSync(LINK_FD, chunk);
    if (size === 0) process.kill(process.pid, 'SIGKILL');
    received = Buffer.concat([received, chunk.subarray(0, size)]);
  };

  while (!received.includes('\n')) readMore();
  const start = received.indexOf('\n') + 1;
  const [, ignored, terminal, leader, size] = received.toString('latin1', 0, start - 1).split(' ');
  const end = start + Number(size);
  while (received.length < end) readMore();

  const [programName = '', path = '', ...environment] = received.toString('utf8', start, end - 1).split('\0');
  const bits = [...BigInt(`0x${ignored}`).toString(2)].reverse();
  const ignoredSignals = bits.flatMap((bit, index) => (bit === '1' ? [index + 1] : []));
  return [
    { programName, path, environment, ignoredSignals, onTerminal: terminal === '1', leadsSession: leader === '1' },
    received.toString('latin1', end),
  ];
}
