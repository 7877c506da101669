import { reachableFrom } from '../../config/cycles.js';
import { awaitsEnd, type Dependency, peerNames } from '../../config/dependencies.js';
import type { Plan } from '../plan.js';
import type { Policies } from './check-plan.js';

/** A database that is given two minutes to start gets them from those that wait for it too. */
export function extendBirthTimeouts({ processes, setup }: Plan, policies: Policies): void {
  // A step is over before anyone starts to wait for it.
  const takesTime = (dependency: Dependency): boolean => dependency.kind !== 'peer' || !setup.includes(dependency.name);
  const waits = new Map([...policies].map(([name, { birth }]) => [name, peerNames(birth.filter(takesTime))]));
  for (const { name, flags } of processes) {
    const own = policies.get(name);
    if (!own?.birthTimeoutPauses) continue;
    const timeouts = [...reachableFrom(waits, [name])].map((member) => policies.get(member)?.birthTimeout ?? 0);
    const longest = Math.max(...timeouts.map((timeout) => (timeout === 'never' ? Infinity : timeout)));
    if (longest === Infinity) flags['birth-timeout'] = ['never'];
    // A timeout that is set no longer pauses for a migration.
    else if (longest !== own.birthTimeout && !own.birth.filter(takesTime).some(awaitsEnd))
      flags['birth-timeout'] = [`${longest}ms`];
  }
}
