import type { Flags } from './arguments.js';
import { findConflicts } from './conflicts.js';
import type { Environment } from './environment.js';
import { withKubexitMeaning } from './kubexit.js';
import type { OptionName, Settings } from './options.js';
import { compilePolicy, type Dependents, type Policy } from './policy.js';
import { type Problem, type Reading, readSettings, type Spelling } from './settings.js';

export interface Config {
  settings: Settings;
  policy: Policy;
  /** The rest of the config is usable all the same, for the tombstone and `--post-stop`. */
  problems: Problem[];
  /** False if the graveyard or the run id is among the problems, so that nobody knows where the tombstone belongs. */
  hasUsableGraveyard: boolean;
}

/** A one-off command keeps what it depends on and how it is stopped. All the rest describes its service. */
const ONE_OFF_OPTIONS: readonly OptionName[] = [
  ...(['graveyard', 'run-id', 'order', 'birth-deps', 'birth-timeout', 'on-birth-timeout', 'vital-deps'] as const),
  ...(['stop-signal', 'map-signal', 'signal-scope', 'grace-period', 'leftovers', 'log-level', 'log-format'] as const),
];

export function loadConfig(flags: Flags, env: Environment, spell?: Spelling, dependents?: Dependents): Config {
  return configOf(readSettings(flags, env, undefined, spell), env, dependents);
}

export function loadOneOffConfig(flags: Flags, env: Environment): Config {
  return configOf(readSettings(flags, env, ONE_OFF_OPTIONS), env);
}

function configOf(reading: Reading, env: Environment, dependents?: Dependents): Config {
  const settings = withKubexitMeaning(reading, env);
  return {
    settings,
    policy: compilePolicy({ ...reading, settings }, env, dependents),
    problems: [...reading.problems, ...findConflicts(reading)],
    hasUsableGraveyard: !reading.problems.some(({ option }) => option === 'graveyard' || option === 'run-id'),
  };
}
