import {
  closeSync,
  constants,
  existsSync,
  ftruncateSync,
  openSync,
  renameSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { attempt, errorCause } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';
import { type InstanceFiles, type Layout, removeFiles, type Runs, withoutUmask } from '../format/layout.js';
import { HEARTBEAT_MS } from '../format/liveness.js';
import { formatTombstone, type Tombstone } from '../format/tombstone.js';
import { readTombstone } from '../read/read-tombstone.js';
import type { LifelineServer } from './lifeline-server.js';

const RESERVE_BYTES = 4096;

/** One instance of a name: what a wrapper owns in the graveyard. */
export interface Instance {
  name: string;
  layout: Layout;
  runs: Runs;
  files: InstanceFiles;
  lifeline: LifelineServer;
  log: Log;
  /** Acts on a stop or restart request, if there is a file for one. */
  checkRequests: () => void;
}

/** A wrapper's own tombstone, lifeline and heartbeat, from its claim of a name to its end. */
export class TombstoneWriter {
  /** The fields that change during the wrapper's life, unlike `identity`. */
  private life: Tombstone = {};
  private lifeText: string | undefined;
  private run: number | undefined;
  private isUnwritten = false;
  /** Another wrapper has written its own tombstone under this name. */
  private isDisplaced = false;
  private heartbeat: NodeJS.Timeout | undefined;

  constructor(
    private readonly instance: Instance,
    private readonly identity: Tombstone,
    private revision: number,
  ) {}

  /** Throws if the first tombstone cannot be written. */
  begin(): void {
    this.writeFile(this.nextRevision());
  }

  get files(): InstanceFiles {
    return this.instance.files;
  }

  /** Whether any peer is connected to the lifeline. */
  get hasReaders(): boolean {
    return this.instance.lifeline.hasReaders;
  }

  /** Publishes the fields if they have changed. */
  update(life: Tombstone): void {
    const text = JSON.stringify(life);
    if (text !== this.lifeText) this.publish(life, this.newsIn(life) !== this.newsIn(this.life));
    this.lifeText = text;
  }

  /**
   * Never throws. The file is written before peers are told, so whoever hears of the change from a peer can read it.
   */
  publish(life: Tombstone, isNews = true): void {
    // Died frees the name, so another wrapper may own the tombstone by now.
    if (this.life.Died) return;
    this.life = life;
    this.heartbeat ??= setInterval(() => void this.beat().then(this.instance.checkRequests), HEARTBEAT_MS);
    const text = this.nextRevision();
    const wasUnwritten = this.isUnwritten;
    const error = this.isDisplaced ? undefined : this.tryWrite(text);
    this.isUnwritten = error !== undefined;
    this.instance.lifeline.announce(text, isNews || this.isUnwritten);
    if (error !== undefined && !wasUnwritten) {
      const path = this.instance.layout.tombstone(this.instance.name);
      this.instance.log(
        'warn',
        `cannot write ${path} (${error}): running wrappers are still told, but later ones may not be`,
      );
    }
    if (life.Died) this.cleanUp();
  }

  /**
   * The fields whose changes are sent to peers at once. Peers read the progress of a wait from the file, at their next
   * tick. Otherwise each sidecar that became ready would wake the followers of every later sidecar.
   */
  private newsIn(life: Tombstone): string {
    const withRoles = new Set(this.identity.Members);
    const Awaits = life.Awaits?.filter((name) => !withRoles.has(name));
    return JSON.stringify({ ...life, WaitingFor: undefined, Waits: undefined, LastErrors: undefined, Awaits });
  }

  private cleanUp(): void {
    clearInterval(this.heartbeat);
    // With no Died on disk, a socket that refuses is how later readers learn that we are gone.
    if (!this.isUnwritten && !this.isDisplaced) removeFiles(...filesOf(this.instance.files, this.identity));
  }

  private nextRevision(): string {
    // A live wrapper belongs to the current run, even if another wrapper opened that run after this one started.
    this.run = this.instance.runs.current();
    return formatTombstone({ ...this.identity, ...this.life, Run: this.run, Revision: ++this.revision });
  }

  /** Returns the cause of a failure. The tombstone with Died matters most, so it gets two more tries. */
  private tryWrite(text: string): string | undefined {
    try {
      this.writeFile(text);
      return undefined;
    } catch (error) {
      const rescued =
        this.life.Died &&
        (attempt(() => this.writeIntoHeartbeat(fitReserve(text))) ?? attempt(() => this.writeInNewGraveyard(text)));
      return rescued ? undefined : errorCause(error);
    }
  }

  private writeFile(text: string): true {
    const { files, layout, name } = this.instance;
    try {
      withoutUmask(() => writeFileSync(files.temporary, text, { flag: 'wx', mode: 0o644 }));
      renameSync(files.temporary, layout.tombstone(name));
      return true;
    } catch (error) {
      removeFiles(files.temporary);
      throw error;
    }
  }

  /** Overwrites the heartbeat file's blocks, which a full disk allows, and renames the file to the tombstone. */
  private writeIntoHeartbeat(text: string): true {
    const { files, layout, name } = this.instance;
    // A peer may be another user, and must not be able to redirect this write with a symbolic link.
    const fd = openSync(files.heartbeat, constants.O_RDWR | constants.O_NOFOLLOW);
    try {
      writeFileSync(fd, text);
      ftruncateSync(fd, Buffer.byteLength(text));
    } finally {
      closeSync(fd);
    }
    renameSync(files.heartbeat, layout.tombstone(name));
    return true;
  }

  private writeInNewGraveyard(text: string): true {
    this.instance.layout.create();
    return this.writeFile(text);
  }

  /** Touches the heartbeat, puts back any file that has been deleted, and repeats a write that failed. */
  private async beat(): Promise<void> {
    const { files, layout, lifeline, log, name, runs } = this.instance;
    const { tombstone } = await readTombstone(layout.tombstone(name));
    if (this.life.Died) return;
    const isDisplaced = tombstone?.Instance !== undefined && tombstone.Instance !== this.identity.Instance;
    if (isDisplaced && !this.isDisplaced) log('warn', `another wrapper has taken the name ${name}: leaving it to them`);
    this.isDisplaced = isDisplaced;
    if (isDisplaced) return;

    attempt(() => {
      layout.create();
      if (existsSync(files.heartbeat)) utimesSync(files.heartbeat, new Date(), new Date());
      else createHeartbeat(files);
    });
    if (lifeline.isListening && !existsSync(files.socket)) await lifeline.listen(files.socket).catch(() => undefined);
    if (!this.life.Died && (!tombstone || this.isUnwritten || this.run !== runs.current())) this.publish(this.life);
  }
}

/** Readers can work these keys out from the labels, so they give way when the reserve is too small. */
function fitReserve(text: string): string {
  return Buffer.byteLength(text) <= RESERVE_BYTES ? text : text.replace(/^(Waits|ServesPeers|NeedsPeers): .*\n/gm, '');
}

/** Fails with EEXIST if the file exists. */
export function createHeartbeat(files: InstanceFiles): void {
  withoutUmask(() => writeFileSync(files.heartbeat, '\n'.repeat(RESERVE_BYTES), { flag: 'wx', mode: 0o644 }));
}

export function filesOf(files: InstanceFiles, { Notifiers = [] }: Tombstone = {}): string[] {
  const ofNotifiers = Notifiers.length > 0 ? [...files.list('proof'), ...files.list('pipe')] : [];
  return [files.socket, files.heartbeat, files.temporary, files.stopRequest, ...ofNotifiers];
}
