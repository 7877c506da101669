import { isatty } from 'node:tty';
import { terminalSize } from '../log/output.js';
import { type Paint, painterFor, printable } from '../log/text.js';
import type { Environment } from '../values/basic.js';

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
  const [columns, rows] = isTerminal ? terminalSize() : [];
  const width = columns || Number(env.COLUMNS) || DEFAULT_WIDTH;
  return {
    isTerminal,
    width: Math.min(Math.max(Math.trunc(width), 20), 500),
    height: rows || Infinity,
    paint: painterFor(isTerminal, env),
  };
}

/** Aligns the columns. `paint` may colour a cell, after it has been escaped and padded. */
export function formatTable(
  rows: readonly (readonly string[])[],
  paint: (cell: string, row: number, column: number) => string = (cell) => cell,
): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = (cells[0] ?? []).map((_, column) => Math.max(...cells.map((row) => row[column]?.length ?? 0)));
  return cells.map((row, index) =>
    row
      .map((cell, column) => paint(column < row.length - 1 ? cell.padEnd(widths[column] ?? 0) : cell, index, column))
      .join('  '),
  );
}

/** The time of day in UTC. */
export function clockTime(time: string | null, precision: 's' | 'ms'): string {
  const date = new Date(time ?? NaN);
  return Number.isNaN(date.getTime()) ? '-' : `${date.toISOString().slice(-13, precision === 's' ? -5 : -1)}Z`;
}
