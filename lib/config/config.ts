// A wrapper's options, read and checked against each other.
import { formatDuration } from '../log/text.js';
import type { Environment } from '../values/basic.js';
import { signalName } from '../values/signals.js';
import type { Flags } from './arguments.js';
import { peerNames } from './dependencies.js';
import type { OptionName, Settings } from './options.js';
import { compilePolicy, type Dependents, type Policy, termMapping } from './policy.js';
import { roleProblems } from './roles.js';
import { conflict, type Problem, type Reading, readSettings } from './settings.js';
import { withVariableProbes } from './variable-probes.js';

export interface Config {
  settings: Settings;
  policy: Policy;
  /** Even with problems, the wrapper uses the other settings to write its tombstone and run `--post-stop`. */
  problems: Problem[];
  /** False if the graveyard or the run id is bad, so that the tombstone has no known place. */
  hasUsableGraveyard: boolean;
}

/** A `compose run` container keeps these options. The others describe its service, and not the one-off command. */
export const ONE_OFF_OPTIONS: readonly OptionName[] = [
  ...(['graveyard', 'run-id', 'order', 'birth-deps', 'birth-timeout', 'on-birth-timeout', 'vital-deps'] as const),
  ...(['stop-signal', 'map-signal', 'signal-scope', 'grace-period', 'leftovers', 'log-level', 'log-format'] as const),
  ...(['user', 'env-file'] as const),
];

export function loadConfig(flags: Flags, env: Environment, options?: readonly OptionName[]): Config {
  return configOf(withVariableProbes(readSettings(flags, env, options), env), env);
}

export function configOf(reading: Reading, env: Environment, dependents?: Dependents): Config {
  const { settings } = reading;
  return {
    settings,
    policy: compilePolicy(reading, env, dependents),
    problems: [...reading.problems, ...findConflicts(reading)],
    hasUsableGraveyard: !reading.problems.some(({ option }) => option === 'graveyard' || option === 'run-id'),
  };
}

/** Values that are each well formed, but do not go together. */
export function findConflicts(reading: Reading): Problem[] {
  return [selfDependencies, roleProblems, duplicateNotifiers, mappingProblems, timeoutProblems].flatMap((find) =>
    find(reading),
  );
}

function timeoutProblems(reading: Reading): Problem[] {
  const { ready, 'ready-timeout': timeout } = reading.settings;
  if (timeout === 'never' || ready.length > 0) return [];
  const expected = `${reading.spell('ready')} as well, since with no probe a child is ready as soon as it has started`;
  return [conflict(reading, 'ready-timeout', formatDuration(timeout), expected)];
}

function selfDependencies(reading: Reading): Problem[] {
  const { settings } = reading;
  const { name } = settings;
  return (['birth-deps', 'death-deps', 'vital-deps'] as const).flatMap((option) =>
    name !== undefined && peerNames(settings[option]).includes(name)
      ? [conflict(reading, option, name, 'the name of another wrapper: this one cannot depend on itself')]
      : [],
  );
}

function duplicateNotifiers(reading: Reading): Problem[] {
  const { settings } = reading;
  const names = settings.notifier.map(({ name }) => name);
  return names
    .filter((name, index) => names.indexOf(name) < index)
    .map((name) => conflict(reading, 'notifier', name, 'each notifier name once'));
}

function mappingProblems(reading: Reading): Problem[] {
  const { settings, sources, spell } = reading;
  const twice = settings['map-signal'].filter(
    ({ from }, index, all) => all.findIndex((other) => other.from === from) < index,
  );
  const mapped = termMapping(settings);
  const disagrees = mapped !== undefined && sources['stop-signal'] !== undefined && mapped !== settings['stop-signal'];
  return [
    ...twice.map(({ from }) => conflict(reading, 'map-signal', signalName(from), 'each signal once before an =')),
    ...(disagrees
      ? [
          conflict(
            reading,
            'map-signal',
            `TERM=${signalName(mapped)}`,
            `the same signal as ${spell('stop-signal')}, which also says what a TERM becomes: keep one`,
          ),
        ]
      : []),
  ];
}
