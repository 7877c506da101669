import { SIGNALS } from '../config/signals.js';
import { errorCause } from '../log/errors.js';

/** Signals that cannot be caught, that Node also gets for reasons of its own, or that are aliases of other signals. */
const NEVER_CAUGHT = ['KILL', 'STOP', 'CHLD', 'PIPE', 'XFSZ', 'SEGV', 'BUS', 'FPE', 'ILL', 'IOT', 'POLL'];

export function catchableSignals(): NodeJS.Signals[] {
  return (Object.keys(SIGNALS) as NodeJS.Signals[]).filter((name) => !NEVER_CAUGHT.includes(name.slice('SIG'.length)));
}

/** Signals a process, or a group if `pid` is negative. Returns the error, such as ESRCH or EPERM, if there is one. */
export function trySignal(pid: number, signal: number): string | undefined {
  try {
    process.kill(pid, signal);
    return undefined;
  } catch (error) {
    return errorCause(error);
  }
}

/** Returns false if there is no such process or group. */
export function sendSignal(pid: number, signal: number): boolean {
  return trySignal(pid, signal) !== 'ESRCH';
}
