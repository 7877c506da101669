import { format } from 'prettier';
import { type Figure, median, medianOf, percentile, rounded } from './samples.js';

export interface Table {
  title?: string;
  headings: string[];
  rows: string[][];
}

export function tabulate(figure: Figure): Table {
  const { title, unit, rows, baseline } = figure;
  const base = medianOf(figure, baseline);
  return {
    title,
    headings: ['', `Median (${unit})`, `p99 (${unit})`, `Ratio to ${baseline}`, 'Samples'],
    rows: rows.map(({ subject, samples }) => [
      subject,
      ...[median(samples), percentile(samples, 99), median(samples) / base].map(rounded),
      String(samples.length),
    ]),
  };
}

/** Markdown whose columns line up, so that it reads in a terminal too. */
export function formatMarkdown({ title, headings, rows }: Table): Promise<string> {
  const lines = [headings, headings.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  return format(`${title ? `### ${title}\n\n` : ''}${lines.join('\n')}\n`, { parser: 'markdown' });
}

/** The cells of the first table in a text that `formatMarkdown` wrote, less its headings. */
export function readRows(markdown: string): string[][] {
  const lines = /(^\|.*\n)+/m.exec(markdown)?.[0].trimEnd().split('\n') ?? [];
  return lines.slice(2).map((line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );
}
