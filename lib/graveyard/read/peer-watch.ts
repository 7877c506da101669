import type { Log } from '../../log/logger.js';
import { isName } from '../../values/basic.js';
import { type Layout, modifiedAt, nameOfFile, Runs } from '../format/layout.js';
import { HEARTBEAT_MS } from '../format/liveness.js';
import { copyName, isAlive, MAX_COPIES, mergeCopies, type Peer } from '../format/peer.js';
import { watchGraveyard } from './directory-watch.js';
import { PeerTracker } from './peer-tracker.js';
import { readPeerTombstone } from './read-tombstone.js';

interface PeerWatchOptions {
  layout: Layout;
  log: Log;
  /** Called for each peer when it is first known, and whenever it changes. */
  report?: (peer: Peer) => void;
  /** Called whenever a tombstone may have changed, even in a field that `Peer` leaves out. */
  changed?: () => void;
  /** The reader's own name, which is never discovered. */
  self?: string | undefined;
  /** Whether to follow every tombstone that appears, and not only the names asked for. */
  everyone?: boolean;
}

/** Follows a set of peers. It writes nothing, so it works on a read-only mount. */
export class PeerWatch {
  readonly trackers = new Map<string, PeerTracker>();
  private followed: readonly string[] = [];
  private readonly discovered = new Set<string>();
  /** The trackers with no open lifeline. */
  private readonly unlinked = new Set<PeerTracker>();
  private readonly reported = new Map<string, string>();
  private readonly runs: Runs;
  private stopWatching: (() => void) | undefined;
  private ticker: NodeJS.Timeout | undefined;
  private scannedAt: number | undefined;
  private isClosed = false;

  constructor(private readonly options: PeerWatchOptions) {
    this.runs = new Runs(options.layout);
    if (options.everyone) this.updateWatching();
  }

  /** Follows these names and their copies. It stops following any other name, unless `discover` found it. */
  follow(names: readonly string[]): void {
    this.followed = names;
    const wanted = new Set(names.flatMap((name) => this.placesOf(name)));
    for (const [name, tracker] of this.trackers) {
      if (wanted.has(name) || this.discovered.has(name)) continue;
      tracker.close();
      this.trackers.delete(name);
      this.unlinked.delete(tracker);
      this.reported.delete(name);
    }
    for (const name of wanted) if (!this.trackers.has(name)) void this.track(name).refresh();
    this.updateWatching();
  }

  /** The state of a followed name, with all its copies merged. */
  peerOf(name: string): Peer | undefined {
    return this.hasCopies(name) ? this.merged(name) : this.trackers.get(name)?.peer;
  }

  /** A name's own tracker, and those of its copies. */
  copiesOf(name: string): PeerTracker[] {
    const trackers = this.placesOf(name).flatMap((place) => this.trackers.get(place) ?? []);
    return trackers.filter((tracker) => tracker.name === name || tracker.tombstone?.CopyOf === name);
  }

  /** The wrappers that a request to these names goes to: each name's living copies, or else the name itself. */
  addressees(names: readonly string[]): PeerTracker[] {
    const trackers = names.flatMap((name) => {
      const copies = this.copiesOf(name);
      const living = copies.filter(({ peer }) => isAlive(peer));
      return living.length > 0 ? living : copies.slice(0, 1);
    });
    return [...new Set(trackers)];
  }

  /** Follows each of these names that has a tombstone, and ignores other files without a warning. */
  async discover(names: readonly string[]): Promise<void> {
    const found: string[] = [];
    for (const name of names) {
      if (name === this.options.self || this.discovered.has(name)) continue;
      const { tombstone } = await readPeerTombstone(this.options.layout, name);
      if (tombstone) found.push(name);
    }
    // The trackers are added together, since a resync that is under way starts again whenever it sees more trackers.
    for (const name of this.isClosed ? [] : found) {
      this.discovered.add(name);
      if (!this.trackers.has(name)) void this.track(name).refresh();
    }
  }

