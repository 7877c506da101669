import { chmodSync, existsSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { Environment } from '../config/environment.js';
import { Layout } from '../graveyard/format/layout.js';
import { errorCause, Failure } from '../log/errors.js';
import type { Log } from '../log/logger.js';
import type { Host } from '../process/host.js';
import type { Members } from '../process/members.js';
import { isEntryPoint } from './entry-point.js';
import type { Plan } from './plan.js';

/** As /tmp is: all may add files, and none may replace another's. */
const SHARED_MODE = 0o1777;
const OWNERS_MODE = 0o1700;

export interface Graveyard {
  path: string;
  /** It is removed at the end. */
  isTemporary: boolean;
}

interface GraveyardOptions {
  /** The directory that was asked for. One that exists keeps its permissions. */
  given: string | undefined;
  plan: Plan;
  host: Host;
  members: Members;
  log: Log;
}

/** Makes a directory that the users of the group can enter, and no others. */
export async function makeGraveyard({ given, plan, host, members, log }: GraveyardOptions): Promise<Graveyard> {
  if (given !== undefined && existsSync(given)) return { path: resolve(given), isTemporary: false };
  const path = given === undefined ? makeTemporary(host.env) : makeGiven(resolve(given));
  const uids = [...new Set(plan.processes.flatMap(({ user }) => user?.uid ?? []))].sort((a, b) => a - b);
  if (uids.length > 0) {
    const { register } = new Layout(path, undefined);
    mkdirSync(register);
    chmodSync(register, SHARED_MODE);
    chmodSync(path, OWNERS_MODE);
    const isAdmitted = await members.admit(path, uids);
    // Whoever is in the container is of the group.
    if (!isAdmitted && isEntryPoint(host.pid)) chmodSync(path, SHARED_MODE);
    else if (!isAdmitted)
      log(
        'warn',
        `${path} takes no access control list, so other users cannot run epitaph in this group: give them a --graveyard`,
      );
  }
  return { path, isTemporary: given === undefined };
}

export function removeGraveyard({ path, isTemporary }: Graveyard, log: Log): void {
  try {
    if (isTemporary) rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  } catch (error) {
    log('warn', `cannot remove ${path} (${errorCause(error)})`);
  }
}

function makeGiven(path: string): string {
  try {
    mkdirSync(dirname(path), { recursive: true });
    mkdirSync(path, 0o700);
    return path;
  } catch (error) {
    throw new Failure(
      `cannot make the graveyard ${path} (${errorCause(error)}): give a --graveyard in a writable place`,
    );
  }
}

function makeTemporary(env: Environment): string {
  const failures: string[] = [];
  for (const parent of new Set([env.TMPDIR || '/tmp', '/tmp', '/dev/shm'])) {
    try {
      return mkdtempSync(resolve(parent, 'epitaph-up-'));
    } catch (error) {
      failures.push(`${parent} (${errorCause(error)})`);
    }
  }
  throw new Failure(`cannot make a graveyard in ${failures.join(', ')}: mount a writable volume and set TMPDIR to it`);
}
