import { peerNames } from './dependencies.js';
import { termMapping } from './policy.js';
import { roleProblems } from './roles.js';
import { conflict, type Problem, type Reading } from './settings.js';
import { signalName } from './signals.js';

/** Values that are each well formed, but do not go together. */
export function findConflicts(reading: Reading): Problem[] {
  return [selfDependencies, roleProblems, twinNotifiers, mappingProblems].flatMap((find) => find(reading));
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

function twinNotifiers(reading: Reading): Problem[] {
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
