// Resolves `--user`, and checks that the wrapper may switch to it. Like `docker run --user`, this reads /etc/passwd and
// /etc/group itself, since the image may have no C library to ask.
import { readFileSync } from 'node:fs';
import { IS_EXECUTABLE } from '../io/form.js';
import type { User } from '../io/spawn.js';
import { attempt } from '../log/errors.js';
import { didYouMean, quoted } from '../log/text.js';

/** Docker and containerd take no larger uid or gid. */
const MAX_ID = 2 ** 31 - 1;

export interface Account {
  /** Undefined if the wrapper already runs as that user. */
  user: User | undefined;
  variables: { HOME: string; USER: string; LOGNAME: string };
}

/** `text` has passed `parseUser`. With `isCheck`, nothing will run, so no privilege is needed. */
export function readAccount(text: string, refuse: (message: string) => never, isCheck = false): Account {
  const account = findAccount(text, readText, refuse);
  const missing = account.user && !isCheck && findMissingPrivilege(account.user, readText);
  if (missing) refuse(`epitaph cannot run a process as ${quoted(text)}: ${missing}`);
  return account;
}

export function findAccount(text: string, read: ReadText, refuse: (message: string) => never): Account {
  const [who = '', group] = text.split(':');

  const find = (kind: string, path: string, wanted: string): { id: number; row: string[] | undefined } => {
    const rows = rowsOf(read(path));
    const isNumber = /^\d+$/.test(wanted);
    const row = rows.find(([name, , id]) => (isNumber ? Number(id) === Number(wanted) : name === wanted));
    if (!row && !isNumber) {
      const names = rows.map(([name = '']) => name);
      refuse(`${path} has no ${kind} ${quoted(wanted)}${didYouMean(wanted, names) || ': add it, or give a number'}`);
    }
    const id = Number(row?.[2] ?? wanted);
    if (id > MAX_ID) refuse(`the ${kind} ${quoted(wanted)} is out of range: give a number up to ${MAX_ID}`);
    return { id, row };
  };

  const { id: uid, row } = find('user', '/etc/passwd', who);
  const isOwn = uid === process.geteuid?.();
  const [name = `${uid}`, , , primary = '', , home] = row ?? [];
  let gid = isOwn && !row ? process.getegid?.() : undefined;
  if (/^\d+$/.test(primary)) gid = Number(primary);
  if (group !== undefined) gid = find('group', '/etc/group', group).id;
  // Docker would fall back to the group of root, which is unsafe.
  if (gid === undefined) return refuse(`/etc/passwd has no group for ${name}: give one, as in "${name}:${uid}"`);

  const memberships = rowsOf(row && group === undefined ? read('/etc/group') : '')
    .filter(([, , , members = '']) => members.split(',').includes(name))
    .map(([, , id]) => Number(id));
  return {
    user: isOwn && gid === process.getegid?.() ? undefined : { uid, gid, groups: [...new Set([gid, ...memberships])] },
    variables: { HOME: home || '/', USER: name, LOGNAME: name },
  };
}

/** A row with no number for an id is left out, so that a damaged one never stands for root. */
function rowsOf(text = ''): string[][] {
  const rows = text.split('\n').map((line) => line.trim().split(':'));
  return rows.filter(([name = '', , id = '']) => !name.startsWith('#') && /^\d+$/.test(id));
}

/** The bit of each capability. Without KILL, a process of another user could be started, and never stopped. */
const CAPABILITIES = { SETUID: 7n, SETGID: 6n, KILL: 5n };

/** Undefined for a file that cannot be read. */
type ReadText = (path: string) => string | undefined;

const readText: ReadText = (path) => attempt(() => readFileSync(path, 'utf8'));

/** Why this process cannot start and stop one of that user, with the fix. */
export function findMissingPrivilege({ uid, groups }: User, read: ReadText): string | undefined {
  const effective = /^CapEff:\s*([\da-f]+)$/m.exec(read('/proc/self/status') ?? '')?.[1];
  const isRoot = process.geteuid?.() === 0;
  const missing = Object.entries(CAPABILITIES)
    .filter(([, bit]) => (effective === undefined ? !isRoot : ((BigInt(`0x${effective}`) >> bit) & 1n) === 0n))
    .map(([name]) => name);
  // The npm package cannot drop the capabilities of a user other than root, so the process would inherit them.
  if (missing.length > 0 || (!isRoot && !IS_EXECUTABLE)) {
    return isRoot
      ? `it lacks the capabilities ${missing.join(', ')}: add them to the container (--cap-add), or give no user`
      : 'it is not root: run it as root, or give no user';
  }

  const unmapped = (kind: string, ids: number[]): string | undefined => {
    const ranges = read(`/proc/self/${kind}_map`)?.trim().split('\n');
    const id = ranges && ids.find((one) => !ranges.some((range) => isInRange(one, range)));
    return id === undefined
      ? id
      : `this user namespace has no ${kind} ${id}: map it (/etc/sub${kind}), or give no user`;
  };
  const isDenied = read('/proc/self/setgroups')?.trim() === 'deny';
  return (
    unmapped('uid', [uid]) ??
    unmapped('gid', groups) ??
    (isDenied ? 'this user namespace forbids a change of groups: map it with newgidmap, or give no user' : undefined)
  );
}

/** A line of an id map: the first id inside, the first outside, and how many. */
function isInRange(id: number, line: string): boolean {
  const [first = 0, , count = 0] = line.trim().split(/\s+/).map(Number);
  return id >= first && id < first + count;
}
