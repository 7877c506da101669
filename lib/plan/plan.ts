import { findConflicts } from '../config/conflicts.js';
import { findGroupProblem } from '../config/group.js';
import type { OptionName, Settings } from '../config/options.js';
import { compilePolicy, type Policy } from '../config/policy.js';
import type { Problem, Reading } from '../config/settings.js';
import { deriveSettings } from './derive.js';
import type { Derived, Facts, Group, Unit } from './unit.js';

export interface PlannedWrapper<Member extends Unit = Unit> {
  unit: Member;
  derived: Derived;
  /** What the wrapper will go by: all that was given and derived. */
  settings: Settings;
  policy: Policy;
}

/** Plans a wrapper for each unit that has facts. `refuse` gets the first problem, of one wrapper or among them. */
export function planWrappers<Member extends Unit>(
  group: Group<Member>,
  facts: ReadonlyMap<string, Facts>,
  refuse: (unit: Member, problem: Problem) => never,
): PlannedWrapper<Member>[] {
  const wrappers = group.units.flatMap((unit) => {
    const own = facts.get(unit.name);
    if (!own) return [];
    const derived = deriveSettings(unit, own, group, facts);
    const reading = withDerived(unit.given, derived);
    const [problem] = [...reading.problems, ...findConflicts(reading)];
    if (problem) refuse(unit, problem);
    return [{ unit, derived, settings: reading.settings, policy: compilePolicy(reading, unit.env) }];
  });
  const problem = findGroupProblem(
    new Map(wrappers.map(({ unit, policy }) => [unit.name, policy])),
    group.units.map(({ name }) => name),
  );
  const unit = group.units.find(({ name }) => name === problem?.name);
  if (problem && unit) refuse(unit, problem);
  return wrappers;
}

function withDerived(given: Reading, derived: Derived): Reading {
  const sources = Object.keys(derived).map((option) => [option, given.spell(option as OptionName)] as const);
  return {
    ...given,
    settings: { ...given.settings, ...(derived as Partial<Settings>) },
    sources: { ...given.sources, ...Object.fromEntries(sources) },
  };
}
