import type { ExecTarget } from '../config/targets.js';
import { type CommandContext, runCommand } from '../io/run-command.js';
import { ScratchOutput } from '../io/scratch-output.js';
import { errorCause } from '../log/errors.js';

/** A command that fails says why in the last line of its stderr. */
export async function check(probe: ExecTarget, context: CommandContext, signal: AbortSignal): Promise<void> {
  let output = ScratchOutput.open();
  const closeOutput = (): void => {
    output?.close();
    output = undefined;
  };
  // A hook may start before a cancelled command has ended, and may need this descriptor.
  signal.addEventListener('abort', closeOutput);
  try {
    await runCommand(probe, { ...context, stderr: output?.fd, leftovers: 'kill' }, signal);
  } catch (error) {
    throw new Error([errorCause(error), output?.lastLine()].filter(Boolean).join(': '), { cause: error });
  } finally {
    closeOutput();
  }
}
