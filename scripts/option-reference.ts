// npm run docs writes the table of docs/options.md. With --check it only says whether that is up to date.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { defaultOf, type Option, OPTION_NAMES, OPTIONS } from '../lib/config/options.js';
import { root } from './build/paths.js';
import { withGeneratedSection } from './generated-section.js';

const MARKS = { single: '', list: ' (list)', lines: ' (repeatable)' };

const rows = OPTION_NAMES.map((name) => {
  const option: Option = OPTIONS[name];
  const help = option.help.replace(/(?<!`[^`]*)(--[a-z-]+|NAME:\w+|k8s:\/\/)/g, '`$1`');
  const cells = [`\`--${name} ${option.placeholder}\`${MARKS[option.shape]}`, defaultOf(option) ?? '', help];
  return `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
});
const page = join(root, 'docs/options.md');
const text = await withGeneratedSection(page, ['| Option | Default | Meaning |', '| - | - | - |', ...rows].join('\n'));

if (!process.argv.includes('--check')) writeFileSync(page, text);
else if (text !== readFileSync(page, 'utf8')) {
  console.error('docs/options.md is out of date: run npm run docs');
  process.exitCode = 1;
}
