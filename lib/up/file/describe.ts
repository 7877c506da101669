import { printable } from '../../log/text.js';
import type { Plan } from '../plan.js';

/** One line for each process, in the order in which their roles start them. */
export function describePlan({ processes, keystones, sidecars }: Plan): string {
  const rank = (name: string): number => (sidecars.includes(name) ? sidecars.indexOf(name) : sidecars.length);
  const width = Math.max(...processes.map(({ name }) => name.length));
  return processes
    .toSorted((a, b) => rank(a.name) - rank(b.name))
    .map(({ name, command }) => {
      const role = keystones.includes(name) ? 'keystone' : sidecars.includes(name) ? 'sidecar' : '-';
      return `${name.padEnd(width)}  ${role.padEnd('keystone'.length)}  ${printable(JSON.stringify(command))}\n`;
    })
    .join('');
}
