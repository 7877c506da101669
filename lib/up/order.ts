import { loadConfig } from '../config/config.js';
import { reachableFrom } from '../config/cycles.js';
import { awaitsEnd, peerNames } from '../config/dependencies.js';
import type { Dependents, Policy } from '../config/policy.js';
import { SIGNALS } from '../config/signals.js';
import { flagsOf, type Plan } from './plan.js';

/**
 * For each process, those that need it and so stop before it. An order that the file already gives comes first: a log
 * shipper that starts after `app` and has `death-deps: app` still leaves last.
 */
export function findDependents(plan: Plan): Map<string, Dependents> {
  const configs = new Map(
    plan.processes
      .filter(({ name }) => !plan.setup.includes(name))
      .map((process) => [process.name, loadConfig(flagsOf(process, plan), {})]),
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
    // One that is told nothing can only be waiting for the others to end.
    if ((policy.stopSignal === 'none' && !policy.actions.hasPreStop) || policy.signalMap[SIGNALS.SIGTERM] === 0)
      continue;
    // One that waited for another's end has no more need of it.
    const needs = peerNames([
      ...settings['birth-deps'].filter((dependency) => !awaitsEnd(dependency)),
      ...policy.vital,
    ]);
    for (const needed of needs) {
      // Two that each held out for the other would both be stopped by their timeouts.
      if (reachableFrom(outlives, [name]).has(needed)) continue;
      if (!outlives.get(needed)?.includes(name)) dependents.get(needed)?.onTerm.push(name);
      outlives.get(needed)?.push(name);
      if (roleOf(needed) === policy.role && policy.role !== 'sidecar') dependents.get(needed)?.onRelease.push(name);
    }
  }
  return dependents;
}
