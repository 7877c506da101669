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
import { attempt } from '../../io/attempt.js';
import { errorCause } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';
import { type InstanceFiles, type Layout, removeFiles, withoutUmask } from '../format/layout.js';
import type { LifelineServer } from './lifeline-server.js';
import { HEARTBEAT_MS } from '../format/liveness.js';
import { readTombstone } from '../read/read-tombstone.js';
import type { Runs } from '../format/runs.js';
import { formatTombstone, type Tombstone } from '../format/tombstone.js';

const RESERVE_BYTES = 4096;

export interface Registration {
  name: string;
  layout: Layout;
  runs: Runs;
  files: InstanceFiles;
  lifeline: LifelineServer;
  log: Log;
}

/** A wrapper's own tombstone, lifeline and heartbeat, from its claim of a name to its end. */
export class TombstoneWriter {
  private life: Tombstone = {};
  private lifeText: string | undefined;
  private run: number | undefined;
  private isUnwritten = false;
  private isDisplaced = false;
  private heartbeat: NodeJS.Timeout | undefined;

  /** `onBeat` runs with every heartbeat. */
  constructor(
    private readonly registration: Registration,
    private readonly identity: Tombstone,
    private revision: number,
    private readonly onBeat: () => void,
  ) {}

  /** Throws if the first tombstone cannot be written. */
  begin(): void {
    this.writeFile(this.nextRevision());
  }

  /** Whether any peer is following it now. */
  get hasReaders(): boolean {
    return this.registration.lifeline.hasReaders;
  }

  /** Publishes it unless it is what was last published. */
  update(life: Tombstone): void {
    const text = JSON.stringify(life);
    if (text !== this.lifeText) this.publish(life, this.newsIn(life) !== this.newsIn(this.life));
    this.lifeText = text;
  }

  /** Never throws. The file comes first: whoever hears of this from a third party can then read it. */
  publish(life: Tombstone, isNews = true): void {
    // Died frees the name, which may be another's by now.
    if (this.life.Died) return;
    this.life = life;
    this.heartbeat ??= setInterval(() => void this.beat().then(this.onBeat), HEARTBEAT_MS);
    const text = this.nextRevision();
    const wasUnwritten = this.isUnwritten;
    const error = this.isDisplaced ? undefined : this.writeSomehow(text);
    this.isUnwritten = error !== undefined;
    this.registration.lifeline.announce(text, isNews || this.isUnwritten);
    if (error !== undefined && !wasUnwritten) {
      const path = this.registration.layout.tombstone(this.registration.name);
      this.registration.log(
        'warn',
        `cannot write ${path} (${error}): running peers are still told, later ones may not be`,
      );
    }
    if (life.Died) this.leave();
  }

  /**
   * All but the progress of a wait, which peers read with the next heartbeat. Otherwise each sidecar that became ready would
   * make every later one write its tombstone, and wake all who follow those.
   */
  private newsIn(life: Tombstone): string {
    const members = new Set(this.identity.Members);
    const Awaits = life.Awaits?.filter((name) => !members.has(name));
    return JSON.stringify({ ...life, WaitingFor: undefined, LastErrors: undefined, Awaits });
  }

  private leave(): void {
    clearInterval(this.heartbeat);
    // With no Died on disk, a socket that refuses is how later readers learn that we are gone.
    if (!this.isUnwritten && !this.isDisplaced) removeFiles(...filesOf(this.registration.files));
  }

  private nextRevision(): string {
    // a joins run 1 just as b opens run 2. a is alive, so its next write moves it to run 2.
    this.run = this.registration.runs.current();
    return formatTombstone({ ...this.identity, ...this.life, Run: this.run, Revision: ++this.revision });
  }

  /** The cause, if every way failed. */
  private writeSomehow(text: string): string | undefined {
    try {
      this.writeFile(text);
      return undefined;
    } catch (error) {
      const rescued = this.life.Died && (attempt(() => this.spendReserve(text)) ?? attempt(() => this.rebuild(text)));
      return rescued ? undefined : errorCause(error);
    }
  }

  private writeFile(text: string): true {
    const { files, layout, name } = this.registration;
    try {
      withoutUmask(() => writeFileSync(files.temporary, text, { flag: 'wx', mode: 0o644 }));
      renameSync(files.temporary, layout.tombstone(name));
      return true;
    } catch (error) {
      removeFiles(files.temporary);
      throw error;
    }
  }

  /** Overwrites blocks that are already ours, which a full disk allows. */
  private spendReserve(text: string): true {
    const { files, layout, name } = this.registration;
    // Peers may be other users, and a link of theirs must not lead our write to another file.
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

  private rebuild(text: string): true {
    this.registration.layout.create();
    return this.writeFile(text);
  }

  /** Also puts back whatever has been deleted, and catches up on a write that failed. */
  private async beat(): Promise<void> {
    const { files, layout, lifeline, log, name, runs } = this.registration;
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

/** Fails with EEXIST if it is there already. */
export function createHeartbeat(files: InstanceFiles): void {
  withoutUmask(() => writeFileSync(files.heartbeat, '\n'.repeat(RESERVE_BYTES), { flag: 'wx', mode: 0o644 }));
}

export function filesOf({ socket, heartbeat, temporary, stopRequest }: InstanceFiles): string[] {
  return [socket, heartbeat, temporary, stopRequest];
}
