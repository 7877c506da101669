import { readFileSync } from 'node:fs';
import { attempt } from '../../io/attempt.js';
import { IS_EXECUTABLE } from '../../io/form.js';
import type { User } from '../../io/user.js';

/** By their bits. Without KILL a process of another user could be started, and never stopped. */
const CAPABILITIES = { SETUID: 7n, SETGID: 6n, KILL: 5n };

/** Undefined for a file that cannot be read. */
export type ReadText = (path: string) => string | undefined;

export const readText: ReadText = (path) => attempt(() => readFileSync(path, 'utf8'));

/** Why this process cannot start and stop one of that user, with the fix. */
export function findMissingPrivilege({ uid, groups }: User, read: ReadText): string | undefined {
  const effective = /^CapEff:\s*([\da-f]+)$/m.exec(read('/proc/self/status') ?? '')?.[1];
  const isRoot = process.geteuid?.() === 0;
  const missing = Object.entries(CAPABILITIES)
    .filter(([, bit]) => (effective === undefined ? !isRoot : ((BigInt(`0x${effective}`) >> bit) & 1n) === 0n))
    .map(([name]) => name);
  // Node could not keep the capabilities of another user from the process.
  if (missing.length > 0 || (!isRoot && !IS_EXECUTABLE)) {
    return isRoot
      ? `it lacks the capabilities ${missing.join(', ')}: add them to the container (--cap-add), or remove user`
      : 'it is not root: run it as root, or remove user';
  }

  const unmapped = (kind: string, ids: number[]): string | undefined => {
    const ranges = read(`/proc/self/${kind}_map`)?.trim().split('\n');
    const id = ranges && ids.find((one) => !ranges.some((range) => isInRange(one, range)));
    return id === undefined ? id : `this user namespace has no ${kind} ${id}: map it (/etc/sub${kind}), or remove user`;
  };
  const isDenied = read('/proc/self/setgroups')?.trim() === 'deny';
  return (
    unmapped('uid', [uid]) ??
    unmapped('gid', groups) ??
    (isDenied ? 'this user namespace forbids a change of groups: map it with newgidmap, or remove user' : undefined)
  );
}

/** A line of an id map: the first id inside, the first outside, and how many. */
function isInRange(id: number, line: string): boolean {
  const [first = 0, , count = 0] = line.trim().split(/\s+/).map(Number);
  return id >= first && id < first + count;
}
