// `notify NAME --undo NAME -- COMMAND`: the command runs between a notifier and its undo.
import { once } from 'node:events';
import { interruption } from '../io/signals.js';
import { errorMessage, Failure, killedBy } from '../log/errors.js';
import { copyToStderr, createLog } from '../log/logger.js';
import { print } from '../log/output.js';
import { Foreground } from '../process/foreground.js';
import type { Host } from '../process/host.js';
import { SIGNALS } from '../values/signals.js';
import { isWhole, labelOf } from './answers.js';
import type { Round } from './round.js';

interface Plan {
  ask: () => Promise<Round>;
  format: (round: Round) => string;
  commandIndex: number;
  isJson: boolean;
}

/** Whenever this returns early, the exit closes the connections, and each wrapper runs its undo by itself. */
export async function runBetween(host: Host, { ask, format, commandIndex, isJson }: Plan): Promise<number> {
  const log = createLog();
  const foreground = new Foreground(host, () => undefined);
  const untilSignal = async <Value>(work: Promise<Value>, seen: number): Promise<Value> => {
    let isOver = false;
    const signalled = async (): Promise<never> => {
      while (foreground.signals.length <= seen || isOver) await once(foreground.nextChange, 'abort');
      interruption.abort();
      throw new Failure('interrupted: each wrapper runs its undo by itself', killedBy(foreground.signals[seen] ?? 0));
    };
    return Promise.race([work.finally(() => (isOver = true)), signalled()]);
  };

  const round = await untilSignal(ask(), 0);
  let code: number | undefined;
  let wasStopped = false;
  if (!round.spoilt.aborted && round.answers.every(isWhole)) {
    // A snapshot that goes on after the thaw could be published as a good one.
    round.spoilt.addEventListener('abort', () => {
      if (foreground.exitCode !== undefined) return;
      wasStopped = true;
      log('error', `stopping the command: ${round.spoilt.reason as string}`);
      foreground.signal(SIGNALS.SIGTERM);
    });
    foreground.launch({ commandIndex, printsToStderr: isJson });
    code = await foreground.ended().catch((error: unknown) => {
      log('error', errorMessage(error));
      return foreground.exitCode;
    });
  }
  // `timeout` and `npm run` send each signal twice, so the first that may be an echo does not cut the undo short.
  const seen = foreground.signals.length;
  await untilSignal(round.undo(), seen === 1 ? 2 : seen);
  // Without --json, stdout is the command's, and may carry the backup itself.
  await untilSignal<unknown>(
    isJson ? print(format(round)) : copyToStderr(Buffer.from(format(round))),
    foreground.signals.length,
  );

  const bad = round.answers.filter((answer) => !isWhole(answer) && answer.error !== 'Skipped');
  const who = bad.slice(0, 3).map(labelOf).join(', ') + (bad.length > 3 ? ` and ${bad.length - 3} more` : '');
  if (code === undefined) throw new Failure(`the command was not run, because of ${who}`, 1);
  if (bad.length === 0 && !wasStopped) return code;
  throw new Failure(
    `do not trust the command's result: the undo came early or failed in ${who}`,
    wasStopped ? 1 : code || 1,
  );
}
