import { existsSync } from 'node:fs';
import type { Server } from 'node:net';
import { Failure } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';
import { type InstanceFiles, type Layout, removeFiles } from '../format/layout.js';
import type { Tombstone } from '../format/tombstone.js';
import { LifelineServer, type RequestHandlers } from './lifeline-server.js';
import { type Registration, TombstoneWriter } from './tombstone-writer.js';

export interface ClaimOptions {
  name: string;
  layout: Layout;
  /** Whether to open a new run when the last looks finished. */
  guessesRuns: boolean;
  /** The platform opens a run whenever the user starts one. */
  isOrdered?: boolean;
  /** The keystones and the sidecars, where this wrapper is one of them. */
  members?: readonly string[];
  /** Fields that hold for the wrapper's whole life. */
  about: Tombstone;
  handlers: Pick<RequestHandlers, 'notify'> & {
    stop(): void;
    /** `isRequested` says whether a restart of the nth child has been asked for. */
    restart?(isRequested: (child: number) => boolean): void;
  };
  log: Log;
  /** Called during any long wait, which it can end by throwing. */
  checkInterrupt: () => void;
  /** Called before the first tombstone is written, and again for each new socket. */
  keep?: ((claim: Claim, lifeline: Server | undefined) => void) | undefined;
}

/** A name that has been taken, as plain data. */
export interface Claim {
  name: string;
  identity: Tombstone;
  predecessor: Tombstone | undefined;
  /** Readers pass over a tombstone whose revision is not the highest, so each supervisor counts on from its own base. */
  revisionBase: number;
}

export interface Claimed {
  name: string;
  writer: TombstoneWriter;
  /** The last wrapper of this name, if that was in this run. */
  predecessor: Tombstone | undefined;
}

/** A live wrapper has the name. Nothing of its was touched. */
export class NameHeld extends Failure {}

export function openWriter(
  { keep }: ClaimOptions,
  registration: Registration,
  claim: Claim,
  checkRequests: () => void,
): TombstoneWriter {
  registration.lifeline.share((server) => keep?.(claim, server));
  return new TombstoneWriter(registration, claim.identity, claim.revisionBase, checkRequests);
}

export function instanceOf(
  { name, layout, handlers }: ClaimOptions,
  generation: number,
): { files: InstanceFiles; lifeline: LifelineServer; checkRequests: () => void } {
  const files = layout.instance(name, generation);
  // A request stays until the next child runs, so that a new supervisor finds it too.
  const isRequested = (child: number): boolean => {
    removeFiles(files.restartRequest(child - 1));
    return existsSync(files.restartRequest(child));
  };
  const checkRequests = (): void => (existsSync(files.stopRequest) ? handlers.stop() : handlers.restart?.(isRequested));
  return { files, checkRequests, lifeline: new LifelineServer({ ...handlers, checkRequests }) };
}
