// Taking a name in the graveyard.
import { existsSync } from 'node:fs';
import type { Server } from 'node:net';
import { pause } from '../../io/time.js';
import { errorCause, errorCode, Failure } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';
import { clearUnwritten, type Layout, markUnwritten, removeFiles, Runs } from '../format/layout.js';
import { bootId, connectTo, HEARTBEAT_MS } from '../format/liveness.js';
import { describePeer, isAlive, previousFields } from '../format/peer.js';
import { FORMAT, type Tombstone } from '../format/tombstone.js';
import { PeerWatch } from '../read/peer-watch.js';
import { readTombstone } from '../read/read-tombstone.js';
import { LifelineServer, type RequestHandlers } from './lifeline-server.js';
import { createHeartbeat, filesOf, type Instance, TombstoneWriter } from './tombstone-writer.js';

export interface ClaimOptions {
  name: string;
  layout: Layout;
  /** Whether to open a new run when the current one looks finished. */
  guessesRuns: boolean;
  /** `--order platform` was given, so the platform opens a run whenever the user starts the services. */
  isOrdered?: boolean;
  /** The keystones and the sidecars, if this wrapper is one of them. */
  withRoles?: readonly string[];
  /** The tombstone fields that stay the same for the wrapper's whole life. */
  fixedFields: Tombstone;
  handlers: Pick<RequestHandlers, 'notify'> & {
    stop(): void;
    /** `isRequested` says whether a restart of the nth child has been asked for. */
    restart?(isRequested: (child: number) => boolean): void;
  };
  log: Log;
  /** Called during any long wait. It ends the wait by throwing. */
  checkInterrupt: () => void;
  /** Saves the claim for the next supervisor. Called before the first tombstone is written, and for each new socket. */
  keep?: ((claim: Claim, lifeline: Server | undefined) => void) | undefined;
}

/** A name that has been taken, as plain data. */
export interface Claim {
  name: string;
  identity: Tombstone;
  predecessor: Tombstone | undefined;
  /**
   * Readers ignore a revision that is not above the last, so each new supervisor starts counting from a higher base.
   */
  revisionBase: number;
}

export interface Claimed {
  name: string;
  writer: TombstoneWriter;
  /** The last wrapper of this name, if that was in this run. */
  predecessor: Tombstone | undefined;
}

/** A live wrapper has the name. None of that wrapper's files were touched. */
export class NameHeld extends Failure {}

export function openWriter({ keep }: ClaimOptions, instance: Instance, claim: Claim): TombstoneWriter {
  instance.lifeline.share((server) => keep?.(claim, server));
  return new TombstoneWriter(instance, claim.identity, claim.revisionBase);
}

export function newInstance({ name, layout, handlers, log }: ClaimOptions, generation: number, runs: Runs): Instance {
  const files = layout.instance(name, generation);
  // A restart request stays on disk until the next child runs, so that a new supervisor finds it too.
  const isRequested = (child: number): boolean => {
    removeFiles(files.restartRequest(child - 1));
    return existsSync(files.restartRequest(child));
  };
  const checkRequests = (): void => (existsSync(files.stopRequest) ? handlers.stop() : handlers.restart?.(isRequested));
  const takeProof = (token: string): boolean => {
    const path = files.proof(token);
    const isThere = existsSync(path);
    removeFiles(path);
    return isThere;
  };
  const lifeline = new LifelineServer({ ...handlers, checkRequests, takeProof });
  return { name, layout, runs, files, lifeline, log, checkRequests };
}

/** How long another wrapper of the same name needs, after binding its socket, to listen and write its tombstone. */
const RIVAL_SETUP_MS = 200;
const HEARTBEAT_POLL_MS = 250;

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
    if (['ENOSPC', 'EDQUOT'].includes(errorCause(error))) markUnwritten(claim.layout, claim.name, claim.fixedFields);
    throw unwritable(claim, error);
  }
}

