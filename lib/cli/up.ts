import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { givenSettings, readValue } from '../config/settings.js';
import { attempt, Failure, killedBy } from '../log/errors.js';
import { print } from '../log/output.js';
import type { ProcessEvent } from '../process/child.js';
import type { Host } from '../process/host.js';
import { type GroupCheckpoint, PLAN_NOTE, runGroup, stopsGroup } from '../up/group.js';
import { describePlan, type Plan } from '../up/plan.js';
import { parsePath } from '../values/basic.js';
import { addWrapOptions, createCommand, LOG_OPTIONS, parseCommand, readWrapOptions } from './command.js';

export const handlesSignals = true;

export function run(host: Host): Promise<number> {
  return up(host).catch((error: unknown) => {
    // A new supervisor would fail in the same way.
    if (error instanceof Failure) host.recovery?.disableReplacement();
    throw error;
  });
}

async function up(host: Host): Promise<number> {
  const command = createCommand(
    'up',
    "Run the processes of a YAML file together, and exit with the first failing keystone's code.",
    'epitaph up processes.yaml',
  )
    .argument('<FILE>', 'the processes, with their keystones and sidecars; - reads stdin')
    .argument('[NAME...]', 'Run only these processes, and those that they need.')
    .option('--check', 'Check the file, say what it would run, and start nothing.')
    .option(
      '--graveyard <DIR>',
      'Use this directory, and keep it, so that status, wait and stop can be pointed at it.',
    );
  const logFlags = addWrapOptions(command, ...LOG_OPTIONS);
  if (!(await parseCommand(command, host))) return 0;
  const { check: isCheck = false, graveyard } = command.opts<{ check?: true; graveyard?: string }>();
  const logs = readWrapOptions(logFlags(), host.env, LOG_OPTIONS);
  const options = {
    host,
    logs: { ...logs.settings, given: givenSettings(logs) },
    graveyard: graveyard === undefined ? undefined : readValue('--graveyard', graveyard, parsePath),
  };

  const inherited = host.recovery?.checkpoint as GroupCheckpoint | { wasReading: true } | undefined;
  if (inherited && 'state' in inherited)
    return runGroup({ ...inherited, plan: host.recovery?.notes.get(PLAN_NOTE) as Plan }, options);
  if (inherited) throw new Failure('the supervisor died while it read the file from a pipe: nothing was started');
  const [file = '-', ...only] = command.args;
  // Only the file can say whether a signal such as WINCH stops the group.
  const earlyEvents: ProcessEvent[] = [];
  const plan = await readInterruptibly(host, { file, only, isCheck }, earlyEvents);
  if (typeof plan === 'number') return killedBy(plan);
  if (!isCheck) return runGroup(plan, { ...options, earlyEvents });
  await print(describePlan(plan));
  return 0;
}

/** Resolves with the plan, or with the signal that came first. */
async function readInterruptibly(
  host: Host,
  { file, only, isCheck }: { file: string; only: string[]; isCheck: boolean },
  earlyEvents: ProcessEvent[],
): Promise<Plan | number> {
  // A second supervisor would take the rest of a pipe for the whole file.
  if (file === '-' || attempt(() => statSync(file).isFile()) === false) host.recovery?.commit({ wasReading: true });
  let unsubscribe = (): void => undefined;
  const signalled = new Promise<number>((resolve) => {
    unsubscribe = host.child.subscribe((event) => {
      earlyEvents.push(event);
      if (event.type === 'signal' && stopsGroup(event.signal, host)) resolve(event.signal);
    });
  });
  const read = async (): Promise<Plan> => {
    const [{ readSource }, { readPlan }] = await Promise.all([
      import('../documents/source.js'),
      import('../up/file/read-plan.js'),
    ]);
    return readPlan(await readSource(file), { directory: dirname(file), env: host.env, only, isCheck });
  };
  return Promise.race([signalled, read()]).finally(unsubscribe);
}
