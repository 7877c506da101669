import { existsSync } from 'node:fs';
import type { Server } from 'node:net';
import { Failure } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';
import { type Layout, removeFiles } from '../format/layout.js';
import type { Runs } from '../format/runs.js';
import type { Tombstone } from '../format/tombstone.js';
import { LifelineServer, type RequestHandlers } from './lifeline-server.js';
import { type Instance, TombstoneWriter } from './tombstone-writer.js';

export interface ClaimOptions {
  name: string;
  layout: Layout;
  /** Whether to open a new run when the current one looks finished. */
  guessesRuns: boolean;
  /** `--order platform` was given, so the platform opens a run whenever the user starts the services. */
  isOrdered?: boolean;
  /** The keystones and the sidecars, if this wrapper is one of them. */
  members?: readonly string[];
  /** The tombstone fields that stay the same for the wrapper's whole life. */
  about: Tombstone;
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
  const lifeline = new LifelineServer({ ...handlers, checkRequests });
  return { name, layout, runs, files, lifeline, log, checkRequests };
}
