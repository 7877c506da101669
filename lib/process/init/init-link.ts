import { type Server, Socket, type SocketConstructorOpts } from 'node:net';
import { type Greeting, readGreeting } from './greeting.js';

const LINK_FD = 3;
export const LIFELINE_FD = 4;

// Node passes a descriptor on only to a child of its own. These are what it uses for that, in the Node that we pin.
interface Pipe {
  open(fd: number): number;
  writeUtf8String(request: object, text: string, handle: unknown): number;
}
interface Bindings {
  binding(name: 'pipe_wrap'): { Pipe: new (type: number) => Pipe; constants: { IPC: number } };
  binding(name: 'stream_wrap'): { WriteWrap: new () => object };
}
const node = process as unknown as Bindings;

/** The socket to the init. init/link.c lists the messages. */
export class InitLink {
  readonly greeting: Greeting;
  #unread: string;
  readonly #pipe: Pipe;
  readonly #socket: Socket;

  constructor() {
    [this.greeting, this.#unread] = readGreeting(LINK_FD);
    const { Pipe, constants } = node.binding('pipe_wrap');
    this.#pipe = new Pipe(constants.IPC);
    this.#pipe.open(LINK_FD);
    this.#socket = new Socket({ handle: this.#pipe, readable: true, writable: true } as SocketConstructorOpts);
  }

  /** Reports that came with the greeting are passed on during this call. Each comes with its number. */
  listen(onReport: (word: string, values: number[], report: number) => void, onClose: () => void): void {
    let count = this.greeting.seen;
    const receive = (text: string): void => {
      const lines = (this.#unread + text).split('\n');
      this.#unread = lines.pop() ?? '';
      for (const line of lines) {
        const [word = '', ...values] = line.split(' ');
        onReport(word, values.map(Number), ++count);
      }
    };
    this.#socket.on('data', (bytes) => receive(bytes.toString('latin1')));
    this.#socket.on('end', onClose).on('error', onClose);
    receive('');
  }

  /** One batch, which the init obeys whole or not at all. It keeps a copy of `listener`'s socket open. */
  send(commands: readonly string[], listener?: Server): void {
    const text = `${commands.join('\n')}\n\n`;
    if (!listener) return void this.#socket.write(text);
    const request = Object.assign(new (node.binding('stream_wrap').WriteWrap)(), { oncomplete: () => undefined });
    this.#pipe.writeUtf8String(request, text, (listener as Server & { _handle: unknown })._handle);
  }
}
