import { stripVTControlCharacters } from 'node:util';
import { type Colour, formatDuration } from '../log/text.js';
import type { StatusEntry } from './report.js';
import type { Terminal } from './terminal.js';

/** Each phase has its own mark, so that the timeline can be read without colour. */
export const PHASES = {
  waiting: { mark: '·', colour: 'dim' },
  started: { mark: '░', colour: 'yellow' },
  ready: { mark: '█', colour: 'green' },
  stopping: { mark: '▒', colour: 'magenta' },
  'earlier runs': { mark: '~', colour: 'blue' },
} as const satisfies Record<string, { mark: string; colour: Colour }>;

type Phase = keyof typeof PHASES;

interface Span {
  phase: Phase;
  from: number;
  to: number;
}

/** One bar for each wrapper on a common scale, then the scale and the key. */
export function drawTimeline(entries: readonly StatusEntry[], now: number, { width, paint }: Terminal): string[] {
  const lives = entries.map((entry) => ({ name: entry.name, spans: spansOf(entry, now) }));
  const all = lives.flatMap(({ spans }) => spans);
  if (all.length === 0) return [];
  const start = Math.min(...all.map(({ from }) => from));
  const length = Math.max(Math.max(...all.map(({ to }) => to)) - start, 1);
  const nameWidth = Math.min(Math.max(...entries.map(({ name }) => name.length)), Math.floor(width / 3));
  const cells = width - nameWidth - 2;
  const cellOf = (time: number): number => Math.round(((time - start) / length) * cells);

  const bars = lives.map(({ name, spans }) => {
    const label = name.length > nameWidth ? `${name.slice(0, nameWidth - 1)}…` : name.padEnd(nameWidth);
    // However short a phase was, it gets a cell.
    let position = Math.min(cellOf(spans[0]?.from ?? start), cells - spans.length);
    let bar = ' '.repeat(position);
    spans.forEach(({ phase, to }, index) => {
      const end = Math.min(Math.max(cellOf(to), position + 1), cells - (spans.length - 1 - index));
      bar += paint(PHASES[phase].colour, PHASES[phase].mark.repeat(end - position));
      position = end;
    });
    return `${label}  ${bar}`.trimEnd();
  });

  const indent = ' '.repeat(nameWidth + 2);
  const scale = `0${formatDuration(length).padStart(cells - 1)}`;
  const hasEarlierRuns = all.some(({ phase }) => phase === 'earlier runs');
  const key = Object.entries(PHASES)
    .filter(([phase]) => hasEarlierRuns || phase !== 'earlier runs')
    .map(([phase, { mark, colour }]) => `${paint(colour, mark)} ${phase}`);
  const keyWidth = stripVTControlCharacters(key.join('  ')).length;
  const inPairs = [0, 2, 4].map((first) => key.slice(first, first + 2).join(' ')).filter(Boolean);
  const keyLines = keyWidth > width ? inPairs : [indent.slice(0, width - keyWidth) + key.join('  ')];
  return [...bars, indent + paint('dim', scale), ...keyLines];
}

function spansOf({ appeared, born, ready, restarting, restarts, stopping, died }: StatusEntry, now: number): Span[] {
  // A tombstone has the times of the child's latest start only, so all before that is drawn as earlier runs.
  const starts: [Phase, string | null][] = [
    [restarts > 0 ? 'earlier runs' : 'waiting', appeared ?? (born ? null : died)],
    [restarting === null ? 'started' : 'earlier runs', born === ready ? null : born],
    ['ready', ready],
    ['waiting', restarting],
    ['stopping', stopping],
  ];
  let latest = -Infinity;
  // The wall clock may have been set back between two of these times.
  const inOrder = (time: number): number => (latest = Math.max(latest, time));
  const begun = starts.flatMap(([phase, time]) => (time === null ? [] : [{ phase, from: inOrder(Date.parse(time)) }]));
  const end = inOrder(died === null ? now : Date.parse(died));
  return begun.map((span, index) => ({ ...span, to: begun[index + 1]?.from ?? end }));
}
