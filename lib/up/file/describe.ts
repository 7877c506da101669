import { printable } from '../../log/text.js';
import type { Plan } from '../plan.js';

/** One line for each process that would run, in the order in which their roles start them. */
export function describePlan({ processes, setup, keystones, sidecars }: Plan): string {
  const ordered = [...setup, ...sidecars];
  const rank = (name: string): number => (ordered.includes(name) ? ordered.indexOf(name) : ordered.length);
  const roles = Object.entries({ setup, keystone: keystones, sidecar: sidecars });
  const width = Math.max(...processes.map(({ name }) => name.length));
  return processes
    .toSorted((a, b) => rank(a.name) - rank(b.name))
    .map(({ name, command, user }) => {
      const role = roles.find(([, names]) => names.includes(name))?.[0] ?? '-';
      const as = user ? `  as ${user.uid}:${user.gid}` : '';
      return `${name.padEnd(width)}  ${role.padEnd('keystone'.length)}  ${printable(JSON.stringify(command))}${as}\n`;
    })
    .join('');
}
