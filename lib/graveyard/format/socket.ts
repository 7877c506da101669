import { closeSync, existsSync, openSync } from 'node:fs';
import { connect, type Server, Socket } from 'node:net';
import { basename, dirname } from 'node:path';
import { IS_EXECUTABLE } from '../../io/form.js';
import { withoutUmask } from './layout.js';

/** The shortest limit on a socket's address among the systems that we run on. */
const MAX_ADDRESS_BYTES = 103;
const LINE_PATIENCE_MS = 5000;

/** A failure comes as the socket's `error` event. */
export function connectTo(path: string): Socket {
  try {
    return withShortAddress(path, (address) => connect(address));
  } catch (error) {
    return new Socket().destroy(error as Error);
  }
}

/** Every user may connect. Fails with EADDRINUSE if the path exists. */
export function listenOn(server: Server, where: string | number): Promise<void> {
  return new Promise((resolve, reject) => {
    server.once('error', reject).once('listening', resolve);
    if (typeof where === 'number') server.listen({ fd: where, exclusive: true });
    else withoutUmask(() => withShortAddress(where, (address) => bind(server, address)));
  });
}

/**
 * `listen` loads node:cluster and all that it needs, a twentieth of a wrapper's start. `_listen2` is what it then calls,
 * and is private, so it is used only in the Node that we pin.
 */
function bind(server: Server & { _listen2?: (path: string, port: -1, family: -1) => void }, path: string): void {
  if (IS_EXECUTABLE && server._listen2) server._listen2(path, -1, -1);
  else server.listen({ path, exclusive: true });
}

export function sendMessage(socket: Socket, message: object): void {
  if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
}

/** Messages are JSON objects, one a line. A sender of anything else, of too much, or of half a line is cut off. */
export function receiveMessages(
  socket: Socket,
  maxLength: number,
  receive: (message: Record<string, unknown>) => void,
): void {
  let partial = '';
  let patience: NodeJS.Timeout | undefined;
  socket.setEncoding('utf8').on('close', () => clearTimeout(patience));
  socket.on('data', (text: string) => {
    const lines = (partial + text).split('\n');
    partial = lines.pop() ?? '';
    for (const line of lines) {
      const message = line.length <= maxLength ? parseObject(line) : undefined;
      if (!message) socket.destroy();
      if (!message || socket.destroyed) return;
      receive(message);
    }
    if (partial.length > maxLength) socket.destroy();
    if (lines.length > 0) patience = void clearTimeout(patience);
    if (partial !== '') patience ??= setTimeout(() => socket.destroy(), LINE_PATIENCE_MS);
  });
}

function parseObject(line: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(line);
    return typeof value === 'object' && value !== null ? (value as Record<string, unknown>) : undefined;
  } catch {
    return undefined;
  }
}

/** Node binds and connects before it returns, so the short address need not outlive `use`. */
function withShortAddress<Result>(path: string, use: (address: string) => Result): Result {
  if (Buffer.byteLength(path) <= MAX_ADDRESS_BYTES) return use(path);
  if (existsSync('/proc/self/fd')) {
    const directory = openSync(dirname(path), 'r');
    try {
      return use(`/proc/self/fd/${directory}/${basename(path)}`);
    } finally {
      closeSync(directory);
    }
  }
  const workingDirectory = process.cwd();
  process.chdir(dirname(path));
  try {
    return use(`./${basename(path)}`);
  } finally {
    process.chdir(workingDirectory);
  }
}
