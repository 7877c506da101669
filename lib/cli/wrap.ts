import { isAbsolute } from 'node:path';
import type { Action } from '../config/actions.js';
import { splitArguments, type WrapArguments } from '../config/arguments.js';
import { type Config, loadConfig, loadOneOffConfig } from '../config/config.js';
import type { Settings } from '../config/options.js';
import { unknownVariables } from '../config/settings.js';
import type { RunAs } from '../io/spawn.js';
import { errorMessage, UsageError } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import type { Account } from '../process/account.js';
import type { ChildSetup } from '../process/child.js';
import type { Host } from '../process/host.js';
import type { Environment } from '../values/basic.js';
import { filesReadBy } from '../values/targets.js';
import { Wrapper } from '../wrapper/wrapper.js';

const NO_COMMAND =
  'no command to run: the usage is epitaph [OPTIONS] -- COMMAND [ARG...], and --help lists the options';

const ACCOUNT_NOTE = 'account';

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
  const config = isOneOff ? loadOneOffConfig(given.flags, env) : whole;
  const account = await accountOf(config, host);
  const isUserUnknown =
    account instanceof UsageError ||
    config.problems.some(({ option }) => option === 'user') ||
    given.problems.some((one) => /--user\b/.test(one));
  // A hook runs even after a bad option, but never with more rights than it was meant to have.
  if (isUserUnknown) config.settings['post-stop'] = config.settings['post-stop'].filter(needsNoRights);
  const { user, variables = {} } = account instanceof UsageError ? {} : (account ?? {});
  const runAs = user && host.runAs(user);
  const problem =
    given.problems[0] ??
    config.problems[0]?.message ??
    (account instanceof UsageError ? account.message : undefined) ??
    (commandIndex < args.length ? undefined : NO_COMMAND);
  const { name, 'log-level': level, 'log-format': format } = config.settings;
  const log = createLog({ name, format, level: problem && level === 'silent' ? 'error' : level });
  if (!recovery?.checkpoint) for (const { message } of unknownVariables(env)) log('warn', message);
  if (host.pid === 1 && host.form === 'npm') log('warn', 'the npm form reaps no orphans: as PID 1, use the executable');

  if (!usesDirectory(config.settings)) host.markDirectoryUnused();

  const failure = problem === undefined ? undefined : new UsageError(problem);
  const wrapper = new Wrapper({
    config,
    child,
    commandIndex,
    env,
    runAs,
    setup: { variables },
    readSetup:
      config.settings['env-file'].length > 0
        ? () => readEnvFiles(config.settings['env-file'], variables, runAs)
        : undefined,
    ignoredSignals,
    log,
    failure,
    recovery,
    own: host,
  });
  // The first internal error gets an orderly stop and a tombstone. A second one ends the process.
  process.setUncaughtExceptionCaptureCallback((error) => {
    process.setUncaughtExceptionCaptureCallback(null);
    wrapper.dispatch({ type: 'stop', cause: { kind: 'failure', why: `internal error: ${errorMessage(error)}` } });
  });
  return wrapper.run();
}

/** A later supervisor uses the first one's answer, since the app may have changed /etc/passwd. */
async function accountOf({ settings }: Config, { recovery }: Host): Promise<Account | UsageError | undefined> {
  if (settings.user === undefined) return undefined;
  const saved = recovery?.notes.get(ACCOUNT_NOTE) as Account | undefined;
  if (saved) return saved;
  const { readAccount } = await import('../process/account.js');
  try {
    const account = readAccount(settings.user, (message) => {
      throw new UsageError(`--user: ${message}`);
    });
    recovery?.note(ACCOUNT_NOTE, account);
    return account;
  } catch (error) {
    if (error instanceof UsageError) return error;
    throw error;
  }
}

function needsNoRights(action: Action): boolean {
  return action.kind !== 'exec' && filesReadBy(action).length === 0;
}

async function readEnvFiles(
  paths: readonly string[],
  before: Environment,
  runAs: RunAs | undefined,
): Promise<ChildSetup> {
  const { addEnvFile } = await import('../documents/env-file.js');
  const env = new Map<string, string>();
  const adviceOnOption = (option: string): string => `give --${option}, since the options are read before this file`;
  for (const path of paths) await addEnvFile(path, env, { dollars: 'refused', runAs, adviceOnOption });
  return { variables: { ...before, ...Object.fromEntries(env) } };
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
