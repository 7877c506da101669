import type { Action } from '../config/actions.js';
import type { Pipe } from '../io/pipe.js';
import { type CommandContext, type CommandOutput, runCommand } from '../io/run-command.js';
import { LONGEST_TIMER_MS, pause, withDeadline } from '../io/time.js';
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

type ActionResult = { ok: true } | { ok: false; timedOut: boolean; error: string };

/** Never rejects. An `error` is safe to log and to publish. */
export async function runAction(action: Action, context: ActionContext): Promise<ActionResult> {
  // A sleep has its own duration, so `--action-timeout` does not apply.
  const timeout = action.kind === 'sleep' ? 'never' : context.timeout;
  const outcome = await withDeadline(timeout, context.abort, (signal) => perform(action, context, signal));
  if (outcome.ok) return outcome.value;
  if (action.kind === 'exec' && (outcome.timedOut || context.abort?.aborted)) context.onKill?.();
  return outcome;
}

async function perform(action: Action, context: ActionContext, signal: AbortSignal): Promise<ActionResult> {
  switch (action.kind) {
    case 'signal':
      if (!context.signalChild(action.signal)) throw new Error('no child is running');
      return { ok: true };
    case 'exec': {
      const pipe = context.openPipe && (await context.openPipe());
      const onOutput = context.onOutput ?? stderrForCommands();
      await runCommand(action, { ...context, onOutput, pipe, leftovers: 'keep' }, signal).finally(() =>
        pipe?.closeWriteEnd(),
      );
      return { ok: true };
    }
    case 'restart':
      context.restartChild();
      return { ok: true };
    case 'sleep':
      await pause(Math.min(action.ms, LONGEST_TIMER_MS), signal);
      return { ok: true };
    case 'http': {
      const { callHttp } = await import('../probes/http.js');
      const { error } = await callHttp(action, { ...context, method: 'POST', highestStatus: 299 }, signal);
      return error === undefined ? { ok: true } : { ok: false, timedOut: false, error };
    }
  }
}
