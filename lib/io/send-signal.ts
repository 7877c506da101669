import { SIGNALS } from '../config/signals.js';
import { errorCode } from '../log/errors.js';

/** Signals that cannot be caught, that Node also gets for reasons of its own, or that are another's second name. */
const LEFT_ALONE = ['KILL', 'STOP', 'CHLD', 'PIPE', 'XFSZ', 'SEGV', 'BUS', 'FPE', 'ILL', 'IOT', 'POLL'];

export function catchableSignals(): NodeJS.Signals[] {
  return (Object.keys(SIGNALS) as NodeJS.Signals[]).filter((name) => !LEFT_ALONE.includes(name.slice('SIG'.length)));
}

/** Signals a process, or a group if `pid` is negative. False when there is no such target. */
export function sendSignal(pid: number, signal: number): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    return errorCode(error) === 'EPERM';
  }
}
