import { setTimeout as pause } from 'node:timers/promises';
import { errorCause, errorCode, Failure } from '../../log/errors.js';
import { clearUnwritten, markUnwritten } from '../format/unwritten.js';
import { type Claimed, type ClaimOptions, instanceOf, NameHeld, openWriter } from './instance.js';
import { createHeartbeat, filesOf, type Registration } from './tombstone-writer.js';
import { removeFiles } from '../format/layout.js';
import { bootId, HEARTBEAT_MS } from '../format/liveness.js';
import { describePeer, isAlive, previousFields } from '../format/peer.js';
import { PeerWatch } from '../read/peer-watch.js';
import { readTombstone } from '../read/read-tombstone.js';
import { Runs } from '../format/runs.js';
import { connectTo } from '../format/socket.js';
import { FORMAT, type Tombstone } from '../format/tombstone.js';

/** Long enough for a rival that has bound its socket to listen on it and write its tombstone. */
const SECOND_LOOK_MS = 200;
const DOUBT_POLL_MS = 250;

/** Takes a name in the graveyard. Throws a `Failure` if it cannot. */
export async function claimName(claim: ClaimOptions): Promise<Claimed> {
  try {
    claim.layout.create();
    for (;;) {
      const claimed = await tryClaim(claim);
      if (claimed) clearUnwritten(claim.layout, claim.name);
      if (claimed) return claimed;
      claim.checkInterrupt();
    }
  } catch (error) {
    if (error instanceof Failure) throw error;
    if (['ENOSPC', 'EDQUOT'].includes(errorCause(error))) markUnwritten(claim.layout, claim.name, claim.about);
    throw unwritable(claim, error);
  }
}

/** Undefined if the tombstone changed hands meanwhile. */
async function tryClaim(claim: ClaimOptions): Promise<Claimed | undefined> {
  const { name, layout, log } = claim;
  const runs = new Runs(layout);
  const run = runs.current();
  const { tombstone: before } = await readTombstone(layout.tombstone(name));
  const ranInThisRun = before !== undefined && runs.includes(before, run);
  if (before && !before.Died && (await anyAlive([name], claim))) throw held(claim);
  // Docker is retrying a helper that crashed. If the job has ended meanwhile, the helper has to see that and leave.
  const isRetry = claim.isOrdered && before?.Reason === 'Exited' && describePeer(name, before, false).willRestart;
  if (claim.guessesRuns && !isRetry && (ranInThisRun || (await haveRolesChanged(claim, runs, run)))) {
    const others = layout.members().filter((member) => member !== name);
    // a and b start together, and a opens run 2 first. That a is alive must not make b stay in run 1.
    if (!(await anyAlive(others, claim, run))) runs.openAfter(run);
  }

  const first = Math.max(before?.Generation ?? 0, 0) + 1;
  const { generation, registration, checkRequests, refusal } = await takeGeneration(first, claim, runs);
  const { tombstone: latest } = await readTombstone(layout.tombstone(name));
  try {
    if (latest?.Instance !== before?.Instance) return void giveUp(registration);
    const predecessor = latest && runs.includes(latest) ? latest : undefined;
    const identity: Tombstone = {
      Format: FORMAT,
      Instance: newInstanceId(),
      Generation: generation,
      BootId: bootId(),
      Appeared: new Date().toISOString(),
      ActedOn: predecessor?.ActedOn,
      ...(predecessor && previousFields(predecessor)),
      ...claim.about,
    };
    const writer = openWriter(claim, registration, { name, identity, predecessor, revisionBase: 0 }, checkRequests);
    writer.begin();
    if (refusal) log('warn', `no socket can be made in the graveyard (${refusal}): a kill will take 30s to notice`);
    for (let old = Math.max(first - 1, 1); old < generation; old++) removeFiles(...filesOf(layout.instance(name, old)));
    if (before && !predecessor) log('debug', `the last ${name} was of an earlier run: this is run ${runs.current()}`);
    return { name, writer, predecessor };
  } catch (error) {
    giveUp(registration);
    throw error;
  }
}

