import { printable } from '../log/text.js';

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
