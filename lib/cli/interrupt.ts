import { interruption } from '../io/signals.js';
import { now, pause } from '../io/time.js';
import { Failure, killedBy } from '../log/errors.js';
import { closeOutput } from '../log/output.js';
import type { Host } from '../process/host.js';
import { isFatalSignal, signalName } from '../values/signals.js';

/** Calls `listener` for each TERM, INT, HUP or QUIT, unless our caller had that signal ignored, as `nohup` does. */
export function onFatalSignal({ child, ignoredSignals }: Host, listener: (signal: number) => void): void {
  child.subscribe((event) => {
    if (event.type === 'signal' && isFatalSignal(event.signal, ignoredSignals)) listener(event.signal);
  });
}

/**
 * Runs a subcommand until it ends, or until TERM, INT, HUP or QUIT. Output that has begun is finished first, unless its
 * reader has stopped.
 */
export function interruptibly(host: Host, run: () => Promise<number>): Promise<number> {
  return new Promise((resolve, reject) => {
    let isInterrupted = false;
    onFatalSignal(host, (signal) => {
      // A second signal changes nothing: `timeout` sends two, one to the process and one to its group.
      if (isInterrupted) return;
      const code = killedBy(signal);
      void closeOutput().then(async (isWhole) => {
        if (host.form === 'npm') await letFilesSettle();
        if (isWhole) resolve(code);
        else reject(new Failure('interrupted while printing: do not use the output', code));
      });
      isInterrupted = true;
      interruption.abort();
      if (host.form === 'npm') process.once('exit', () => dieIfBlocked(signal));
    });
    const result = run();
    const settle = (): void => void (isInterrupted || result.then(resolve, reject));
    result.then(settle, settle);
  });
}

/**
 * Node's exit waits for a pending read or write, which on an idle pipe never ends. Dying of the signal does not wait.
 */
function dieIfBlocked(signal: number): void {
  if (!isBusyWithFiles()) return;
  process.removeAllListeners(`SIG${signalName(signal)}`);
  process.kill(process.pid, signal);
}

/** Gives pending reads a moment to finish, so that `dieIfBlocked` acts only on one that is stuck. */
async function letFilesSettle(): Promise<void> {
  for (const deadline = now() + 500; isBusyWithFiles() && now() < deadline;) await pause(5);
}

function isBusyWithFiles(): boolean {
  return process.getActiveResourcesInfo().includes('FSReqCallback');
}