  /** Rereads every followed tombstone, and resolves once every change has been reported. */
  async resync(): Promise<void> {
    if (this.options.everyone) await this.scan();
    // The rounds are limited, since a peer that keeps restarting could make every round wait.
    for (let round = 0; round < 5; round++) {
      const { size } = this.trackers;
      const waited = await Promise.all([...this.trackers.values()].map((tracker) => tracker.refresh()));
      // Each copy that is found shows where to look for the next.
      if (this.trackers.size > size) round = 0;
      else if (!waited.includes(true)) return;
    }
  }

  close(): void {
    this.isClosed = true;
    this.discovered.clear();
    this.follow([]);
  }

  private track(name: string): PeerTracker {
    const { layout, log } = this.options;
    const tracker = new PeerTracker(name, { layout, log, runs: this.runs, changed: () => this.changed(tracker) });
    this.trackers.set(name, tracker);
    return tracker;
  }

  private hasCopies(name: string): boolean {
    return this.trackers.get(name)?.tombstone?.CopyOf === name;
  }

  /** The tombstone names of a name's copies, and the one that the next copy would take. */
  private placesOf(name: string): string[] {
    const places = [name];
    if (!this.hasCopies(name)) return places;
    do places.push(copyName(name, places.length + 1));
    while (places.length < MAX_COPIES && this.trackers.get(places.at(-1) ?? '')?.tombstone);
    return places;
  }

  private changed(tracker: PeerTracker): void {
    const { name, peer } = tracker;
    if (tracker.needsFileWatch) this.unlinked.add(tracker);
    else this.unlinked.delete(tracker);
    if (!peer) return;
    const sharedNames = this.followed.filter(
      (shared) => this.hasCopies(shared) && this.placesOf(shared).includes(name),
    );
    if (sharedNames.length > 0) this.follow(this.followed);
    const isReportedAlone = this.followed.includes(name) ? !this.hasCopies(name) : this.discovered.has(name);
    if (isReportedAlone) this.report(peer);
    for (const shared of sharedNames) this.report(this.merged(shared));
    this.options.changed?.();
    this.updateWatching();
  }

  /** Undefined until every copy's state is known. */
  private merged(name: string): Peer | undefined {
    if (!this.placesOf(name).every((place) => this.trackers.get(place)?.peer)) return undefined;
    const [first, ...others] = this.copiesOf(name).flatMap(({ peer }) => peer ?? []);
    return first && mergeCopies(name, [first, ...others]);
  }

  private report(peer: Peer | undefined): void {
    const text = JSON.stringify(peer);
    if (!peer || text === this.reported.get(peer.name)) return;
    this.reported.set(peer.name, text);
    this.options.report?.(peer);
  }

  /**
   * The directory is watched only for peers with no open lifeline, so that other wrappers' writes do not wake this one.
   */
  private updateWatching(): void {
    const everyone = Boolean(this.options.everyone) && !this.isClosed;
    if (everyone || this.trackers.size > 0) this.ticker ??= setInterval(() => this.tick(), HEARTBEAT_MS);
    else this.ticker = void clearInterval(this.ticker);

    if (!everyone && this.unlinked.size === 0) return (this.stopWatching = void this.stopWatching?.());
    if (this.stopWatching) return;
    this.stopWatching = watchGraveyard(this.options.layout.directory, {
      changed: (file) => (file === undefined ? this.lookAtAll() : void this.lookAt(nameOfFile(file))),
      log: this.options.log,
    });
    // A file may have changed before the watch began.
    this.lookAtAll();
  }

  private tick(): void {
    for (const tracker of this.trackers.values()) void tracker.tick();
    if (this.options.everyone) void this.scan();
  }

  private lookAtAll(): void {
    for (const tracker of this.unlinked) void tracker.refresh();
    if (this.options.everyone) void this.scan();
  }

  private async lookAt(name: string): Promise<void> {
    if (this.options.everyone && isName(name)) await this.discover([name]);
    const tracker = this.trackers.get(name);
    if (tracker && !tracker.isLinked) await tracker.refresh();
  }

  private async scan(): Promise<void> {
    const { layout } = this.options;
    const changedAt = modifiedAt(layout.directory);
    if (changedAt === this.scannedAt) return;
    await this.discover(layout.names());
    // File times are coarse, so a directory that changed within the last second may change again with the same time.
    this.scannedAt = Date.now() - (changedAt ?? 0) > 1000 ? changedAt : undefined;
  }
}
