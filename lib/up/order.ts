import { configOf } from '../config/config.js';
import { awaitsEnd, peerNames, reachableFrom } from '../config/dependencies.js';
import type { Dependents, Policy } from '../config/policy.js';
import { SIGNALS } from '../values/signals.js';
import { type Plan, readingOf } from './plan.js';

/**
 * Finds, for each process, the processes that need it and so must stop first. An order in the file outranks this: a log
 * shipper that starts after `app` and has `death-deps: app` still leaves last.
 */
export function findDependents(plan: Plan): Map<string, Dependents> {
  const configs = new Map(
    plan.processes
      .filter(({ name }) => !plan.setup.includes(name))
      .map((process) => [process.name, configOf(readingOf(process, plan), {})]),
  );
  const roleOf = (name: string): Policy['role'] => configs.get(name)?.policy.role;
  const unlisted = [...configs.keys()].filter((name) => roleOf(name) === 'unlisted');
  const outlives = new Map(
    [...configs].map(([name, { policy, settings }]) => {
      const names = policy.hold.flatMap((leaf) =>
        'name' in leaf ? leaf.name : leaf.kind === 'helpers-gone' ? [...leaf.later, ...unlisted] : [],
      );
      return [name, [...names, ...peerNames(settings['death-deps'])]];
    }),
  );

  const dependents = new Map(
    [...configs.keys()].map((name) => [name, { onTerm: [] as string[], onRelease: [] as string[] }]),
  );
  for (const [name, { policy, settings }] of configs) {
    // A process that gets no stop signal ends only after the others have, so they must not wait for it.
    if ((policy.stopSignal === 'none' && !policy.actions.hasPreStop) || policy.signalMap[SIGNALS.SIGTERM] === 0)
      continue;
    // A process does not need a peer whose end it waited for.
    const needs = peerNames([
      ...settings['birth-deps'].filter((dependency) => !awaitsEnd(dependency)),
      ...policy.vital,
    ]);
    for (const needed of needs) {
      // Two processes that each waited for the other to stop would both run into their timeouts.
      if (reachableFrom(outlives, [name]).has(needed)) continue;
      if (!outlives.get(needed)?.includes(name)) dependents.get(needed)?.onTerm.push(name);
      outlives.get(needed)?.push(name);
      if (roleOf(needed) === policy.role && policy.role !== 'sidecar') dependents.get(needed)?.onRelease.push(name);
    }
  }
  return dependents;
}
