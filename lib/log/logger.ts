// The log, and the writes to stderr under it, which never block.
import { constants, fstatSync, openSync, writeSync } from 'node:fs';
import { attempt } from './errors.js';
import { writeAll } from './output.js';
import { printable } from './text.js';

const MAX_QUEUED_BYTES = 256 * 1024;
/**
 * How long an exit waits for the last lines. Even with a quick reader, the thread that writes them may be slow to run.
 */
export const FLUSH_TIMEOUT_MS = 2000;

interface StderrTarget {
  fd: number;
  neverBlocks: boolean;
}

let target: StderrTarget | undefined;
let forCommands: number | typeof copyToStderr | undefined;
let queue: Uint8Array[] = [];
let queuedBytes = 0;
let draining: Promise<void> | undefined;

/** Never blocks and never throws. Text is dropped while a stuck reader has let the queue fill up. */
export function writeStderr(text: string | Uint8Array): void {
  const { fd, neverBlocks } = (target ??= openTarget());
  let bytes = typeof text === 'string' ? Buffer.from(text) : text;
  if (neverBlocks && !draining) bytes = bytes.subarray(attempt(() => writeSync(fd, bytes)) ?? 0);
  if (bytes.length === 0 || queuedBytes > MAX_QUEUED_BYTES) return;
  queue.push(bytes);
  queuedBytes += bytes.length;
  draining ??= drain(fd);
}

/** Resolves when the queue has been written, or after a time limit. */
export async function flushStderr(): Promise<void> {
  if (!draining) return;
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([draining, new Promise((resolve) => (timer = setTimeout(resolve, FLUSH_TIMEOUT_MS)))]);
  clearTimeout(timer);
}

/**
 * Where hooks print. libuv makes a command's stderr blocking, which must not affect the child, so a pipe is opened
 * afresh for them. If stderr cannot be reopened, as a socket cannot, the supervisor copies the hooks' output to it.
 */
export function stderrForCommands(): number | typeof copyToStderr {
  if (forCommands !== undefined) return forCommands;
  const { fd, neverBlocks } = openTarget();
  return (forCommands = neverBlocks ? fd : copyToStderr);
}

/** Waits for the reader, and so drops nothing. */
export async function copyToStderr(bytes: Uint8Array): Promise<void> {
  await drained();
  writeStderr(bytes);
  await drained();
}

async function drained(): Promise<void> {
  while (draining) await draining;
}

async function drain(fd: number): Promise<void> {
  while (queue.length > 0) {
    const bytes = Buffer.concat(queue);
    queue = [];
    await writeAll(fd, bytes).catch(() => undefined);
    queuedBytes -= bytes.length;
  }
  draining = undefined;
}

function openTarget(): StderrTarget {
  try {
    const stats = fstatSync(2);
    if (stats.isFile()) return { fd: 2, neverBlocks: true };
    // A pipe opened afresh has flags of its own, so it can be non-blocking without the child noticing.
    if (stats.isFIFO()) {
      return { fd: openSync('/proc/self/fd/2', constants.O_WRONLY | constants.O_NONBLOCK), neverBlocks: true };
    }
  } catch {
    // There is no /proc, or the pipe belongs to another user.
  }
  return { fd: 2, neverBlocks: false };
}

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export const LOG_FORMATS = ['text', 'json'] as const;

export type LogLevel = Exclude<(typeof LOG_LEVELS)[number], 'silent'>;
export type Log = (level: LogLevel, message: string) => void;

interface LogOptions {
  name?: string | undefined;
  level?: (typeof LOG_LEVELS)[number];
  format?: (typeof LOG_FORMATS)[number];
  /** Takes each line, and must not block. */
  write?: (line: string) => void;
}

const LABELS: Record<LogLevel, string> = { debug: 'debug: ', info: '', warn: 'warning: ', error: 'error: ' };

export function createLog({
  name,
  level: lowest = 'info',
  format = 'text',
  write = writeStderr,
}: LogOptions = {}): Log {
  const prefix = name === undefined ? 'epitaph' : `epitaph[${name}]`;
  return (level, message) => {
    if (LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(lowest)) return;
    const line =
      format === 'json'
        ? JSON.stringify({ time: new Date().toISOString(), level, source: 'epitaph', name, message })
        : `${prefix}: ${LABELS[level]}${message}`;
    write(`${printable(line)}\n`);
  };
}
