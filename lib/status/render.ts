import { didYouMean } from '../log/suggest.js';
import { formatDuration, printable } from '../log/text.js';
import type { StatusEntry } from './entry.js';
import type { Report } from './report.js';
import { clockTime, formatTable } from './table.js';
import type { Colour, Terminal } from './terminal.js';
import { drawTimeline, PHASES } from './timeline.js';

const HEADINGS = ['NAME', 'STATE', 'CODE', 'REASON', 'BORN', 'READY IN', 'RAN'];
const STATE_COLUMN = HEADINGS.indexOf('STATE');

/** The table, the timeline, what each wrapper is waiting for, and what is wrong. */
export function renderReport(report: Report, now: number, terminal: Terminal): string {
  const { entries, earlierRun } = report;
  const { paint } = terminal;
  const table = formatTable([HEADINGS, ...entries.map((entry) => rowOf(entry, now))], (cell, row, column) => {
    const entry = entries[row - 1];
    return entry && column === STATE_COLUMN ? paint(colourOf(entry), cell) : cell;
  });
  const history = earlierRun.length > 0 ? [`Of an earlier run, and no longer counted: ${earlierRun.join(', ')}`] : [];
  const sections = [
    entries.length > 0 ? table : [],
    drawTimeline(entries, now, terminal),
    [...entries.flatMap(notesOn), ...history].map(printable),
    problemsOf(report).map((problem) => `${paint('red', 'Problem:')} ${printable(problem)}`),
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join('\n')}\n`)
    .join('\n');
}

function rowOf({ name, state, exitCode, reason, born, ready, died, unhealthy }: StatusEntry, now: number): string[] {
  const sinceBirth = (time: number): string =>
    born === null || Number.isNaN(time) ? '-' : formatDuration(Math.max(time - Date.parse(born), 0));
  return [
    name,
    state === 'started' && unhealthy !== null ? 'unhealthy' : state,
    String(exitCode ?? '-'),
    reason?.slice(0, 20) ?? '-',
    clockTime(born, 's'),
    sinceBirth(Date.parse(ready ?? '')),
    sinceBirth(died === null ? now : Date.parse(died)),
  ];
}

function colourOf({ state, exitCode, unhealthy }: StatusEntry): Colour {
  if (state === 'started' && unhealthy !== null) return 'red';
  if (state === 'exited' || state === 'lost') return exitCode === 0 ? 'blue' : 'red';
  return state === 'waiting' ? 'yellow' : PHASES[state].colour;
}

function notesOn(entry: StatusEntry): string[] {
  const { name, state, waitingFor, serves, message, restarts, exitCode, born, healthError } = entry;
  if (state === 'lost') return [`${name} was killed before it could write its end: was it out of memory?`];
  const notes = message !== null && exitCode !== 0 ? [`${name}: ${message}`] : [];
  if (state === 'exited') return notes;
  if (state === 'started' && healthError !== null) notes.push(`${name} is unhealthy: ${healthError}`);
  const purpose = { waiting: 'to start', started: 'to be ready', ready: 'to be ready', stopping: 'to stop' }[state];
  for (const { dependency, why } of waitingFor)
    notes.push(`${name} waits for ${dependency} ${purpose}${why ? `: ${why}` : ''}`);
  if (state === 'waiting' && born !== null) notes.push(`${name} is about to restart its child`);
  if (restarts > 0) notes.push(`${name} has restarted its child ${restarts === 1 ? 'once' : `${restarts} times`}`);
  if (serves.length > 0 && (state === 'started' || state === 'ready'))
    notes.push(`${name} runs until ${serves.join(', ')}`);
  return notes;
}

function problemsOf({ entries, earlierRun }: Report): string[] {
  const cycles = new Set(entries.flatMap(({ cycle }) => (cycle ? [cycle.join(' -> ')] : [])));
  const missing = new Set(entries.flatMap(({ neverAppeared }) => neverAppeared));
  return [
    ...[...cycles].map((cycle) => `a dependency cycle, in which each waits for the next: ${cycle}`),
    ...[...missing].map((name) => {
      const waiters = entries.filter(({ neverAppeared }) => neverAppeared.includes(name));
      const others = entries.filter((entry) => !waiters.includes(entry)).map((entry) => entry.name);
      const hint = earlierRun.includes(name) ? ' in this run: give them one --run-id' : didYouMean(name, others);
      return `${name}, awaited by ${waiters.map((waiter) => waiter.name).join(', ')}, never appeared${hint}`;
    }),
  ];
}
