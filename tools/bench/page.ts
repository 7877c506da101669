// docs/performance.md has a generated block for each section that it shows, so that a run of some sections
// keeps the others' results.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { root } from '../build/paths.js';
import { drawChart } from './chart.js';

const PAGE = join(root, 'docs/performance.md');
const CHART = join(root, 'docs/performance.svg');

const blockOf = (name: string): RegExp => new RegExp(`(?<=<!-- generated: ${name} -->\\n)[^]*?(?=<!-- end -->)`);

/** Replaces a section's tables, and then draws the chart from the page. */
export async function writeSection(name: string, text: string): Promise<void> {
  const before = readFileSync(PAGE, 'utf8');
  if (!blockOf(name).test(before)) return console.log(`Did not write ${name}: the page has no block for it.\n`);
  const page = before.replace(blockOf(name), () => `\n${text}\n\n`);
  writeFileSync(PAGE, await format(page, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
  writeFileSync(CHART, drawChart(page));
}
