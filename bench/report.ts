import { format } from 'prettier';
import { type Figure, median, percentile, rounded } from './samples.js';

export interface Table {
  title: string;
  headings: string[];
  rows: string[][];
}

export function tabulate({ title, unit, rows, baseline }: Figure): Table {
  const base = median(rows.find(({ subject }) => subject === baseline)?.samples ?? []);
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
  return format(`### ${title}\n\n${lines.join('\n')}\n`, { parser: 'markdown' });
}
