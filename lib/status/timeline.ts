import { formatDuration } from '../log/text.js';
import type { StatusEntry } from './entry.js';
import type { Colour, Terminal } from './terminal.js';

/** Each has a mark of its own, so that the picture reads without colour. */
export const PHASES = {
  waiting: { mark: '·', colour: 'dim' },
  started: { mark: '░', colour: 'yellow' },
  ready: { mark: '█', colour: 'green' },
  stopping: { mark: '▒', colour: 'magenta' },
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
  const key = Object.entries(PHASES).map(([phase, { mark, colour }]) => `${paint(colour, mark)} ${phase}`);
  const keyLines = cells >= 41 ? [indent + key.join('  ')] : [key.slice(0, 2).join(' '), key.slice(2).join(' ')];
  return [...bars, indent + paint('dim', scale), ...keyLines];
}

function spansOf({ appeared, born, ready, stopping, died, state }: StatusEntry, now: number): Span[] {
  // Between two starts of its child a wrapper is waiting again, whenever it was born.
  const starts: [Phase, string | null][] = [
    ['waiting', appeared ?? (born ? null : died)],
    ['started', born === ready || state === 'waiting' ? null : born],
    ['ready', ready],
    ['stopping', stopping],
  ];
  let latest = -Infinity;
  // The wall clock may have been set back in between.
  const inOrder = (time: number): number => (latest = Math.max(latest, time));
  const begun = starts.flatMap(([phase, time]) => (time === null ? [] : [{ phase, from: inOrder(Date.parse(time)) }]));
  const end = inOrder(died === null ? now : Date.parse(died));
  return begun.map((span, index) => ({ ...span, to: begun[index + 1]?.from ?? end }));
}
