import { EXIT_TO_SIGNAL } from './handoff.js';
import { PRIVATE_MEMORY } from './memory.js';
import { readRows } from './report.js';
import { NAMED_START, PLAIN_START } from './start.js';
import { NAMED, PLAIN } from './subjects.js';

const UNITS = { [PLAIN_START]: 'ms', [NAMED_START]: 'ms', [EXIT_TO_SIGNAL]: 'ms', [PRIVATE_MEMORY]: 'MiB' };

interface Panel {
  title: string;
  unit: string;
  rows: { subject: string; median: number }[];
}

const PANEL = { width: 440, label: 116, bar: 240, row: 20, heading: 30, gap: 16 };
const COLUMNS = 2;

/** Bars of the medians in the page's tables. Each panel has a linear scale of its own that starts at zero. */
export function drawChart(page: string): string {
  const panels = Object.entries(UNITS).map(([title, unit]): Panel => {
    const rows = readRows(page.split(`### ${title}\n`)[1] ?? '')
      .map(([subject = '', median]) => ({ subject, median: Number(median) }))
      // The variants of one subject are left to the tables.
      .filter(({ subject }) => !subject.includes(','));
    return { title, unit, rows };
  });
  const parts: string[] = [];
  let top = PANEL.gap;
  for (let first = 0; first < panels.length; first += COLUMNS) {
    const line = panels.slice(first, first + COLUMNS);
    line.forEach((panel, column) => parts.push(drawPanel(panel, PANEL.gap + column * PANEL.width, top)));
    top += PANEL.heading + Math.max(...line.map(({ rows }) => rows.length)) * PANEL.row + PANEL.gap;
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${COLUMNS * PANEL.width + PANEL.gap}" height="${top}" font-family="sans-serif" font-size="12" fill="#24292f">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...parts,
    '</svg>\n',
  ].join('\n');
}

function drawPanel({ title, unit, rows }: Panel, left: number, top: number): string {
  const longest = Math.max(...rows.map(({ median }) => median));
  const bars = rows.map(({ subject, median }, index) => {
    const y = PANEL.heading + index * PANEL.row;
    const length = Math.max(Math.round((median / longest) * PANEL.bar), 1);
    return [
      `<text x="${PANEL.label - 8}" y="${y + 11}" text-anchor="end">${subject}</text>`,
      `<rect x="${PANEL.label}" y="${y}" width="${length}" height="14" fill="${[NAMED, PLAIN].includes(subject) ? '#1a7f37' : '#afb8c1'}"/>`,
      `<text x="${PANEL.label + length + 6}" y="${y + 11}">${median} ${unit}</text>`,
    ].join('');
  });
  const heading = `<text y="16" font-weight="bold">${title.replaceAll('`', '')}</text>`;
  return [`<g transform="translate(${left} ${top})">`, heading, ...bars, '</g>'].join('\n');
}
