import { readSync } from 'node:fs';
import { type Server, Socket, type SocketConstructorOpts } from 'node:net';

/** How the last supervisor was lost. `status` is as waitpid gives it. */
export interface Loss {
  how: 'ended' | 'stopped' | 'silent';
  status: number;
}

/** init/launch.c gives the supervisor these descriptors. */
export const LINK_FD = 3;
const LIFELINE_FD = 4;

/** What every init tells a new supervisor, whether it is a wrapper's init or a member of `up`. */
export interface Handover {
  pid: number;
  onTerminal: boolean;
  /** The init has started the child by itself. */
  hasStartedChild: boolean;
  lifelineFd: number | undefined;
  loss: Loss | undefined;
  /** The number of the last report that the checkpoint includes. */
  seen: number;
  checkpoint: string;
}

/** What a wrapper's init also says about how it was started. init/supervisor.c writes it. */
interface Greeting extends Handover {
  path: string;
  /** The arguments, starting with argv[0]. */
  args: string[];
  environment: string[];
  ignoredSignals: number[];
  startedAt: number;
}

export function parseCheckpoint(line: string): Pick<Handover, 'seen' | 'checkpoint'> {
  const [prefix = '', seen] = /^checkpoint (\d+) /.exec(line) ?? [];
  return { seen: Number(seen), checkpoint: line.slice(prefix.length) };
}

/**
 * Blocks, but only briefly, since the init wrote the greeting while Node was starting. It also returns the text that it
 * read beyond the greeting.
 */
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
  const [, ignored, terminal, started, lifeline, loss, status, count, size, startedAt] = head.split(' ');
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
    hasStartedChild: started === '1',
    pid: process.ppid,
    lifelineFd: lifeline === '1' ? LIFELINE_FD : undefined,
    loss: how && { how, status: Number(status) },
    ...parseCheckpoint(saved),
  };
  return [greeting, received.toString('latin1', end)];
}

/** The byte that comes with each descriptor. */
const DESCRIPTOR = '\x01';
/** Stands for a descriptor that the kernel has dropped, as it does when the supervisor has too many open. */
export const DROPPED = -1;
const readBuffer = Buffer.allocUnsafe(16_384);

// Node's public API passes descriptors only to and from its own children. These are the internals that it uses, as the
// pinned Node has them.
interface Pipe {
  pendingHandle?: { fd: number } | undefined;
  open(fd: number): number;
  writeUtf8String(request: object, text: string, handle: unknown): number;
}
interface Bindings {
  binding(name: 'pipe_wrap'): { Pipe: new (type: number) => Pipe; constants: { IPC: number } };
  binding(name: 'stream_wrap'): { WriteWrap: new () => object };
}
const node = process as unknown as Bindings;

/** The socket to an init. init/link.c lists the messages. */
export class InitLink {
  /** The descriptors that have arrived and are not yet taken, oldest first. */
  readonly descriptors: number[] = [];
  /** Resolves when the init has gone. */
  readonly closed: Promise<void>;
  readonly #pipe: Pipe;
  readonly #socket: Socket;
  #isClosed = false;
  #unread: string;
  #onLine: ((line: string) => void) | undefined;
  #wake = (): void => undefined;

  /** `unread`: what has already been taken from the socket. */
  constructor(fd: number, unread = '') {
    const { Pipe, constants } = node.binding('pipe_wrap');
    this.#unread = unread;
    this.#pipe = new Pipe(constants.IPC);
    this.#pipe.open(fd);
    const onread = { buffer: readBuffer, callback: (size: number): void => this.#receive(size) };
    this.#socket = new Socket({ handle: this.#pipe, readable: true, writable: true, onread } as SocketConstructorOpts);
    this.closed = new Promise<void>((resolve) => this.#socket.on('end', resolve).on('error', resolve)).then(() => {
      this.#isClosed = true;
      this.#wake();
    });
  }

  /** Reads a line of a greeting, so do not call it after `listen`. Resolves with undefined if the init has gone. */
  async nextLine(): Promise<string | undefined> {
    if (!(await this.#until(() => this.#unread.includes('\n')))) return undefined;
    const end = this.#unread.indexOf('\n');
    const line = Buffer.from(this.#unread.slice(0, end), 'latin1').toString();
    this.#unread = this.#unread.slice(end + 1);
    return line;
  }

  /** Only one call may be waiting at a time. */
  async nextDescriptor(): Promise<number | undefined> {
    await this.#until(() => this.descriptors.length > 0);
    return this.descriptors.shift();
  }

  /** Numbers the reports from `seen` + 1 on. Those that came with the greeting are delivered during this call. */
  listen(seen: number, onReport: (word: string, values: number[], report: number) => void): void {
    this.#onLine = (line): void => {
      const [word = '', ...values] = line.split(' ');
      onReport(word, values.map(Number), ++seen);
    };
    this.#passLinesOn();
  }

  /** Sends one batch, which the init obeys whole or not at all. The init keeps a copy of `lifeline`'s socket open. */
  send(commands: readonly string[], lifeline?: Server): void {
    const text = `${commands.join('\n')}\n\n`;
    if (!this.#socket.writable) return;
    if (!lifeline) return void this.#socket.write(text);
    const request = Object.assign(new (node.binding('stream_wrap').WriteWrap)(), { oncomplete: () => undefined });
    this.#pipe.writeUtf8String(request, text, (lifeline as Server & { _handle: unknown })._handle);
  }

  #receive(size: number): void {
    // Node wraps a received descriptor in a handle. The handle is never used or closed, and whoever takes the number
    // owns it.
    const text = readBuffer.toString('latin1', 0, size);
    if (text.includes(DESCRIPTOR)) this.descriptors.push(this.#pipe.pendingHandle?.fd ?? DROPPED);
    this.#pipe.pendingHandle = undefined;
    this.#unread += text.replace(DESCRIPTOR, '');
    this.#passLinesOn();
    this.#wake();
  }

  #passLinesOn(): void {
    if (!this.#onLine) return;
    const lines = this.#unread.split('\n');
    this.#unread = lines.pop() ?? '';
    for (const line of lines) this.#onLine(line);
  }

  async #until(holds: () => boolean): Promise<boolean> {
    while (!holds() && !this.#isClosed) await new Promise<void>((resolve) => (this.#wake = resolve));
    return holds();
  }
}

/** Encodes text for a command, in which a space or a newline would end it. */
export function hex(text: string): string {
  return Buffer.from(text).toString('hex');
}
