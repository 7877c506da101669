import { isName } from '../../config/values.js';
import type { Log } from '../../log/logger.js';
import { DirectoryWatch } from './directory-watch.js';
import { type Layout, modifiedAt, nameOfFile } from '../format/layout.js';
import { HEARTBEAT_MS } from '../format/liveness.js';
import type { Peer } from '../format/peer.js';
import { PeerTracker } from './peer-tracker.js';
import { readPeerTombstone } from './read-tombstone.js';
import { Runs } from '../format/runs.js';
import type { Tombstone } from '../format/tombstone.js';

export interface PeerWatchOptions {
  layout: Layout;
  log: Log;
  /** Called for each peer when it is first known, and whenever it changes. */
  report?: (peer: Peer) => void;
  /** Called whenever a tombstone may have changed, also in what `Peer` leaves out. */
  changed?: () => void;
  /** The reader's own name, which is never discovered. */
  self?: string | undefined;
  /** Follow every tombstone that appears, not only the names asked for. */
  everyone?: boolean;
}

/** Follows a set of peers. It writes nothing, so it works on a read-only mount. */
export class PeerWatch {
  readonly trackers = new Map<string, PeerTracker>();
  private readonly discovered = new Set<string>();
  private readonly reported = new Map<string, string>();
  private readonly runs: Runs;
  private readonly directory: DirectoryWatch;
  private ticker: NodeJS.Timeout | undefined;
  private scannedAt: number | undefined;
  private isClosed = false;

  constructor(private readonly options: PeerWatchOptions) {
    this.runs = new Runs(options.layout);
    this.directory = new DirectoryWatch(
      options.layout.directory,
      (file) => void this.lookAt(file && nameOfFile(file)),
      options.log,
    );
    if (options.everyone) this.adjust();
  }

  /** Follows these names, and those that were discovered, and no others. */
  follow(names: readonly string[]): void {
    for (const [name, tracker] of this.trackers) {
      if (names.includes(name) || this.discovered.has(name)) continue;
      tracker.close();
      this.trackers.delete(name);
      this.reported.delete(name);
    }
    for (const name of names) if (!this.trackers.has(name)) void this.track(name).refresh();
    this.adjust();
  }

  /** Follows those of the names whose tombstones are wanted. Other files are passed over in silence. */
  async discover(names: readonly string[], wanted: (tombstone: Tombstone) => boolean = () => true): Promise<void> {
    for (const name of names) {
      if (name === this.options.self || this.discovered.has(name)) continue;
      const { tombstone } = await readPeerTombstone(this.options.layout, name);
      if (!tombstone || !wanted(tombstone) || this.isClosed) continue;
      this.discovered.add(name);
      if (!this.trackers.has(name)) void this.track(name).refresh();
    }
  }

  /** Rereads everything. When it resolves, all that the files said a moment ago has been reported. */
  async resync(): Promise<void> {
    if (this.options.everyone) await this.scan();
    // Bounded, since a peer that keeps restarting could make every round wait.
    for (let round = 0; round < 5; round++) {
      const waited = await Promise.all([...this.trackers.values()].map((tracker) => tracker.refresh()));
      if (!waited.includes(true)) return;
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

  private changed({ name, peer }: PeerTracker): void {
    if (!peer) return;
    const text = JSON.stringify(peer);
    if (text !== this.reported.get(name)) {
      this.reported.set(name, text);
      this.options.report?.(peer);
    }
    this.options.changed?.();
    this.adjust();
  }

  /** The directory is watched only for peers with no open lifeline, so that other wrappers' writes do not wake us. */
  private adjust(): void {
    const everyone = Boolean(this.options.everyone) && !this.isClosed;
    if (everyone || this.trackers.size > 0) this.ticker ??= setInterval(() => this.tick(), HEARTBEAT_MS);
    else this.ticker = void clearInterval(this.ticker);

    const needed = everyone || [...this.trackers.values()].some((tracker) => tracker.needsFileWatch);
    if (!needed) return this.directory.stop();
    if (this.directory.isActive) return;
    this.directory.start();
    // For whatever changed before the watch began.
    void this.lookAt(undefined);
  }

  private tick(): void {
    if (this.directory.isActive) this.directory.start();
    for (const tracker of this.trackers.values()) void tracker.tick();
    if (this.options.everyone) void this.scan();
  }

  private async lookAt(name: string | undefined): Promise<void> {
    if (name === undefined) return this.resync();
    if (this.options.everyone && isName(name)) await this.discover([name]);
    await this.trackers.get(name)?.refresh();
  }

  private async scan(): Promise<void> {
    const { layout } = this.options;
    const changedAt = modifiedAt(layout.directory);
    // File times are coarse, so an unchanged one is believed only once it is old.
    if (changedAt === this.scannedAt) return;
    const names = layout.names();
    await this.discover(names);
    this.scannedAt = Date.now() - (changedAt ?? 0) > 1000 ? changedAt : undefined;
  }
}