/** Returns undefined if another instance wrote the tombstone meanwhile. */
async function tryClaim(claim: ClaimOptions): Promise<Claimed | undefined> {
  const { name, layout, log } = claim;
  const runs = new Runs(layout);
  const run = runs.current();
  const { tombstone: before } = await readTombstone(layout.tombstone(name));
  const ranInThisRun = before !== undefined && runs.includes(before, run);
  if (before && !before.Died && (await anyAlive([name], claim))) throw nameHeld(claim);
  // Docker is retrying a helper that crashed. If the job has ended meanwhile, the helper has to see that and leave.
  const isRetry = claim.isOrdered && before?.Reason === 'Exited' && describePeer(name, before, false).willRestart;
  if (claim.guessesRuns && !isRetry && (ranInThisRun || (await haveRolesChanged(claim, runs, run)))) {
    const others = layout.withHeartbeats().filter((other) => other !== name);
    // Only wrappers of `run` count. If a and b start together and a opens run 2 first, a must not keep b in run 1.
    if (!(await anyAlive(others, claim, run))) runs.openAfter(run);
  }

  const first = Math.max(before?.Generation ?? 0, 0) + 1;
  const { generation, instance, socketError } = await takeGeneration(first, claim, runs);
  const { tombstone: latest } = await readTombstone(layout.tombstone(name));
  try {
    if (latest?.Instance !== before?.Instance) return void giveUp(instance);
    const predecessor = latest && runs.includes(latest) ? latest : undefined;
    const identity: Tombstone = {
      Format: FORMAT,
      Instance: newInstanceId(),
      Generation: generation,
      BootId: bootId(),
      Appeared: new Date().toISOString(),
      ActedOn: predecessor?.ActedOn,
      ...(predecessor && previousFields(predecessor)),
      ...claim.fixedFields,
    };
    const writer = openWriter(claim, instance, { name, identity, predecessor, revisionBase: 0 });
    writer.begin();
    if (socketError)
      log('warn', `no socket can be made in the graveyard (${socketError}): a kill will take 30s to notice`);
    for (let old = Math.max(first - 1, 1); old < generation; old++)
      removeFiles(...filesOf(layout.instance(name, old), before));
    if (before && !predecessor) log('debug', `the last ${name} was from an earlier run: this is run ${runs.current()}`);
    return { name, writer, predecessor };
  } catch (error) {
    giveUp(instance);
    throw error;
  }
}

/**
 * A keystone or sidecar that ended without listing this wrapper is from an earlier `compose up`, which had other roles.
 */
async function haveRolesChanged(
  { name, withRoles = [], layout }: ClaimOptions,
  runs: Runs,
  run: number,
): Promise<boolean> {
  for (const other of withRoles.filter((listed) => listed !== name)) {
    const { tombstone } = await readTombstone(layout.tombstone(other));
    if (tombstone?.Died && tombstone.Members?.includes(name) === false && runs.includes(tombstone, run)) return true;
  }
  return false;
}

/** Binding a socket is exclusive, so if two wrappers start together under one name, only one gets the generation. */
async function takeGeneration(
  first: number,
  claim: ClaimOptions,
  runs: Runs,
): Promise<{ generation: number; instance: Instance; socketError: string | void }> {
  for (let generation = first; ; generation++) {
    const instance = newInstance(claim, generation, runs);
    const { files, lifeline } = instance;
    const socketError = await lifeline.listen(files.socket).catch(errorCause);
    if (socketError !== 'EADDRINUSE') {
      try {
        createHeartbeat(files);
        removeFiles(files.temporary, files.stopRequest);
        return { generation, instance, socketError };
      } catch (error) {
        lifeline.close();
        if (errorCode(error) !== 'EEXIST') {
          removeFiles(files.heartbeat);
          throw error;
        }
      }
    }
    // Another wrapper is taking this generation, or one took it and was killed before it wrote its tombstone.
    await pause(RIVAL_SETUP_MS);
    if (await isListening(files.socket)) throw nameHeld(claim);
  }
}

function giveUp({ lifeline, files }: Instance): void {
  lifeline.close();
  removeFiles(files.heartbeat);
}

/**
 * Whether any of these wrappers is alive in `run` or before. Where a lifeline cannot be reached, it waits for a
 * heartbeat.
 */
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
      if ((round * HEARTBEAT_POLL_MS) % HEARTBEAT_MS === 0) {
        log('info', `waiting for a heartbeat to show whether ${alive.map(({ name }) => name).join(', ')} still lives`);
      }
      await pause(HEARTBEAT_POLL_MS);
      checkInterrupt();
    }
  } finally {
    watch.close();
  }
}

function isListening(path: string): Promise<boolean> {
  const socket = connectTo(path);
  return new Promise<boolean>((resolve) => {
    socket.on('connect', () => resolve(true)).on('error', (error) => resolve(errorCode(error) === 'EAGAIN'));
  }).finally(() => socket.destroy());
}

/** The id need only differ from the other instances of this name, so it does not justify loading node:crypto. */
function newInstanceId(): string {
  return `${Date.now().toString(36)}-${Math.random().toString(36).slice(2, 10)}`;
}

function nameHeld({ name, layout }: ClaimOptions): NameHeld {
  return new NameHeld(
    `the name ${name} is held by a live wrapper in ${layout.directory}: choose another --name or --run-id, or share it with --replicas yes`,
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
