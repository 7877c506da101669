import { dirname } from 'node:path';
import { readSource } from '../documents/source.js';
import { killedBy } from '../log/exit-codes.js';
import { createLog } from '../log/logger.js';
import { print } from '../log/output.js';
import type { Host } from '../process/host.js';
import { describePlan } from '../up/file/describe.js';
import { runGroup } from '../up/group.js';
import { readPlan } from '../up/file/read-plan.js';
import { Shutdown } from '../up/shutdown.js';
import { createCommand, parseCommand } from './command.js';

export const handlesSignals = true;

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'up',
    "Run the processes of a YAML file together, and exit with the first failing keystone's code.",
    'epitaph up processes.yaml',
  )
    .argument('<FILE>', 'the processes, with their keystones and sidecars; - reads stdin')
    .argument('[NAME...]', 'Run only these processes, and those that they need.')
    .option('--check', 'Check the file, say what it would run, and start nothing.');
  if (!(await parseCommand(command, host))) return 0;

  const [file = '-', ...only] = command.args;
  const log = createLog();
  const shutdown = new Shutdown(host, log);
  const source = await Promise.race([readSource(file), shutdown.begun]);
  if (typeof source === 'number') return killedBy(source);
  const isCheck = command.opts().check === true;
  const plan = await readPlan(source, { directory: dirname(file), env: host.env, only, isCheck });
  if (!isCheck) return runGroup(plan, host, shutdown, log);
  await print(describePlan(plan));
  return 0;
}
