import { appendFileSync, statSync } from 'node:fs';
import type { Command } from 'commander';
import { loadConfig } from '../config/config.js';
import { type Dependency, splitDependencies } from '../config/dependencies.js';
import { OPTIONS } from '../config/options.js';
import { readValue } from '../config/settings.js';
import { now } from '../io/time.js';
import { errorCause, UsageError } from '../log/errors.js';
import { createLog, type Log } from '../log/logger.js';
import { initialState } from '../machine/waiting.js';
import { valueOfProbe } from '../probes/schemes.js';
import type { Host } from '../process/host.js';
import { type Duration, type Environment, keyword, parseDuration, variableIn } from '../values/basic.js';
import { hideSecrets } from '../values/targets.js';
import { joinWords } from '../values/words.js';
import { Driver } from '../wrapper/driver.js';
import { openWatches } from '../wrapper/ports.js';
import {
  addGraveyardOptions,
  addWrapOptions,
  createCommand,
  LOG_OPTIONS,
  parseCommand,
  readWrapOptions,
} from './command.js';
import { onFatalSignal } from './interrupt.js';

const OWN_OPTIONS = ['pod-name', 'namespace', ...LOG_OPTIONS] as const;

export async function run(host: Host): Promise<number> {
  const variables: string[] = [];
  const command = createCommand(
    'wait',
    'Exits 0 once all the dependencies are met, 124 on a timeout, and 125 if one of them no longer can be.',
    'epitaph wait db:ready localhost:6379 --timeout 1m',
  )
    .argument('[DEP...]', 'NAME[:CONDITION] or a probe. A bare name means NAME:ready.')
    .option('--timeout <DURATION>', 'How long to wait. 0 checks once.', '30s')
    .option('--since <FILE>', 'Count the timeout from when this file was written. It is made if it is missing.')
    .option('--on-timeout <fail|pass>', 'With pass, warn and exit 0 in place of 124 or 125.', 'fail')
    .option('--env <NAME>', 'Read more dependencies from this variable. It may be repeated.', (name: string) =>
      variables.push(name),
    );
  const graveyard = addGraveyardOptions(command, host.env);
  const flags = addWrapOptions(command, ...OWN_OPTIONS);
  if (!(await parseCommand(command, host))) return 0;
  refuseCommand(command, host.args);

  const layout = await graveyard();
  const { timeout, since, onTimeout } = command.opts<{ timeout: string; since?: string; onTimeout: string }>();
  const limit = readValue('--timeout', timeout, parseDuration);
  const passes = readValue('--on-timeout', onTimeout, keyword('fail', 'pass')) === 'pass';
  // In a container, the other variables are those of its wrapper, and are not meant for us.
  const { settings } = readWrapOptions(flags(), host.env, OWN_OPTIONS);
  const log = createLog({ level: settings['log-level'], format: settings['log-format'] });
  const birth = [
    ...readDependencies('wait', command.args, host.env),
    ...variables.flatMap((name) => readVariable(name, host.env)),
  ];
  if (birth.length === 0) throw new UsageError('there is nothing to wait for: give a DEP, or --env NAME');

  const birthTimeout = timeLeft(limit, since, log);

  // A wait is the life of a wrapper up to the moment at which it would start its child.
  const policy = {
    ...loadConfig({}, {}).policy,
    birth,
    birthTimeout,
    birthTimeoutPauses: false,
    timeoutSetting: '--timeout',
  };
  const probes = {
    env: host.env,
    sessions: host.child.sessions,
    log,
    podName: settings['pod-name'],
    namespace: settings.namespace,
  };
  return new Promise((exit) => {
    const watches = openWatches({ layout, log, probes }, (event) => driver.dispatch(event));
    // An exec: probe has a process group of its own, and would outlive us.
    onFatalSignal(host, () => watches.probes.watch(new Map()));
    const driver: Driver = new Driver(initialState(policy, { ignoredSignals: [] }, now()), {
      ...watches,
      child: { start: () => exit(0) },
      // The machine logs an error, and exits, only when it gives up.
      log(level, message): void {
        if (passes && level === 'error') log('warn', `going on anyway: ${message}`);
        else if (birthTimeout !== 0 || level !== 'info') log(level, message);
      },
      exit: (code) => exit(passes ? 0 : code),
    });
    driver.dispatch({ type: 'begin' });
  });
}

/** With `--since`, the timeout also counts the earlier waits of a container that was restarted. */
function timeLeft(timeout: Duration, file: string | undefined, log: Log): Duration {
  if (file === undefined || timeout === 'never') return timeout;
  try {
    appendFileSync(file, '');
    return Math.max(0, Math.ceil(timeout - Math.max(0, Date.now() - statSync(file).mtimeMs)));
  } catch (error) {
    log('warn', `--since: cannot write ${file} (${errorCause(error)}), so the timeout counts from now`);
    return timeout;
  }
}

function readDependencies(source: string, lists: readonly string[], env: Environment): Dependency[] {
  const { parse } = OPTIONS['birth-deps'];
  const read = (text: string): Dependency => {
    const dependency = parse(text);
    return dependency.kind === 'env' ? valueOfProbe(dependency, env, parse) : dependency;
  };
  return lists.flatMap(splitDependencies).map((item) => readValue(source, item, read));
}

function readVariable(name: string, env: Environment): Dependency[] {
  // The message does not repeat the argument, which may be the secret itself.
  if (!/^[\w.-]+$/.test(name))
    throw new UsageError('--env takes the name of a variable, as in --env DEPS, and not its value');
  const dependencies = readDependencies(name, [variableIn(env, name) ?? ''], env);
  if (dependencies.length === 0) throw new UsageError(`--env: ${name} is empty or not set: set it to the dependencies`);
  return dependencies;
}

/** wait-for-it and wait4x run what follows `--`, so their users write it here too. */
function refuseCommand(command: Command, args: readonly string[]): void {
  const [program, ...programArgs] = args.includes('--') ? args.slice(args.indexOf('--') + 1) : [];
  const dependencies = command.args.slice(0, -1 - programArgs.length).flatMap(splitDependencies);
  if (program === undefined || dependencies.length === 0) return;
  const { timeout } = command.opts<{ timeout: string }>();
  // The arguments of a command may hold secrets.
  const flags = [
    ...dependencies.flatMap((item) => ['--birth-deps', hideSecrets(item.replace(/^(exec:\s*\S+)\s.*/is, '$1 ...'))]),
    ...(command.getOptionValueSource('timeout') === 'cli' ? ['--birth-timeout', timeout] : []),
  ];
  const words = ['epitaph', ...flags, '--', program, ...(programArgs.length > 0 ? ['...'] : [])];
  throw new UsageError(`wait runs no command. To wait and then run one, write: ${joinWords(words)}`);
}
