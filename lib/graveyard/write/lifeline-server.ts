import { createServer, type Server, type Socket } from 'node:net';
import { hasSpareDescriptors } from '../../io/descriptors.js';
import { isName } from '../../values/basic.js';
import { listenOn, receiveMessages, sendMessage } from '../format/liveness.js';

const MAX_CONNECTIONS = 512;
/** This many connections are accepted however few descriptors are left. */
const ASSURED_CONNECTIONS = 2;
/** Any further connection must leave this many free for the tombstone and the hooks. A refused peer tries again. */
const KEPT_DESCRIPTORS = 8;
const MAX_REQUEST_LENGTH = 1024;

export const NOTIFY_ERRORS = ['HandlerTimeout', 'HandlerFailed', 'NotRunning', 'NotDeclared', 'Busy'] as const;
export type NotifyError = (typeof NOTIFY_ERRORS)[number];

export interface NotifyResult {
  /** Absent if the action never began. */
  startedAt?: string;
  endedAt?: string;
  error?: NotifyError;
  message?: string;
}

export interface RequestHandlers {
  /** Called when a caller says that it has created a stop or restart request file. */
  checkRequests(): void;
  /** `abandoned` fires when the caller hangs up. */
  notify(notifier: string, abandoned: AbortSignal): Promise<NotifyResult>;
}

/**
 * The listening end of a lifeline. It sends each connection the tombstone, and again on every change.
 * A connection may make one request.
 */
export class LifelineServer {
  private readonly connections = new Set<Socket>();
  private readonly behind = new WeakSet<Socket>();
  private server: Server | undefined;
  private onListening: ((server: Server) => void) | undefined;
  private tombstone: string | undefined;

  constructor(private readonly handlers: RequestHandlers) {}

  /**
   * Listens on a path, or on a descriptor that is already bound. An earlier listener is left open, because closing it
   * would unlink a path that the new listener or another wrapper may own by now.
   */
  async listen(where: string | number): Promise<void> {
    const server = createServer((socket) => this.accept(socket));
    await listenOn(server, where);
    // An error, such as running out of descriptors, costs one caller its connection and must not end the supervisor.
    this.server = server.on('error', () => undefined);
    this.onListening?.(server);
  }

  /** Calls `onListening` with the current listener, and again with each new one. */
  share(onListening: (server: Server | undefined) => void): void {
    this.onListening = onListening;
    onListening(this.server);
  }

  get isListening(): boolean {
    return this.server !== undefined;
  }

  get hasReaders(): boolean {
    return this.connections.size > 0;
  }

  close(): void {
    this.server?.close();
    for (const socket of this.connections) socket.destroy();
  }

  /** Sets the tombstone that new connections get. If `isNews`, the open connections get it too. */
  announce(tombstone: string, isNews: boolean): void {
    this.tombstone = tombstone;
    if (isNews) for (const socket of this.connections) this.update(socket);
  }

  /** A reader that has fallen behind gets only the latest tombstone once it catches up, so no queue grows for it. */
  private update(socket: Socket): void {
    if (this.tombstone === undefined) return;
    if (!socket.writableNeedDrain) return sendMessage(socket, { tombstone: this.tombstone });
    this.behind.add(socket);
  }

  private accept(socket: Socket): void {
    socket.on('error', () => undefined);
    const { size } = this.connections;
    if (size >= MAX_CONNECTIONS || (size >= ASSURED_CONNECTIONS && !hasSpareDescriptors(KEPT_DESCRIPTORS)))
      return void socket.destroy();
    this.connections.add(socket);
    socket.on('close', () => this.connections.delete(socket));
    socket.on('drain', () => this.behind.delete(socket) && this.update(socket));
    let hasAsked = false;
    receiveMessages(socket, MAX_REQUEST_LENGTH, (message) => {
      if (hasAsked || !this.serve(socket, message)) socket.destroy();
      hasAsked = true;
    });
    this.update(socket);
  }

  private serve(socket: Socket, { request, notifier }: Record<string, unknown>): boolean {
    if (request === 'stop' || request === 'restart') {
      this.handlers.checkRequests();
      return true;
    }
    if (request !== 'notify' || typeof notifier !== 'string' || !isName(notifier)) return false;
    const caller = new AbortController();
    socket.on('close', () => caller.abort());
    void this.handlers.notify(notifier, caller.signal).then((result) => sendMessage(socket, { result }));
    return true;
  }
}
