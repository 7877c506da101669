// Sending signals, and keeping track of the commands that must be killed.
import { errorCause } from '../log/errors.js';
import { SIGNALS } from '../values/signals.js';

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

/**
 * The sessions of the hooks and probes that one wrapper has run. The init adopts the processes that they leave
 * behind, and only the session id tells those from a daemon that the child started.
 */
export class CommandSessions {
  /** For each session, whether the command itself still runs. */
  readonly known = new Map<number, boolean>();
  onChange = (): void => undefined;

  note(session: number, isRunning: boolean): void {
    this.known.set(session, isRunning);
    this.#forgetEnded();
    this.onChange();
  }

  killAll(): void {
    this.#forgetEnded();
    for (const session of this.known.keys()) sendSignal(-session, SIGNALS.SIGKILL);
  }

  /**
   * Forgets empty groups, and groups whose id has been reused, which shows as a live leader after the command has
   * ended.
   */
  #forgetEnded(): void {
    for (const [session, isRunning] of this.known) {
      if (!sendSignal(-session, 0) || (!isRunning && sendSignal(session, 0))) this.known.delete(session);
    }
  }
}

/**
 * Aborted when a signal ends a subcommand, so that it can kill the programs that it started before the process exits.
 */
export const interruption = new AbortController();
