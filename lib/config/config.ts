import type { Flags } from './arguments.js';
import { findConflicts } from './conflicts.js';
import type { Environment } from './environment.js';
import { withKubexitMeaning } from './kubexit.js';
import type { Settings } from './options.js';
import { compilePolicy, type Dependents, type Policy } from './policy.js';
import { type Problem, readSettings, type Spelling } from './settings.js';

export interface Config {
  settings: Settings;
  policy: Policy;
  /** The rest of the config is usable all the same, for the tombstone and `--post-stop`. */
  problems: Problem[];
  /** False if the graveyard or the run id is among the problems, so that nobody knows where the tombstone belongs. */
  hasUsableGraveyard: boolean;
}

export function loadConfig(flags: Flags, env: Environment, spell?: Spelling, dependents?: Dependents): Config {
  const reading = readSettings(flags, env, undefined, spell);
  const settings = withKubexitMeaning(reading, env);
  return {
    settings,
    policy: compilePolicy({ ...reading, settings }, env, dependents),
    problems: [...reading.problems, ...findConflicts(reading)],
    hasUsableGraveyard: !reading.problems.some(({ option }) => option === 'graveyard' || option === 'run-id'),
  };
}
