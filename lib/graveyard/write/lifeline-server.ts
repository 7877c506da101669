import { createServer, type Server, type Socket } from 'node:net';
import { hasSpareDescriptors } from '../../io/descriptors.js';
import { listenOn, receiveMessages, sendMessage } from '../format/liveness.js';
import { type NotifyRequest, type NotifyResult, readNotifyRequest, type UndoNews } from '../format/notification.js';

const MAX_CONNECTIONS = 512;
/** This many connections are accepted however few descriptors are left. */
const ASSURED_CONNECTIONS = 2;
/** Any further connection must leave this many free for the tombstone and the hooks. A refused peer tries again. */
const KEPT_DESCRIPTORS = 8;
const MAX_REQUEST_LENGTH = 1024;

/** The other end of a request for a notifier. */
export interface Caller {
  hangUp: AbortSignal;
  /** Fires when the caller asks for the undo. */
  undoRequest: AbortSignal;
  /** Whether the caller has shown that it may write to the graveyard. */
  maySeeOutput: boolean;
  tell(news: UndoNews): void;
}

export interface RequestHandlers {
  /** Called when a caller says that it has created a stop or restart request file. */
  checkRequests(): void;
  /** Removes the proof file for this token, and says whether there was one. */
  takeProof(token: string): boolean;
  notify(request: NotifyRequest, caller: Caller): Promise<NotifyResult>;
}

type Receiver = (message: Record<string, unknown>) => Receiver | undefined;
const REFUSE: Receiver = () => undefined;

/**
 * The listening end of a lifeline. It sends each connection the tombstone, and again on every change.
 * A connection may make one request, and then ask for its undo.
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
    let receive: Receiver | undefined = (message) => this.serve(socket, message);
    receiveMessages(socket, MAX_REQUEST_LENGTH, (message) => {
      receive = receive?.(message);
      if (!receive) socket.destroy();
    });
    this.update(socket);
  }

  /** Returns what takes the next message, or undefined if this one is not understood. */
  private serve(socket: Socket, message: Record<string, unknown>): Receiver | undefined {
    if (message.request === 'stop' || message.request === 'restart') {
      this.handlers.checkRequests();
      return REFUSE;
    }
    const request = readNotifyRequest(message);
    if (!request) return undefined;
    const [hangUp, undoRequest] = [new AbortController(), new AbortController()];
    socket.on('close', () => hangUp.abort());
    const caller: Caller = {
      hangUp: hangUp.signal,
      undoRequest: undoRequest.signal,
      maySeeOutput: request.token !== undefined && this.handlers.takeProof(request.token),
      tell: (news) => sendMessage(socket, news),
    };
    void this.handlers.notify(request, caller).then((result) => sendMessage(socket, { result }));
    return (next) => {
      if (!request.undo || next.request !== 'undo') return undefined;
      undoRequest.abort();
      return REFUSE;
    };
  }
}
