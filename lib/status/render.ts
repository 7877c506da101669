import { stripVTControlCharacters } from 'node:util';
import { type Colour, didYouMean, formatDuration, printable } from '../log/text.js';
import type { Report, StatusEntry } from './report.js';
import { clockTime, formatTable, type Terminal } from './terminal.js';
import { drawTimeline, PHASES } from './timeline.js';

const HEADINGS = ['NAME', 'STATE', 'CODE', 'REASON', 'BORN', 'READY IN', 'RAN'];
const STATE_COLUMN = HEADINGS.indexOf('STATE');
/** The columns that are dropped on a narrow screen, in this order. */
const OPTIONAL_COLUMNS = ['BORN', 'READY IN', 'RAN', 'REASON'];
const PROBLEM = 'Problem:';
/** A suggestion compares one name with all the others, so only the first missing names get one. */
const MAX_SUGGESTIONS = 20;

export type TableRow = Pick<
  StatusEntry,
  'name' | 'state' | 'exitCode' | 'reason' | 'born' | 'ready' | 'died' | 'unhealthy'
>;

/** The table, the timeline, what each wrapper is waiting for, and what is wrong. */
export function renderReport(report: Report, now: number, terminal: Terminal): string {
  const { entries } = report;
  return joinSections([
    tableOf(entries, now, terminal),
    drawTimeline(entries, now, terminal),
    notesOf(report),
    problemsOf(report).map((problem) => `${terminal.paint('red', PROBLEM)} ${printable(problem)}`),
  ])
    .map((line) => `${line}\n`)
    .join('');
}

/** The report, cut to one screen so that its top stays visible. The timeline is dropped first, then the last lines. */
export function renderScreen(report: Report, now: number, terminal: Terminal): string {
  const { entries } = report;
  const { width, height, paint } = terminal;
  const fold = (line: string): string[] =>
    line.match(new RegExp(`\\S.{0,${width - 1}}(?!\\S)|\\S{${width}}`, 'gu')) ?? [];
  const tables = [...OPTIONAL_COLUMNS, ''].map((_, count) =>
    tableOf(entries, now, terminal, OPTIONAL_COLUMNS.slice(0, count)),
  );
  const fitsAcross = (lines: string[]): boolean =>
    lines.every((line) => stripVTControlCharacters(line).length <= width);
  const table = tables.find(fitsAcross) ?? tables.at(-1) ?? [];
  const notes = notesOf(report).flatMap(fold);
  const problems = problemsOf(report).flatMap((problem) => {
    const [first = '', ...rest] = fold(`${PROBLEM} ${printable(problem)}`);
    return [paint('red', PROBLEM) + first.slice(PROBLEM.length), ...rest];
  });

  // The cursor takes the last row.
  const room = Math.max(height - 1, 2);
  let lines = joinSections([table, drawTimeline(entries, now, terminal), notes, problems]);
  if (lines.length > room) lines = joinSections([table, problems, notes]);
  if (lines.length > room)
    lines = [...lines.slice(0, room - 1), paint('dim', `… ${lines.length - room + 1} more lines`)];
  return lines.map((line) => `${line}\n`).join('');
}

function joinSections(sections: readonly string[][]): string[] {
  return sections.flatMap((lines) => (lines.length > 0 ? ['', ...lines] : [])).slice(1);
}

export function tableOf(
  entries: readonly TableRow[],
  now: number,
  { paint }: Pick<Terminal, 'paint'>,
  without: string[] = [],
): string[] {
  if (entries.length === 0) return [];
  const rows = [HEADINGS, ...entries.map((entry) => rowOf(entry, now))];
  const shown = rows.map((row) => row.filter((_, column) => !without.includes(HEADINGS[column] ?? '')));
  return formatTable(shown, (cell, row, column) => {
    const entry = entries[row - 1];
    return entry && column === STATE_COLUMN ? paint(colourOf(entry), cell) : cell;
  });
}

