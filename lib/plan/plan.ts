// The planner of Kubernetes, compose and `up`: it derives each wrapper's settings, and checks them all together.
import { findConflicts } from '../config/config.js';
import { findCycle, type Leaf, leavesOf, type PeerDependency, peerNames } from '../config/dependencies.js';
import type { OptionName, Settings } from '../config/options.js';
import { compilePolicy, type Policy } from '../config/policy.js';
import { type Problem, withSettings } from '../config/settings.js';
import { quoted, suggestOneOf } from '../log/text.js';
import { deriveBirthTimeouts, deriveSettings, longestUnready } from './derive.js';
import type { Derived, Facts, Group, Unit } from './unit.js';

export interface PlannedWrapper<Item extends Unit = Unit> {
  unit: Item;
  derived: Derived;
  /** All that was given and derived. */
  settings: Settings;
  policy: Policy;
}

/**
 * Plans a wrapper for each unit that has facts. `refuse` gets the first problem, of one wrapper or among them. `check`
 * makes the platform's own checks, which can explain a cycle better than the planner can.
 */
export function planWrappers<Item extends Unit>(
  group: Group<Item>,
  facts: ReadonlyMap<string, Facts>,
  refuse: (unit: Item, problem: Problem) => never,
  check?: (wrapper: PlannedWrapper<Item>) => void,
): PlannedWrapper<Item>[] {
  const plan = (unit: Item, derived: Derived): PlannedWrapper<Item> => {
    const reading = withSettings(unit.given, derived);
    const [problem] = [...reading.problems, ...findConflicts(reading)];
    if (problem) refuse(unit, problem);
    return { unit, derived, settings: reading.settings, policy: compilePolicy(reading, unit.env) };
  };
  const wrappers = group.units.flatMap((unit) => {
    const own = facts.get(unit.name);
    return own ? [plan(unit, deriveSettings(unit, own, group, facts))] : [];
  });
  const names = group.units.map(({ name }) => name);
  refuseStrangers(wrappers, names, refuse);
  for (const wrapper of wrappers) check?.(wrapper);
  refuseCycle(wrappers, refuse);

  // A birth timeout depends on all the waits, those that the roles imply included, so it is derived last.
  const allowed = new Map(facts);
  for (const { unit, settings } of wrappers) {
    const own = facts.get(unit.name);
    if (own) allowed.set(unit.name, { ...own, readyWithin: Math.max(own.readyWithin, longestUnready(settings)) });
  }
  const timeouts = deriveBirthTimeouts(new Map(wrappers.map(({ unit, policy }) => [unit.name, policy])), allowed);
  return wrappers.map((wrapper) => {
    const { unit, derived } = wrapper;
    const timeout = unit.isSet('birth-timeout') ? undefined : timeouts.get(unit.name);
    return timeout === undefined ? wrapper : plan(unit, { ...derived, 'birth-timeout': timeout });
  });
}

/** A wrapper alone cannot know that a peer will never appear. */
function refuseStrangers<Item extends Unit>(
  wrappers: readonly PlannedWrapper<Item>[],
  names: string[],
  refuse: (unit: Item, problem: Problem) => never,
): void {
  const wrapped = new Set(wrappers.map(({ unit }) => unit.name));
  for (const { unit, policy } of wrappers) {
    for (const [option, dependencies] of peerDependenciesOf(policy)) {
      const stranger = dependencies.find(({ name }) => !wrapped.has(name))?.name;
      if (stranger === undefined) continue;
      const message = `${unit.name} depends on ${quoted(stranger)}, which is not here${suggestOneOf(stranger, names)}`;
      refuse(unit, { option, message });
    }
  }
}

function refuseCycle<Item extends Unit>(
  wrappers: readonly PlannedWrapper<Item>[],
  refuse: (unit: Item, problem: Problem) => never,
): void {
  const cycle = findCycle(new Map(wrappers.map(({ unit, policy }) => [unit.name, peerNames(policy.birth)]))) ?? [];
  const inCycle = cycle.flatMap((name) => wrappers.filter(({ unit }) => unit.name === name));
  // Roles alone make no cycle, so the cause is most often a sidecar with a birth dependency.
  const blamed = inCycle.find(({ policy }) => policy.role === 'sidecar') ?? inCycle[0];
  const message = `these wait for each other, so none would start: ${cycle.join(' -> ')}; remove a birth dependency`;
  if (blamed) refuse(blamed.unit, { option: 'birth-deps', message });
}

/** The peers that a wrapper depends on, under the option that a message should name. */
export function peerDependenciesOf({ birth, death, vital }: Policy): [OptionName, PeerDependency[]][] {
  const peersIn = (leaves: readonly Leaf[]): PeerDependency[] => leaves.filter((leaf) => leaf.kind === 'peer');
  return [
    ['birth-deps', peersIn(birth)],
    ['death-deps', peersIn(leavesOf(death))],
    ['vital-deps', peersIn(vital)],
  ];
}
