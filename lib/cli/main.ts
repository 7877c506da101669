import { errorMessage, Failure, WRAPPER_FAILED } from '../log/errors.js';
import { createLog, flushStderr } from '../log/logger.js';
import type { Host } from '../process/host.js';
import { tuneHeap } from '../process/init/init-host.js';
import { interruptibly } from './interrupt.js';
import { SUBCOMMANDS } from './subcommands.js';
import { wrap } from './wrap.js';

export async function main(host: Host): Promise<never> {
  const exit = async (code: number): Promise<never> => {
    await flushStderr();
    return host.exit(code);
  };
  const fail = (error: unknown): Promise<never> => {
    const isExplained = error instanceof Failure;
    createLog()('error', isExplained ? error.message : `internal error: ${errorMessage(error)}`);
    // An internal error must not end the child, so the supervisor dies and the init starts another.
    if (host.recovery?.isReplaceable) return flushStderr().then(() => process.kill(process.pid, 'SIGKILL') as never);
    return exit(isExplained ? error.exitCode : WRAPPER_FAILED);
  };
  process.on('uncaughtException', (error) => void fail(error));
  return run(host).then(exit, fail);
}

async function run(host: Host): Promise<number> {
  // kubexit has no flags and no subcommands, so under its name every argument is the command's.
  const isKubexit = host.programName === 'kubexit';
  const [word = ''] = host.args;
  const entry = isKubexit ? undefined : SUBCOMMANDS.get(word);
  // The V8 flags suit the pinned Node. The user's Node, which runs the npm package, may not know them.
  if (host.form === 'executable') tuneHeap(entry?.heap ?? 'small');
  if (!entry) return wrap(host, !isKubexit);

  if (!entry.isReplaceable) host.recovery?.disableReplacement();
  const subcommand = await entry.load();
  if (subcommand.handlesSignals) return subcommand.run(host);
  return interruptibly(host, () => subcommand.run(host));
}
