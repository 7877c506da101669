import { constants } from 'node:os';
import { BadValue } from './basic.js';

export const SIGNALS = constants.signals;
const REAL_TIME = { first: 34, last: 64 };

export function parseSignal(text: string): number {
  const name = text.toUpperCase().replace(/^SIG/, '');
  const realTime = /^RTM(?:IN(\+\d+)?|AX(-\d+)?)$/.exec(name);
  let signal = (SIGNALS as Record<string, number | undefined>)[`SIG${name}`];
  if (/^\d+$/.test(text)) signal = Number(text);
  if (realTime) {
    const base = name.startsWith('RTMIN') ? REAL_TIME.first : REAL_TIME.last;
    const number = base + Number(realTime[1] ?? realTime[2] ?? 0);
    if (number >= REAL_TIME.first) signal = number;
  }
  if (signal === undefined || signal < 1 || signal > REAL_TIME.last) {
    throw new BadValue('a signal such as TERM, SIGINT, RTMIN+3 or 15');
  }
  return signal;
}

/** `to` is 0 for a signal that is dropped. */
export function parseSignalMapping(text: string): { from: number; to: number } {
  const [source = '', target, ...more] = text.split('=').map((part) => part.trim());
  if (target === undefined || more.length > 0) throw new BadValue('FROM=TO, such as HUP=USR1 or WINCH=none');
  const from = parseSignal(source);
  if (from === SIGNALS.SIGKILL || from === SIGNALS.SIGSTOP)
    throw new BadValue('a signal that can be caught, which KILL and STOP cannot');
  return { from, to: /^(none|0)$/i.test(target) ? 0 : parseSignal(target) };
}

/** `parseSignal` reads the result. */
export function signalName(signal: number): string {
  if (signal >= REAL_TIME.first) return `RTMIN+${signal - REAL_TIME.first}`;
  const name = Object.entries(SIGNALS).find(([, number]) => number === signal)?.[0];
  return name?.slice('SIG'.length) ?? String(signal);
}

/** Whether this signal ends a wrapper that has no child yet, as it would end a program that has no handler for it. */
export function isFatalSignal(signal: number, ignoredSignals: readonly number[]): boolean {
  const { SIGTERM, SIGINT, SIGHUP, SIGQUIT } = SIGNALS;
  return [SIGTERM, SIGINT, SIGHUP, SIGQUIT].includes(signal) && !ignoredSignals.includes(signal);
}

/** Completes a message about a signal that could not be sent. */
export function explainRefusal(error: string): string {
  return error === 'EPERM' ? '(EPERM): it runs as another user, so give the container CAP_KILL' : `(${error})`;
}
