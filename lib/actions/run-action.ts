import type { Action } from '../config/actions.js';
import type { Pipe } from '../io/pipe.js';
import { type CommandContext, type CommandOutput, runCommand } from '../io/run-command.js';
import { LONGEST_TIMER_MS, pause, type TimedResult, withDeadline } from '../io/time.js';
import { stderrForCommands } from '../log/logger.js';
import type { Duration } from '../values/basic.js';

export interface ActionContext extends CommandContext {
  /** Receives the output of commands, which otherwise goes to the wrapper's stderr. */
  onOutput?: CommandOutput | undefined;
  /** Gives a real pipe for an `onOutput` that is a function. */
  openPipe?: () => Promise<Pipe | undefined>;
  onSpawn?: (session: number) => void;
  /** Called when a command has been killed. It may have been blocked on a slow reader of its output. */
  onKill?: (() => void) | undefined;
  timeout: Duration;
  abort?: AbortSignal;
  /** Returns false if no child is running. */
  signalChild(signal: number): boolean;
  restartChild(): void;
}

/** Never rejects. An `error` is safe to log and to publish. */
export async function runAction(action: Action, context: ActionContext): Promise<TimedResult<void>> {
  // A sleep has its own duration, so `--action-timeout` does not apply.
  const timeout = action.kind === 'sleep' ? 'never' : context.timeout;
  const outcome = await withDeadline(timeout, context.abort, (signal) => perform(action, context, signal));
  if (!outcome.ok && action.kind === 'exec' && (outcome.timedOut || context.abort?.aborted)) context.onKill?.();
  return outcome;
}

async function perform(action: Action, context: ActionContext, signal: AbortSignal): Promise<void> {
  switch (action.kind) {
    case 'signal':
      if (!context.signalChild(action.signal)) throw new Error('no child is running');
      return;
    case 'exec': {
      const pipe = context.openPipe && (await context.openPipe());
      const onOutput = context.onOutput ?? stderrForCommands();
      return runCommand(action, { ...context, onOutput, pipe, leftovers: 'keep' }, signal).finally(() =>
        pipe?.closeWriteEnd(),
      );
    }
    case 'restart':
      return context.restartChild();
    case 'sleep':
      return pause(Math.min(action.ms, LONGEST_TIMER_MS), signal);
    case 'http': {
      const { callHttp } = await import('../probes/http.js');
      return callHttp(action, { ...context, method: 'POST', highestStatus: 299 }, signal);
    }
  }
}
