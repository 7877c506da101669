import { type Server, Socket, type SocketConstructorOpts } from 'node:net';

/** The byte that comes with each descriptor. */
const DESCRIPTOR = '\x01';
/** In place of one that the kernel has dropped, as it does when we have too many open. */
export const DROPPED = -1;
const readBuffer = Buffer.allocUnsafe(16_384);

// Node passes descriptors only to and from a child of its own. These are what it uses for that, in the Node that we pin.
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
  /** Those that have come and are not yet taken, oldest first. */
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

  /** For a greeting, and so not after `listen`. Undefined if the init has gone. */
  async nextLine(): Promise<string | undefined> {
    if (!(await this.#until(() => this.#unread.includes('\n')))) return undefined;
    const end = this.#unread.indexOf('\n');
    const line = Buffer.from(this.#unread.slice(0, end), 'latin1').toString();
    this.#unread = this.#unread.slice(end + 1);
    return line;
  }

  /** One caller at a time. */
  async nextDescriptor(): Promise<number | undefined> {
    await this.#until(() => this.descriptors.length > 0);
    return this.descriptors.shift();
  }

  /** Reports that came with the greeting are passed on during this call. Each comes with its number, from after `seen`. */
  listen(seen: number, onReport: (word: string, values: number[], report: number) => void): void {
    this.#onLine = (line): void => {
      const [word = '', ...values] = line.split(' ');
      onReport(word, values.map(Number), ++seen);
    };
    this.#passLinesOn();
  }

  /** One batch, which the init obeys whole or not at all. It keeps a copy of `listener`'s socket open. */
  send(commands: readonly string[], listener?: Server): void {
    const text = `${commands.join('\n')}\n\n`;
    if (!this.#socket.writable) return;
    if (!listener) return void this.#socket.write(text);
    const request = Object.assign(new (node.binding('stream_wrap').WriteWrap)(), { oncomplete: () => undefined });
    this.#pipe.writeUtf8String(request, text, (listener as Server & { _handle: unknown })._handle);
  }

  #receive(size: number): void {
    // Node has wrapped a descriptor in a handle, which is never used or closed: whoever takes the number owns it.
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

/** Text as a command carries it. */
export function hex(text: string): string {
  return Buffer.from(text).toString('hex');
}
