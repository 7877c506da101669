// What `notify` reports of each wrapper, and the table of that.
import type { NotifyResult } from '../graveyard/format/notification.js';
import { printable } from '../log/text.js';
import { clockTime, formatTable } from '../status/terminal.js';

/** How one action went. */
export interface Outcome {
  start: string | null;
  end: string | null;
  success: boolean;
  error: string | null;
  message: string | null;
  output: string | null;
}

/** One element of `--json`. Fields may be added, and none may be removed or change its meaning. */
export interface Answer extends Outcome {
  pod?: string;
  uid?: string;
  container?: string | null;
  /** Null in a row about a pod or container whose wrappers could not be asked. */
  name: string | null;
  /** Only with `--undo`. It is null if the first action never began. */
  undo?: Outcome | null | undefined;
}

type CallerError = 'UndoneEarly' | 'Skipped' | 'Terminating' | 'NoWrapper' | 'Unreachable' | 'Replaced' | 'NotAsked';

export function outcomeOf({ startedAt, endedAt, error, message, output }: NotifyResult): Outcome {
  return {
    start: startedAt ?? null,
    end: endedAt ?? null,
    success: !error,
    error: error ?? null,
    message: message ?? null,
    output: output ?? null,
  };
}

export function failed(
  error: CallerError | NonNullable<NotifyResult['error']>,
  message: string,
  known = outcomeOf({}),
): Outcome {
  return { ...known, success: false, error, message };
}

export const SKIPPED = failed('Skipped', 'it was not asked, since another had failed');

export function isWhole({ success, undo }: Answer): boolean {
  return success && (undo?.success ?? true);
}

/** The table, and then what each action printed. */
export function formatAnswers(answers: readonly Answer[], undo: string | undefined): string {
  const hasPods = answers.some(({ pod }) => pod !== undefined);
  const errorOf = (outcome: Outcome | null | undefined, prefix = ''): string[] =>
    outcome?.error ? [`${prefix}${outcome.error}: ${outcome.message}`] : [];
  const rows = answers.map((answer) => [
    ...(hasPods ? [answer.pod ?? '-', answer.uid ?? '-', answer.container ?? '-'] : []),
    answer.name ?? '-',
    clockTime(answer.start, 'ms'),
    clockTime(answer.end, 'ms'),
    ...(undo === undefined ? [] : [clockTime(answer.undo?.end ?? null, 'ms')]),
    String(isWhole(answer)),
    [...errorOf(answer), ...errorOf(answer.undo, `${undo}: `)].join('; ') || '-',
  ]);
  const headings = [
    ...(hasPods ? ['POD', 'UID', 'CONTAINER'] : []),
    ...['NAME', 'START', 'END', ...(undo === undefined ? [] : ['UNDONE']), 'SUCCESS', 'ERROR'],
  ];
  const outputs = answers.flatMap((answer) => {
    const who = labelOf(answer);
    return [...linesOf(who, answer.output), ...linesOf(`${who} ${undo}`, answer.undo?.output)];
  });
  return `${[...formatTable([headings, ...rows]), ...(outputs.length > 0 ? ['', ...outputs] : [])].join('\n')}\n`;
}

export function labelOf({ pod, container, name }: Pick<Answer, 'pod' | 'container' | 'name'>): string {
  return [pod, name ?? container].filter(Boolean).join('/');
}

function linesOf(who: string, output: string | null | undefined): string[] {
  const lines = output ? output.replace(/\r?\n$/, '').split(/\r?\n/) : [];
  return lines.map((line) => printable(`${who} | ${line.replaceAll('\t', '    ')}`));
}
