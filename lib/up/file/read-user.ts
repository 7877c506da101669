// As `docker run --user` does, this reads the two files itself: the image may have no C library to ask.
import type { Value } from '../../documents/value.js';
import type { User } from '../../io/user.js';
import { didYouMean } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import { findMissingPrivilege, type ReadText, readText } from './privilege.js';

/** The largest that Docker and containerd take. */
const MAX_ID = 2 ** 31 - 1;

export interface Account {
  /** Undefined if that is who runs `up`. */
  user: User | undefined;
  variables: { HOME: string; USER: string; LOGNAME: string };
}

export function readUser(value: Value, text: string, isCheck: boolean): Account {
  const { user, variables } = findAccount(text, readText, (message) => value.refuse(message));
  const missing = user && !isCheck && findMissingPrivilege(user, readText);
  if (missing) value.refuse(`up cannot run a process as ${quoted(text)}: ${missing}`);
  return { user, variables };
}

export function findAccount(text: string, read: ReadText, refuse: (message: string) => never): Account {
  const [, who, group] = /^([^:\s]+)(?::([^:\s]+))?$/.exec(text.trim()) ?? [];
  if (who === undefined) return refuse(`user: bad value ${quoted(text)}: expected NAME or UID, with or without :GROUP`);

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
  // Docker would give it the group of root.
  if (gid === undefined) return refuse(`/etc/passwd has no group for ${name}: give one, as in user: "${name}:${uid}"`);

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
