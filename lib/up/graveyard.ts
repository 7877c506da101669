import { chmodSync, existsSync, lstatSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { Layout, Runs } from '../graveyard/format/layout.js';
import { readTombstone } from '../graveyard/read/read-tombstone.js';
import { type Claim, claimName, type ClaimOptions, NameHeld } from '../graveyard/write/claim.js';
import { STICKY } from '../io/descriptors.js';
import { attempt, errorCause, Failure } from '../log/errors.js';
import type { Log } from '../log/logger.js';
import type { Host } from '../process/host.js';
import type { Members } from '../process/members.js';
import type { Environment } from '../values/basic.js';
import { isEntryPoint } from '../graveyard/entry-point.js';
import { OWN_NAME, type Plan } from './plan.js';

const SHARED_MODE = STICKY | 0o777;
const PRIVATE_MODE = 0o700;

export interface Graveyard {
  path: string;
  /** `temporary` is removed at the end, and `found` keeps its permissions. */
  origin: 'temporary' | 'made' | 'found';
}

interface GraveyardOptions {
  plan: Plan;
  host: Host;
  members: Members;
  log: Log;
}

/** `given` is the value of `--graveyard`. */
export async function makeGraveyard(given: string | undefined, options: GraveyardOptions): Promise<Graveyard> {
  if (given !== undefined && existsSync(given)) return { path: resolve(given), origin: 'found' };
  const graveyard: Graveyard =
    given === undefined
      ? { path: makeTemporary(options.host.env), origin: 'temporary' }
      : { path: makeGiven(resolve(given)), origin: 'made' };
  await protectGraveyard(graveyard, options);
  return graveyard;
}

/** Opens the graveyard to the users of the processes, and to no others. */
export async function protectGraveyard(
  { path, origin }: Graveyard,
  { plan, host, members, log }: GraveyardOptions,
): Promise<void> {
  if (origin === 'found') return;
  const uids = [...new Set(plan.processes.flatMap(({ user }) => user?.uid ?? []))].sort((a, b) => a - b);
  const { hiddenDirectory } = new Layout(path, undefined);
  for (const directory of [path, hiddenDirectory]) {
    attempt(() => mkdirSync(directory, PRIVATE_MODE));
    // Another user may have put a link or a directory here. But a volume given by --graveyard may report any owner.
    const stats = attempt(() => lstatSync(directory));
    const isOurs = stats?.uid === process.geteuid?.() || (origin === 'made' && uids.length === 0);
    if (!stats?.isDirectory() || !isOurs)
      throw new Failure(
        `the graveyard ${path} is not ours, or is gone: give --graveyard a directory that exists and stays`,
      );
  }
  // Some file systems have no modes.
  attempt(() => chmodSync(path, uids.length > 0 ? STICKY | PRIVATE_MODE : PRIVATE_MODE));
  if (uids.length === 0) return;
  chmodSync(hiddenDirectory, SHARED_MODE);
  if (await members.grantAccess(path, uids)) return;
  // When `up` is the entry point, every process in the container belongs to its group.
  if (isEntryPoint(host.pid)) chmodSync(path, SHARED_MODE);
  else
    log(
      'warn',
      `${path} takes no access control list, so other users cannot run epitaph in this group: give them a --graveyard`,
    );
}

export function removeGraveyard({ path, origin }: Graveyard, log: Log): void {
  try {
    if (origin === 'temporary') rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  } catch (error) {
    log('warn', `cannot remove ${path} (${errorCause(error)})`);
  }
}

function makeGiven(path: string): string {
  try {
    mkdirSync(dirname(path), { recursive: true });
    mkdirSync(path, PRIVATE_MODE);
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

interface JoinOptions extends Pick<ClaimOptions, 'layout' | 'log' | 'keep' | 'checkInterrupt'> {
  /** The previous supervisor's claim on the name. */
  claim: Claim | undefined;
  lifelineFd: number | undefined;
  /** The names of the processes, or none once any process has been started. */
  unstarted: readonly string[];
  onStop: () => void;
}

/**
 * Gives `up` a tombstone of its own, which keeps a second group out of the graveyard and lets `epitaph stop` end this
 * one. Resolves with the function that writes its end.
 */
export async function joinGraveyard(given: JoinOptions): Promise<(exitCode: number) => void> {
  const { claim, lifelineFd, layout, unstarted, onStop } = given;
  const options: ClaimOptions = {
    ...given,
    name: OWN_NAME,
    guessesRuns: false,
    fixedFields: {},
    handlers: { stop: onStop, notify: () => Promise.resolve({ error: 'NotDeclared' }) },
  };
  const { writer, predecessor } = claim
    ? await (await import('../graveyard/write/resume-claim.js')).resumeClaim(options, claim, lifelineFd)
    : await claimName(options).catch((error: unknown) => Promise.reject(explained(error, layout)));
  // Open a new run, so that the tombstones of an earlier `up` are ignored.
  const runs = new Runs(layout);
  const earlier = await Promise.all(unstarted.map((name) => readTombstone(layout.tombstone(name))));
  const tombstones = [predecessor, ...earlier.map(({ tombstone }) => tombstone)];
  if (unstarted.length > 0 && tombstones.some((one) => one && runs.includes(one))) runs.openAfter(runs.current());

  const born = claim?.identity.Appeared ?? new Date().toISOString();
  const life = { Born: born, Ready: born };
  writer.publish(life);
  return (ExitCode) => writer.publish({ ...life, Reason: 'Exited', ExitCode, Died: new Date().toISOString() });
}

function explained(error: unknown, { directory }: Layout): Error {
  if (!(error instanceof NameHeld)) return error as Error;
  return new Failure(`another up is running in ${directory}: stop it, or give this one another --graveyard`);
}
