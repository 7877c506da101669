// docs/performance.md has a generated block for each section, so that a run of some sections keeps the others' results.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { root } from '../build/paths.js';
import { drawChart } from './chart.js';
import { formatMarkdown, readRows, type Table } from './report.js';
import { describeTarget, type Target } from './section.js';

const PAGE = join(root, 'docs/performance.md');
const CHART = join(root, 'docs/performance.svg');

const blockOf = (name: string): RegExp => new RegExp(`(?<=<!-- generated: ${name} -->\\n)[^]*?(?=<!-- end -->)`);

export const targetTable = (rows: string[][]): Table => ({
  headings: ['Section', 'Target', 'At most', 'Measured', 'Result'],
  rows,
});
export const targetRows = (section: string, targets: readonly Target[]): string[][] =>
  targets.map((target) => [section, ...describeTarget(target)]);

/** Replaces one section's tables and its rows among the targets, then draws the chart from the page. */
export async function writeSection(name: string, text: string, targets: Target[], order: string[]): Promise<void> {
  let page = readFileSync(PAGE, 'utf8');
  if (!blockOf(name).test(page)) throw new Error(`${PAGE} has no block that begins with <!-- generated: ${name} -->`);
  const others = readRows(blockOf('targets').exec(page)?.[0] ?? '').filter(([section]) => section !== name);
  const place = ([section = '']: string[]): number => order.indexOf(section);
  const rows = [...others, ...targetRows(name, targets)].sort((a, b) => place(a) - place(b));
  const blocks = { [name]: text, targets: await formatMarkdown(targetTable(rows)) };
  for (const [block, content] of Object.entries(blocks)) page = page.replace(blockOf(block), () => `\n${content}\n\n`);
  writeFileSync(PAGE, await format(page, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
  writeFileSync(CHART, drawChart(page));
}
