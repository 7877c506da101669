// npm run docs writes the tables of docs/options.md. With --check it only says whether that is up to date.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { defaultOf, type Option, type OptionName, OPTIONS, optionsByGroup } from '../lib/config/options.js';
import { root } from './build/paths.js';
import { withGeneratedSection } from './generated-section.js';

const MARKS = { single: '', list: ' (list)', lines: ' (repeatable)' };

function row(name: OptionName): string {
  const option: Option = OPTIONS[name];
  const help = option.help.replace(/(?<!`[^`]*)(--[a-z-]+|NAME:\w+|k8s:\/\/)/g, '`$1`');
  const cells = [`\`--${name} ${option.placeholder}\`${MARKS[option.shape]}`, defaultOf(option) ?? '', help];
  return `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
}

const tables = optionsByGroup().map(([heading, names]) =>
  [`### ${heading}\n`, '| Option | Default | Meaning |', '| - | - | - |', ...names.map(row)].join('\n'),
);
const page = join(root, 'docs/options.md');
const text = await withGeneratedSection(page, tables.join('\n\n'));

if (!process.argv.includes('--check')) writeFileSync(page, text);
else if (text !== readFileSync(page, 'utf8')) {
  console.error('docs/options.md is out of date: run npm run docs');
  process.exitCode = 1;
}