/** A wrapper that ended without knowing of this one is from an `up` with other roles. */
async function haveRolesChanged(
  { name, members = [], layout }: ClaimOptions,
  runs: Runs,
  run: number,
): Promise<boolean> {
  for (const member of members.filter((other) => other !== name)) {
    const { tombstone } = await readTombstone(layout.tombstone(member));
    if (tombstone?.Died && tombstone.Members?.includes(name) === false && runs.includes(tombstone, run)) return true;
  }
  return false;
}

/** Binding a socket is exclusive, so of two wrappers that start together under one name, one gets it. */
async function takeGeneration(
  first: number,
  claim: ClaimOptions,
  runs: Runs,
): Promise<{ generation: number; registration: Registration; checkRequests: () => void; refusal: string | void }> {
  const { name, layout, log } = claim;
  for (let generation = first; ; generation++) {
    const { files, lifeline, checkRequests } = instanceOf(claim, generation);
    const refusal = await lifeline.listen(files.socket).catch(errorCause);
    if (refusal !== 'EADDRINUSE') {
      try {
        createHeartbeat(files);
        removeFiles(files.temporary, files.stopRequest);
        return { generation, registration: { name, layout, runs, files, lifeline, log }, checkRequests, refusal };
      } catch (error) {
        lifeline.close();
        if (errorCode(error) !== 'EEXIST') {
          removeFiles(files.heartbeat);
          throw error;
        }
      }
    }
    // Taken by a rival, or left by a wrapper that was killed before it wrote its tombstone.
    await pause(SECOND_LOOK_MS);
    if (await answers(files.socket)) throw held(claim);
  }
}

function giveUp({ lifeline, files }: Registration): void {
  lifeline.close();
  removeFiles(files.heartbeat);
}

/** Waits, if it has to, for the heartbeats of those whose lifelines cannot be reached. */
async function anyAlive(
  names: string[],
  { layout, log, checkInterrupt }: ClaimOptions,
  run = Infinity,
): Promise<boolean> {
  const watch = new PeerWatch({ layout, log: () => undefined });
  watch.follow(names);
  try {
    for (let round = 0; ; round++) {
      await watch.resync();
      const alive = [...watch.trackers.values()].filter(
        ({ name, peer, tombstone }) =>
          names.includes(name) && isAlive(peer) && tombstone?.Generation !== undefined && (tombstone.Run ?? 0) <= run,
      );
      if (alive.length === 0) return false;
      if (alive.some((tracker) => !tracker.isInDoubt)) return true;
      if ((round * DOUBT_POLL_MS) % HEARTBEAT_MS === 0) {
        log('info', `waiting for a heartbeat to show whether ${alive.map(({ name }) => name).join(', ')} still lives`);
      }
      await pause(DOUBT_POLL_MS);
      checkInterrupt();
    }
  } finally {
    watch.close();
  }
}

function answers(path: string): Promise<boolean> {
  const socket = connectTo(path);
  return new Promise<boolean>((resolve) => {
    socket.on('connect', () => resolve(true)).on('error', (error) => resolve(errorCode(error) === 'EAGAIN'));
  }).finally(() => socket.destroy());
}

/** It has only to differ from the others of its name, which spares loading node:crypto. */
function newInstanceId(): string {
  return `${Date.now().toString(36)}-${Math.random().toString(36).slice(2, 10)}`;
}

function held({ name, layout }: ClaimOptions): NameHeld {
  return new NameHeld(
    `the name ${name} is held by a live wrapper in ${layout.directory}: choose another --name or --run-id, or allow copies with --replicas yes`,
  );
}

function unwritable({ name, layout }: ClaimOptions, error: unknown): Failure {
  const fixes: Record<string, string | undefined> = {
    EROFS: 'mount a writable volume there',
    ENOSPC: 'free some space',
    EDQUOT: 'free some space',
    EMFILE: 'raise the limit on open files (ulimit -n)',
    ENOTDIR: 'point --graveyard at a directory',
    EISDIR: `remove the directory ${name} from it`,
  };
  const cause = errorCause(error);
  const fix =
    fixes[cause] ??
    'make it and its .epitaph folder writable by that user: chmod 777 it in the image or the volume, or in a pod set fsGroup';
  return new Failure(
    `cannot write to the graveyard ${layout.directory} as uid ${process.getuid?.()} (${cause}): ${fix}`,
  );
}