function notesOf({ entries, earlierRun }: Report): string[] {
  const history = earlierRun.length > 0 ? [`From an earlier run, and no longer counted: ${earlierRun.join(', ')}`] : [];
  return [...entries.flatMap(notesOn), ...history].map(printable);
}

function rowOf({ name, state, exitCode, reason, born, ready, died, unhealthy }: TableRow, now: number): string[] {
  const sinceBirth = (time: number): string =>
    born === null || Number.isNaN(time) ? '-' : formatDuration(Math.max(time - Date.parse(born), 0));
  return [
    name,
    shownState({ state, unhealthy }),
    String(exitCode ?? '-'),
    reason?.slice(0, 20) ?? '-',
    clockTime(born, 's'),
    sinceBirth(Date.parse(ready ?? '')),
    sinceBirth(died === null ? now : Date.parse(died)),
  ];
}

/** A table has one more state than JSON does. */
export function shownState({ state, unhealthy }: { state: string; unhealthy?: unknown }): string {
  return state === 'started' && unhealthy ? 'unhealthy' : state;
}

function colourOf({ state, exitCode, unhealthy }: TableRow): Colour {
  if (shownState({ state, unhealthy }) === 'unhealthy') return 'red';
  if (state === 'exited' || state === 'lost') return exitCode === 0 ? 'blue' : 'red';
  return state === 'waiting' ? 'yellow' : PHASES[state].colour;
}

/** What holds up one wrapper of the report, or what went wrong with it. */
export function troublesOf(entry: StatusEntry, report: Report): string[] {
  return [...notesOn({ ...entry, serves: [] }), ...problemsOf(report, [entry])];
}

function notesOn(entry: StatusEntry): string[] {
  const { name, state, waitingFor, serves, message, restarts, exitCode, born, healthError, owedUndo } = entry;
  if (state === 'lost') return [`${name} was killed before it could write its tombstone: was it out of memory?`];
  const notes = message !== null && exitCode !== 0 ? [`${name}: ${message}`] : [];
  if (state === 'exited') return notes;
  if (state === 'started' && healthError !== null) notes.push(`${name} is unhealthy: ${healthError}`);
  if (owedUndo !== null) notes.push(`${name} has yet to run the undo ${owedUndo}`);
  const next = { waiting: 'starts', started: 'is ready', ready: 'is ready', stopping: 'stops' }[state];
  for (const { dependency, why } of waitingFor)
    notes.push(`${name} waits for ${dependency} before it ${next}${why ? `: ${why}` : ''}`);
  if (state === 'waiting' && born !== null) notes.push(`${name} is about to restart its child`);
  if (restarts > 0) notes.push(`${name} has restarted its child ${restarts === 1 ? 'once' : `${restarts} times`}`);
  if (serves.length > 0 && (state === 'started' || state === 'ready'))
    notes.push(`${name} runs until ${serves.join(', ')}`);
  return notes;
}

function problemsOf({ entries, earlierRun }: Report, subjects = entries): string[] {
  const cycles = new Set(subjects.flatMap(({ cycle }) => (cycle ? [cycle] : [])));
  const missing = new Map<string, Set<string>>();
  for (const { name, neverAppeared } of subjects)
    for (const awaited of neverAppeared) missing.set(awaited, (missing.get(awaited) ?? new Set<string>()).add(name));
  const isOfEarlierRun = new Set(earlierRun);
  return [
    ...[...cycles].map((cycle) => `a dependency cycle, in which each waits for the next: ${cycle.join(' -> ')}`),
    ...[...missing].map(([name, waiters], place) => {
      const others = place < MAX_SUGGESTIONS ? entries.map((it) => it.name).filter((it) => !waiters.has(it)) : [];
      const hint = isOfEarlierRun.has(name) ? ' in this run: give them one --run-id' : didYouMean(name, others);
      return `${name}, awaited by ${[...waiters].join(', ')}, never appeared${hint}`;
    }),
  ];
}
