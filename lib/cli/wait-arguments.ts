import { type Dependency, parseDependency, splitDependencies } from '../config/dependencies.js';
import { hideSecrets } from '../config/targets.js';
import { joinWords } from '../config/words.js';
import type { Log } from '../log/logger.js';
import { readValue } from './command.js';

/** `operands` are the arguments of `epitaph wait` that are not options, and `args` are all of them. */
export function readWaitArguments(operands: readonly string[], args: readonly string[], log: Log): Dependency[] {
  const afterDashes = args.includes('--') ? args.slice(args.indexOf('--') + 1) : [];
  const beforeDashes = operands.slice(0, operands.length - afterDashes.length);
  if (afterDashes.length > 0 && beforeDashes.length > 0) log('warn', runsNoCommand(beforeDashes, afterDashes));

  const items = operands.flatMap(splitDependencies);
  return (items.length > 0 ? items : ['']).map((item) =>
    readValue('wait', item, (text) => parseDependency(text, 'ready')),
  );
}

/** wait-for-it and wait4x run what follows `--`. Here it is more dependencies, and a script may rely on that. */
function runsNoCommand(dependencies: readonly string[], command: readonly string[]): string {
  const flags = dependencies.flatMap(splitDependencies).flatMap((item) => ['--birth-deps', shown(item)]);
  const words = ['epitaph', ...flags, '--', ...command.slice(0, 1), ...(command.length > 1 ? ['...'] : [])];
  return `wait runs no command, and takes what follows -- for more dependencies. To wait and then run it: ${joinWords(words)}`;
}

function shown(dependency: string): string {
  return hideSecrets(dependency.replace(/^(exec:\s*\S+)\s.*/is, '$1 ...'));
}
