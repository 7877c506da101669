// How a wrapper shows that it is alive: by its lifeline, a Unix socket that closes when the wrapper is killed, and by a
// heartbeat file for readers that cannot reach the socket.
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs';
import { connect, type Server, Socket } from 'node:net';
import { hostname, uptime } from 'node:os';
import { basename, dirname } from 'node:path';
import { IS_EXECUTABLE } from '../../io/form.js';
import { attempt, errorCode } from '../../log/errors.js';
import { modifiedAt, withoutUmask } from './layout.js';
import type { Tombstone } from './tombstone.js';

export const HEARTBEAT_MS = 5000;
const MISSED_BEATS = 6;

let thisBoot: string | undefined;

/**
 * Identifies the running kernel, since only the kernel that made a socket file can answer it. Off Linux, the host name
 * does.
 */
export function bootId(): string | undefined {
  return (thisBoot ??=
    process.platform === 'linux'
      ? attempt(() => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim())
      : `host:${hostname()}`);
}

/** Says what a failed connection to a peer's lifeline proves about the peer. */
export function judgeRefusal(
  error: unknown,
  { BootId }: Tombstone,
  hasAnswered: boolean,
): 'dead' | 'alive' | 'unknown' {
  const code = errorCode(error);
  // The backlog is full, so the peer still listens, but is too busy or frozen to accept.
  if (code === 'EAGAIN') return 'alive';
  // Another kernel's socket, seen through a network volume, refuses everyone. A socket that has answered before
  // belongs to this kernel, even under gVisor, which gives each container a boot id of its own.
  const isOnThisKernel = hasAnswered || (BootId !== undefined && BootId === bootId());
  return code === 'ECONNREFUSED' && isOnThisKernel ? 'dead' : 'unknown';
}

/** Judges a peer whose lifeline cannot be reached. It counts the reader's own ticks, so no clock can mislead it. */
export class HeartbeatMonitor {
  private last: number | undefined;
  private missed = 0;
  /** Whether the heartbeat has been seen to change. */
  hasBeaten = false;

  constructor(
    private readonly path: string,
    private readonly tombstone: Tombstone,
  ) {
    this.last = modifiedAt(path);
  }

  tick(): void {
    const beat = modifiedAt(this.path);
    const changed = beat !== undefined && beat !== this.last;
    this.last = beat;
    this.hasBeaten ||= changed;
    this.missed = changed ? 0 : this.missed + 1;
  }

  get hasStopped(): boolean {
    return this.missed >= MISSED_BEATS || this.predatesThisBoot();
  }

  private predatesThisBoot(): boolean {
    if (this.hasBeaten || this.tombstone.BootId === bootId()) return false;
    const age = Date.now() - (this.last ?? Date.parse(this.tombstone.Appeared ?? ''));
    return age > Math.max((attempt(uptime) ?? Infinity) * 1000, MISSED_BEATS * HEARTBEAT_MS);
  }
}

/** The shortest limit on a socket's address among the systems that we run on. */
const MAX_ADDRESS_BYTES = 103;
const PARTIAL_LINE_TIMEOUT_MS = 5000;

/** A failure comes as the socket's `error` event. */
export function connectTo(path: string): Socket {
  try {
    return withShortAddress(path, (address) => connect(address));
  } catch (error) {
    return new Socket().destroy(error as Error);
  }
}

/** Listens on a path, to which every user may connect, or on a descriptor. Fails with EADDRINUSE if the path exists. */
export function listenOn(server: Server, where: string | number): Promise<void> {
  return new Promise((resolve, reject) => {
    server.once('error', reject).once('listening', resolve);
    if (typeof where === 'number') server.listen({ fd: where, exclusive: true });
    else withoutUmask(() => withShortAddress(where, (address) => bind(server, address)));
  });
}

/**
 * `listen` loads node:cluster, which takes a twentieth of a wrapper's start, and then calls `_listen2`. That method is
 * private, so only the executable, whose Node is pinned, calls it directly.
 */
function bind(server: Server & { _listen2?: (path: string, port: -1, family: -1) => void }, path: string): void {
  if (IS_EXECUTABLE && server._listen2) server._listen2(path, -1, -1);
  else server.listen({ path, exclusive: true });
}

export function sendMessage(socket: Socket, message: object): void {
  if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
}

/**
 * Messages are JSON objects, one a line. The connection is closed on a line that is malformed, too long or left
 * unfinished.
 */
export function receiveMessages(
  socket: Socket,
  maxLength: number,
  receive: (message: Record<string, unknown>) => void,
): void {
  let partial = '';
  let timeout: NodeJS.Timeout | undefined;
  socket.setEncoding('utf8').on('close', () => clearTimeout(timeout));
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
    if (lines.length > 0) timeout = void clearTimeout(timeout);
    if (partial !== '') timeout ??= setTimeout(() => socket.destroy(), PARTIAL_LINE_TIMEOUT_MS);
  });
}

function parseObject(line: string): Record<string, unknown> | undefined {
  const value = attempt((): unknown => JSON.parse(line));
  return typeof value === 'object' && value !== null ? (value as Record<string, unknown>) : undefined;
}

/**
 * Reaches a path that is too long for a socket address through its directory. Node binds and connects synchronously,
 * so the short address need only be valid during `use`.
 */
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
