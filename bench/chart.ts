import { type Figure, median, rounded } from './samples.js';

const PANEL = { width: 440, label: 96, bar: 260, row: 20, heading: 30, gap: 16 };
const COLUMNS = 2;

/** Bars of the medians. Each panel has a linear scale of its own that starts at zero. */
export function drawChart(figures: readonly Figure[]): string {
  // The variants of one subject are left to the tables.
  const panels = figures.map((figure) => ({
    ...figure,
    rows: figure.rows.filter(({ subject }) => !subject.includes(',')),
  }));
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

function drawPanel({ title, unit, rows }: Figure, left: number, top: number): string {
  const longest = Math.max(...rows.map(({ samples }) => median(samples)));
  const bars = rows.map(({ subject, samples }, index) => {
    const y = PANEL.heading + index * PANEL.row;
    const length = Math.max(Math.round((median(samples) / longest) * PANEL.bar), 1);
    return [
      `<text x="${PANEL.label - 8}" y="${y + 11}" text-anchor="end">${subject}</text>`,
      `<rect x="${PANEL.label}" y="${y}" width="${length}" height="14" fill="${subject === 'epitaph' ? '#1a7f37' : '#afb8c1'}"/>`,
      `<text x="${PANEL.label + length + 6}" y="${y + 11}">${rounded(median(samples))} ${unit}</text>`,
    ].join('');
  });
  const heading = `<text y="16" font-weight="bold">${title.replaceAll('`', '')}</text>`;
  return [`<g transform="translate(${left} ${top})">`, heading, ...bars, '</g>'].join('\n');
}
