import { statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import type { Command } from 'commander';
import type { OptionName } from '../config/options.js';
import { givenSettings, readValue } from '../config/settings.js';
import type { RunAs, User } from '../io/spawn.js';
import { attempt, Failure, killedBy, UsageError } from '../log/errors.js';
import { print } from '../log/output.js';
import type { ProcessEvent } from '../process/child.js';
import type { Host } from '../process/host.js';
import { callersPath, isDescriptorPath } from '../process/tree/procfs.js';
import type { CommandLine } from '../up/file/command-line.js';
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
    "Run several processes together, and exit with the first failing keystone's code.",
    "epitaph up --sidecar 'npm run dev' --ready http://localhost:3000/ -- npm test\n  epitaph up processes.yaml",
  )
    .usage(
      '[OPTIONS] FILE [NAME...] [-- ARG...]\n       epitaph up --sidecar COMMAND [--ready PROBE]... -- COMMAND [ARG...]',
    )
    .argument('[FILE]', 'A YAML file of processes, or a Procfile. - reads stdin.')
    .argument('[NAME...]', 'Run only these processes, and those that they need.')
    .option('--check', 'Check the file, say what it would run, and start nothing.')
    .option(
      '--graveyard <DIR>',
      'Use this directory, and keep it, so that status, wait and stop can be pointed at it.',
    );
  const logFlags = addWrapOptions(command, ...LOG_OPTIONS);
  const line = addCommandLineOptions(command);
  const dashes = host.args.includes('--') ? host.args.indexOf('--') : host.args.length;
  if (!(await parseCommand(command, { args: host.args.slice(0, dashes) }))) return 0;
  line.command = host.args.slice(dashes + 1);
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
  const [file, ...only] = command.args;
  checkUsage(file, line);
  // Only the file can say whether a signal such as WINCH stops the group.
  const earlyEvents: ProcessEvent[] = [];
  const plan = await readInterruptibly(host, () => readPlanOf(host, { file, only, isCheck, line }), earlyEvents);
  if (typeof plan === 'number') return killedBy(plan);
  if (!isCheck) return runGroup(plan, { ...options, earlyEvents });
  await print(describePlan(plan));
  return 0;
}

/** Adds the options that describe a group with no file. The result is filled in as the command is parsed. */
function addCommandLineOptions(command: Command): CommandLine {
  const line: CommandLine = { sidecars: [], command: [], flags: {} };
  const forSidecar =
    (option: OptionName) =>
    (text: string): void => {
      const sidecar = line.sidecars.at(-1);
      if (!sidecar) throw new UsageError(`--${option} belongs to the --sidecar before it: put it after one`);
      (sidecar.flags[option] ??= []).push(text);
    };
  const forCommand =
    (option: OptionName) =>
    (text: string): void =>
      void (line.flags[option] = [text]);
  command
    .optionsGroup('With no file:')
    .option(
      '--sidecar <COMMAND>',
      'Start this first, and stop it last. If it ends, the command fails. It may be repeated.',
      (text: string) => line.sidecars.push({ text, flags: {} }),
    )
    .option(
      '--ready <PROBE>',
      'Wait until this passes for the sidecar before it. log:TEXT waits for its output.',
      forSidecar('ready'),
    )
    .option('--ready-timeout <DURATION>', 'How long that sidecar may take to be ready.', forSidecar('ready-timeout'))
    .option(
      '--birth-timeout <DURATION>',
      'How long the command waits for all the sidecars. Default: 30s.',
      forCommand('birth-timeout'),
    )
    .option(
      '--run-timeout <DURATION>',
      'Stop the command and exit 124 this long after its start.',
      forCommand('run-timeout'),
    );
  return line;
}

function checkUsage(file: string | undefined, { sidecars, command, flags }: CommandLine): void {
  const [option] = [...(sidecars.length > 0 ? ['sidecar'] : []), ...Object.keys(flags)];
  if (file !== undefined && option !== undefined)
    throw new UsageError(
      `--${option} is for a run with no file: put the command after --, and a sidecar's words in one pair of quotes`,
    );
  if (file === undefined && sidecars.length === 0)
    throw new UsageError(
      'there is nothing to run: give a FILE, or --sidecar COMMAND -- COMMAND; see epitaph up --help',
    );
  if (file === undefined && !command[0]) throw new UsageError('the sidecars serve no command: put one after --');
}

interface Request {
  file: string | undefined;
  only: string[];
  isCheck: boolean;
  line: CommandLine;
}

async function readPlanOf(host: Host, { file, only, isCheck, line }: Request): Promise<Plan> {
  const commandLine = (): Promise<typeof import('../up/file/command-line.js')> => import('../up/file/command-line.js');
  if (file === undefined) return (await commandLine()).planCommandLine(line, host.env);
  // A second supervisor would take the rest of a pipe for the whole file.
  if (file === '-' || attempt(() => statSync(callersPath(file)).isFile()) === false)
    host.recovery?.commit({ wasReading: true });
  const source = await (await import('../documents/source.js')).readSource(file);
  const options = {
    directory: isDescriptorPath(file) ? '.' : dirname(file),
    env: host.env,
    only,
    runAs: isCheck ? undefined : (user: User): RunAs => host.runAs(user),
  };
  const isProcfile = /^procfile(?!.*\.(ya?ml|json)$)|\.procfile$/i.test(basename(file));
  const plan = isProcfile
    ? await (await import('../up/file/procfile.js')).readProcfile(source, options)
    : await (await import('../up/file/read-plan.js')).readPlan(source, options);
  return line.command.length > 0 ? (await commandLine()).withExtraWords(plan, line.command, isProcfile) : plan;
}

/** Resolves with the plan, or with the signal that came first. */
async function readInterruptibly(
  host: Host,
  read: () => Promise<Plan>,
  earlyEvents: ProcessEvent[],
): Promise<Plan | number> {
  let unsubscribe = (): void => undefined;
  const signalled = new Promise<number>((resolve) => {
    unsubscribe = host.child.subscribe((event) => {
      earlyEvents.push(event);
      if (event.type === 'signal' && stopsGroup(event.signal, host)) resolve(event.signal);
    });
  });
  return Promise.race([signalled, read()]).finally(unsubscribe);
}
