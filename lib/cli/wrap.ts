import { isAbsolute } from 'node:path';
import { splitArguments, type WrapArguments } from '../config/arguments.js';
import { loadConfig, ONE_OFF_OPTIONS } from '../config/config.js';
import type { Settings } from '../config/options.js';
import { unknownVariables } from '../config/settings.js';
import { errorMessage, UsageError } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import type { Host } from '../process/host.js';
import { Wrapper } from '../wrapper/wrapper.js';
import { setUpChild } from './child-setup.js';

const NO_COMMAND =
  'no command to run: the usage is epitaph [OPTIONS] -- COMMAND [ARG...], and --help lists the options';

/** These kinds of dependency and action never use the working directory. */
const PATHLESS = ['peer', 'tcp', 'signal', 'sleep'];

export async function wrap(host: Host, readsFlags: boolean): Promise<number> {
  const { args, env, child, ignoredSignals, recovery } = host;
  const given: WrapArguments = readsFlags ? splitArguments(args) : { flags: {}, commandIndex: 0, problems: [] };
  if (given.asks) return (await import('./help.js')).answer(given.asks);

  const { commandIndex } = given;
  const whole = loadConfig(given.flags, env);
  const isOneOff =
    whole.settings['one-off'] !== 'no' &&
    (await (await import('../wrapper/one-off.js')).isOneOff(whole.settings, host));
  const config = isOneOff ? loadConfig(given.flags, env, ONE_OFF_OPTIONS) : whole;
  const { problem: userProblem, ...childOptions } = await setUpChild(config, given.problems, host);
  const problem =
    given.problems[0] ??
    config.problems[0]?.message ??
    userProblem ??
    (commandIndex < args.length ? undefined : NO_COMMAND);
  const { name, 'log-level': level, 'log-format': format } = config.settings;
  const log = createLog({ name, format, level: problem && level === 'silent' ? 'error' : level });
  if (!recovery?.checkpoint) for (const { message } of unknownVariables(env)) log('warn', message);
  if (host.pid === 1 && host.form === 'npm')
    log('warn', 'the npm package reaps no orphans: as PID 1, use the executable');

  if (!usesDirectory(config.settings)) host.markDirectoryUnused();

  const failure = problem === undefined ? undefined : new UsageError(problem);
  const wrapper = new Wrapper({
    config,
    child,
    commandIndex,
    env,
    ...childOptions,
    ignoredSignals,
    log,
    failure,
    recovery,
    init: host.init,
    own: host,
  });
  // The first internal error gets an orderly stop and a tombstone. A second one ends the process.
  process.setUncaughtExceptionCaptureCallback((error) => {
    process.setUncaughtExceptionCaptureCallback(null);
    wrapper.dispatch({ type: 'stop', cause: { kind: 'failure', why: `internal error: ${errorMessage(error)}` } });
  });
  return wrapper.run();
}

/** Whether anything may run a command or follow a relative path once the child has started. */
function usesDirectory(settings: Settings): boolean {
  const { graveyard, ready, health, notifier } = settings;
  const targets = [
    ...[...ready, ...health, ...settings['death-deps'], ...settings['vital-deps']],
    ...[...settings['pre-stop'], ...settings['post-stop'], ...settings['on-peer-exit']],
    ...notifier.map(({ action }) => action),
  ];
  return (
    !isAbsolute(graveyard) || settings['on-change'].length > 0 || targets.some(({ kind }) => !PATHLESS.includes(kind))
  );
}
