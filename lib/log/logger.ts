import { writeStderr } from './stderr.js';
import { printable } from './text.js';

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export const LOG_FORMATS = ['text', 'json'] as const;

export type LogLevel = Exclude<(typeof LOG_LEVELS)[number], 'silent'>;
export type Log = (level: LogLevel, message: string) => void;

export interface LogOptions {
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
