import { isatty, WriteStream } from 'node:tty';
import type { Environment } from '../config/environment.js';
import { type Paint, painterFor } from '../log/colour.js';

const DEFAULT_WIDTH = 80;

export interface Terminal {
  isTerminal: boolean;
  width: number;
  /** Infinity if the height is not known. */
  height: number;
  paint: Paint;
}

/** The current size and colours of stdout. */
export function describeTerminal(env: Environment): Terminal {
  const isTerminal = isatty(1);
  const [columns, rows] = isTerminal ? measure() : [];
  const width = columns || Number(env.COLUMNS) || DEFAULT_WIDTH;
  return {
    isTerminal,
    width: Math.min(Math.max(Math.trunc(width), 20), 500),
    height: rows || Infinity,
    paint: painterFor(isTerminal, env),
  };
}

function measure(): [columns: number, rows: number] {
  const stream = new WriteStream(1);
  const { columns, rows } = stream;
  stream.destroy();
  return [columns, rows];
}
