import { isatty, WriteStream } from 'node:tty';
import type { Environment } from '../config/environment.js';

const COLOURS = { red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, dim: 2 };
const DEFAULT_WIDTH = 80;

export type Colour = keyof typeof COLOURS;

export interface Terminal {
  isTerminal: boolean;
  width: number;
  /** Infinite where it is not known. */
  height: number;
  paint: (colour: Colour, text: string) => string;
}

/** What stdout can show just now. */
export function describeTerminal(env: Environment): Terminal {
  const isTerminal = isatty(1);
  const hasColour = isTerminal && !env.NO_COLOR && env.TERM !== 'dumb';
  const [columns, rows] = isTerminal ? measure() : [];
  const width = columns || Number(env.COLUMNS) || DEFAULT_WIDTH;
  return {
    isTerminal,
    width: Math.min(Math.max(Math.trunc(width), 20), 500),
    height: rows || Infinity,
    paint: (colour, text) => (hasColour && text !== '' ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text),
  };
}

function measure(): [columns: number, rows: number] {
  const stream = new WriteStream(1);
  const { columns, rows } = stream;
  stream.destroy();
  return [columns, rows];
}
