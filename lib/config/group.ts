import { suggestOneOf } from '../log/suggest.js';
import { quoted } from '../log/text.js';
import { leavesOf } from './conditions.js';
import { findCycle } from './cycles.js';
import { peerNames } from './dependencies.js';
import type { Policy } from './policy.js';

export interface GroupProblem {
  /** The wrapper whose options have to change. */
  name: string;
  option: 'birth-deps' | 'death-deps' | 'vital-deps';
  message: string;
}

/** What no wrapper can see alone, for whoever knows them all before they start. */
export function findGroupProblem(
  policies: ReadonlyMap<string, Policy>,
  names = [...policies.keys()],
): GroupProblem | undefined {
  for (const [name, { birth, death, vital }] of policies) {
    const deaths = leavesOf(death).filter((leaf) => leaf.kind === 'peer');
    const lists = [['birth-deps', birth] as const, ['death-deps', deaths] as const, ['vital-deps', vital] as const];
    for (const [option, dependencies] of lists) {
      const stranger = peerNames(dependencies).find((peer) => !policies.has(peer));
      if (stranger === undefined) continue;
      const message = `${name} depends on ${quoted(stranger)}, which is not here${suggestOneOf(stranger, names)}`;
      return { name, option, message };
    }
  }
  const cycle = findCycle(new Map([...policies].map(([name, { birth }]) => [name, peerNames(birth)])));
  if (!cycle) return undefined;
  // Roles alone make no cycle, and it is most often a sidecar that was told to wait.
  const name = cycle.find((member) => policies.get(member)?.role === 'sidecar') ?? cycle[0] ?? '';
  const message = `these wait for each other, so none would start: ${cycle.join(' -> ')}; remove a birth dependency`;
  return { name, option: 'birth-deps', message };
}
