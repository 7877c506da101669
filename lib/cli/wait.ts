import { loadConfig } from '../config/config.js';
import { parseDuration } from '../config/values.js';
import { now } from '../io/clock.js';
import { createLog } from '../log/logger.js';
import { initialState } from '../machine/waiting.js';
import type { Host } from '../process/host.js';
import { Driver } from '../wrapper/driver.js';
import { openWatches } from '../wrapper/watches.js';
import { addWrapOptions, createCommand, LOG_OPTIONS, parseCommand, readValue, readWrapOptions } from './command.js';
import { addGraveyardOptions } from './graveyard.js';
import { onFatalSignal } from './interrupt.js';
import { readWaitArguments } from './wait-arguments.js';

const OWN_OPTIONS = ['pod-name', 'namespace', ...LOG_OPTIONS] as const;

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'wait',
    'Exits 0 once all the dependencies hold, 124 on a timeout, and 125 if one of them no longer can.',
    'epitaph wait db:ready localhost:6379 --timeout 1m',
  )
    .argument('<DEP...>', 'NAME[:CONDITION] or a probe. A bare name means NAME:ready.')
    .option('--timeout <DURATION>', 'How long to wait. 0 checks once.', '30s');
  const graveyard = addGraveyardOptions(command, host.env);
  const flags = addWrapOptions(command, ...OWN_OPTIONS);
  if (!(await parseCommand(command, host))) return 0;

  const layout = await graveyard();
  const birthTimeout = readValue('--timeout', command.opts<{ timeout: string }>().timeout, parseDuration);
  // In a container, the other variables are those of its wrapper, and are not meant for us.
  const { settings } = readWrapOptions(flags(), host.env, OWN_OPTIONS);
  const log = createLog({ level: settings['log-level'], format: settings['log-format'] });
  const birth = readWaitArguments(command.args, host.args, log);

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
      log: (level, message) => (birthTimeout === 0 && level === 'info' ? undefined : log(level, message)),
      exit,
    });
    driver.dispatch({ type: 'begin' });
  });
}
