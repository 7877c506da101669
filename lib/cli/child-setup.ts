// Turns `--user` and `--env-file` into what a wrapper needs to start its child. Their code is loaded only if they are given.
import type { Action } from '../config/actions.js';
import type { Config } from '../config/config.js';
import type { RunAs } from '../io/spawn.js';
import { UsageError } from '../log/errors.js';
import type { Account } from '../process/account.js';
import type { ChildSetup } from '../process/child.js';
import type { Host } from '../process/host.js';
import type { Environment } from '../values/basic.js';
import { filesReadBy } from '../values/targets.js';
import type { EnvironmentOptions } from '../wrapper/child-environment.js';

const ACCOUNT_NOTE = 'account';

interface ChildOptions extends Omit<EnvironmentOptions, 'env'> {
  runAs: RunAs | undefined;
  /** Why the user cannot be had. */
  problem: string | undefined;
}

/** `flagProblems` are the mistakes in the command line, one of which may be a mistyped `--user`. */
export async function setUpChild(
  { settings, problems }: Config,
  flagProblems: readonly string[],
  host: Host,
): Promise<ChildOptions> {
  const account = settings.user === undefined ? undefined : await accountOf(settings.user, host);
  const problem = account instanceof UsageError ? account.message : undefined;
  const hasBadUser =
    problems.some(({ option }) => option === 'user') || flagProblems.some((one) => /--user\b/.test(one));
  // A hook runs even after a bad option, but never with more rights than it was meant to have.
  if (problem || hasBadUser) settings['post-stop'] = settings['post-stop'].filter(needsNoRights);

  const { user, variables = {} } = account instanceof UsageError ? {} : (account ?? {});
  const runAs = user && host.runAs(user);
  const paths = settings['env-file'];
  const readSetup = paths.length > 0 ? (): Promise<ChildSetup> => readEnvFiles(paths, variables, runAs) : undefined;
  return { runAs, problem, setup: { variables }, readSetup };
}

/** A later supervisor uses the first one's answer, since the app may have changed /etc/passwd. */
async function accountOf(text: string, { recovery }: Host): Promise<Account | UsageError> {
  const saved = recovery?.notes.get(ACCOUNT_NOTE) as Account | undefined;
  if (saved) return saved;
  const { readAccount } = await import('../process/account.js');
  try {
    const account = readAccount(text, (message) => {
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
