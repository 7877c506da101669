// Reaches files and sockets with the rights of the child's user. A helper process does it, since a change of user would
// apply to every thread of the supervisor.
import { createReadStream, lstatSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import { constants } from 'node:os';
import { dirname, isAbsolute } from 'node:path';
import { errorCode } from '../log/errors.js';
import { STICKY } from './descriptors.js';
import { idsOf, type RunAs, spawn } from './spawn.js';
import { withDeadline } from './time.js';

/** The user can suspend the helper. */
const PATIENCE_MS = 30_000;
const WRITABLE_BY_OTHERS = 0o022;

type Reach = 'find' | 'connect' | 'read';

/** The helper of the npm package. init/user.c has that of the executable. Both exit with the errno. */
const SCRIPT = `const [ids, how, path] = process.argv.slice(1), [uid, gid, ...groups] = ids.split(' ').map(Number);
process.on('uncaughtException', ({ errno }) => process.exit(-errno || os.constants.errno.EINVAL));
process.setgroups(groups), process.setgid(gid), process.setuid(uid);
if (how === 'find') fs.accessSync(path);
if (how === 'connect') net.connect(path, () => process.exit());
if (how === 'read') fs.createReadStream(path).pipe(process.stdout);`;

/** Resolves with what was read, which is cut off just past `limit` bytes. Rejects with the code of a system error. */
export async function reachAs({ user, init }: RunAs, how: Reach, path: string, limit = 0): Promise<Buffer> {
  const result = await withDeadline(PATIENCE_MS, undefined, async (signal) => {
    const args = [...(init ? [] : ['-e', SCRIPT]), idsOf(user), how, path];
    const options = {
      env: {},
      stdio: ['ignore', 'pipe', 'ignore'],
      detached: false,
      argv0: 'epitaph:reach-as',
    } as const;
    const helper = spawn(init ?? process.execPath, args, options);
    signal.addEventListener('abort', () => helper.kill('SIGKILL'));
    let bytes = Buffer.alloc(0);
    for await (const piece of helper.stdout ?? []) {
      bytes = Buffer.concat([bytes, piece as Buffer]);
      if (bytes.length > limit) return bytes;
    }
    const end = await helper;
    if (end.exitCode === 0) return bytes;
    const name = Object.entries(constants.errno).find(([, errno]) => errno === end.exitCode)?.[0];
    throw new Error(name ?? `could not start (${errorCode(end) ?? end.signal})`);
  });
  if (result.ok) return result.value;
  throw Object.assign(new Error(result.error), { code: result.error });
}

/** Reads a file up to just past `limit` bytes, with the user's rights if there is a user. */
export async function readAs(runAs: RunAs | undefined, path: string, limit: number): Promise<Buffer> {
  if (runAs) return reachAs(runAs, 'read', path, limit);
  // A directory of certificates has hundreds of small files, and each would take a buffer of the default size.
  return Buffer.concat((await createReadStream(path, { end: limit, highWaterMark: 4096 }).toArray()) as Buffer[]);
}

/** Whether this user may be able to make the path lead to another file. It throws if the path leads nowhere. */
export function mayRedirect(uid: number, path: string): boolean {
  const absolute = isAbsolute(path) ? path : `${process.cwd()}/${path}`;
  const parent = dirname(absolute);
  if (parent === absolute) return false;
  if (mayRedirect(uid, parent)) return true;
  const [directory, entry] = [statSync(parent), lstatSync(absolute)];
  // In a directory such as /tmp, only its owner can replace an entry.
  const isProtected = (directory.mode & STICKY) !== 0 && entry.uid !== uid;
  if (directory.uid === uid || ((directory.mode & WRITABLE_BY_OTHERS) !== 0 && !isProtected)) return true;
  if (!entry.isSymbolicLink()) return false;
  // This throws for a loop of links.
  statSync(absolute);
  const target = readlinkSync(absolute);
  return mayRedirect(uid, isAbsolute(target) ? target : `${realpathSync.native(parent)}/${target}`);
}
