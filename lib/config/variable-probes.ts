// `env:NAME` stands for the probe in that variable. The option's own parser reads it, so it may be whatever may be written there.
import { valueOfProbe } from '../probes/schemes.js';
import { BadValue, type Environment } from '../values/basic.js';
import type { Dependency } from './dependencies.js';
import { OPTIONS } from './options.js';
import { conflict, type Reading } from './settings.js';

const OPTIONS_WITH_PROBES = ['birth-deps', 'ready', 'health', 'death-deps', 'vital-deps'] as const;

/**
 * Replaces each `env:NAME` with its probe. With an env file the value may be yet to come, or may change, so the probe
 * looks it up at each attempt instead. A vital dependency is never left to that, since it must be known to be an end.
 */
export function withVariableProbes(reading: Reading, env: Environment): Reading {
  const settings = { ...reading.settings };
  const problems = [...reading.problems];
  for (const option of settings['env-file'].length > 0 ? (['vital-deps'] as const) : OPTIONS_WITH_PROBES) {
    const resolved = settings[option].flatMap((item: Dependency) => {
      try {
        return item.kind === 'env' ? valueOfProbe(item, env, OPTIONS[option].parse) : item;
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
        const note = settings['env-file'].length > 0 ? ' (a vital dependency is not looked up in the env files)' : '';
        problems.push(conflict(reading, option, item.label, error.message + note));
        return [];
      }
    });
    Object.assign(settings, { [option]: resolved });
  }
  return { ...reading, settings, problems };
}
