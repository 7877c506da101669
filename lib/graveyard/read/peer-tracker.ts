import type { Socket } from 'node:net';
import type { Log } from '../../log/logger.js';
import type { Layout } from '../format/layout.js';
import { HeartbeatMonitor, judgeRefusal } from '../format/liveness.js';
import { describeEarlierRun, describePeer, type Peer } from '../format/peer.js';
import { parseTombstone, readPeerTombstone } from './read-tombstone.js';
import type { Runs } from '../format/runs.js';
import { connectTo, receiveMessages } from '../format/socket.js';
import { MAX_MESSAGE_LENGTH, type Tombstone } from '../format/tombstone.js';

const MAX_RECONNECT_MS = 5000;

export interface TrackerContext {
  layout: Layout;
  runs: Runs;
  log: Log;
  /** Called whenever what is known of the peer, or the state of its lifeline, may have changed. */
  changed(tracker: PeerTracker): void;
}

/** The reader's hold on one instance that claims to be alive. */
interface Lifeline {
  socket?: Socket | undefined;
  /** Set while a connection attempt, and the reread that follows a refusal, is under way. */
  attempt?: Promise<void> | undefined;
  failures: number;
  retry?: NodeJS.Timeout;
  heartbeat?: HeartbeatMonitor | undefined;
  hasAnswered?: true;
  refused?: true;
}

/** Follows one name through its file, its lifeline and its heartbeat. */
export class PeerTracker {
  tombstone: Tombstone | undefined;
  private lifeline: Lifeline | undefined;
  private hasRead = false;
  private hasWarned = false;
  private isClosed = false;

  constructor(
    readonly name: string,
    private readonly context: TrackerContext,
  ) {}

  /** Undefined while it is not yet known whether a tombstone that says "alive" is true. */
  get peer(): Peer | undefined {
    const { name, tombstone, lifeline } = this;
    if (!tombstone) return this.hasRead ? { name, state: 'absent' } : undefined;
    if (lifeline?.attempt) return undefined;
    // A wrapper that lives when a run is opened belongs to that run, though its tombstone says so only at its next write.
    if (!lifeline?.hasAnswered && !this.context.runs.includes(tombstone)) return describeEarlierRun(name, tombstone);
    return describePeer(name, tombstone, Boolean(lifeline?.refused ?? lifeline?.heartbeat?.hasStopped));
  }

  get isLinked(): boolean {
    return this.lifeline?.socket !== undefined;
  }

  /** While a lifeline is open, or about to be, all news comes down it. */
  get needsFileWatch(): boolean {
    return this.hasRead && !this.lifeline?.socket && !(this.lifeline?.attempt && this.lifeline.failures === 0);
  }

  /** Whether it is taken for alive only because its heartbeat has not yet had time to stop. */
  get isInDoubt(): boolean {
    const heartbeat = this.lifeline?.heartbeat;
    return heartbeat !== undefined && !heartbeat.hasBeaten && !heartbeat.hasStopped;
  }

  /** Rereads the file. Resolves once `peer` is known: true if that took a wait, in which others may have changed. */
  async refresh(): Promise<boolean> {
    await this.reread();
    const waits = this.lifeline?.attempt !== undefined;
    while (this.lifeline?.attempt) await this.lifeline.attempt;
    this.notify();
    return waits;
  }

  async tick(): Promise<void> {
    this.lifeline?.heartbeat?.tick();
    await this.refresh();
  }

  close(): void {
    this.isClosed = true;
    this.letGo();
  }

  private notify(): void {
    if (!this.isClosed) this.context.changed(this);
  }

  private async reread(): Promise<void> {
    const path = this.context.layout.tombstone(this.name);
    const { tombstone, problem } = await readPeerTombstone(this.context.layout, this.name);
    this.hasRead = true;
    if (tombstone) return this.accept(tombstone);
    if (problem === undefined || this.hasWarned) return;
    this.hasWarned = true;
    this.context.log('warn', `ignoring ${path} until it is a tombstone: ${problem}`);
  }

  private accept(tombstone: Tombstone): void {
    const known = this.tombstone;
    const isSameInstance = tombstone.Instance !== undefined && tombstone.Instance === known?.Instance;
    // On a full disk the file falls behind the lifeline.
    if (this.isClosed || (isSameInstance && (tombstone.Revision ?? Infinity) <= (known.Revision ?? 0))) return;
    this.tombstone = tombstone;
    if (!isSameInstance || tombstone.Died) this.letGo();
    const hasLifeline = tombstone.Format !== undefined && tombstone.Instance && tombstone.Generation !== undefined;
    if (hasLifeline && !tombstone.Died && !this.lifeline) this.connect((this.lifeline = { failures: 0 }), tombstone);
  }

  private letGo(): void {
    const { lifeline } = this;
    this.lifeline = undefined;
    clearTimeout(lifeline?.retry);
    // Closing takes Node a millisecond or two, and the news that led to it goes first.
    if (lifeline?.socket) setImmediate(() => lifeline.socket?.destroy());
  }

  private connect(lifeline: Lifeline, tombstone: Tombstone): void {
    const files = this.context.layout.instance(this.name, tombstone.Generation ?? 0);
    const socket = connectTo(files.socket);
    const failure = new Promise<Error | undefined>((resolve) => socket.on('connect', resolve).on('error', resolve));
    lifeline.attempt = failure.then(async (error) => {
      // It may have written Died, or been replaced, just before its socket went.
      if (error) await this.reread();
      lifeline.attempt = undefined;
      if (this.lifeline !== lifeline) socket.destroy();
      else if (!error) this.hold(lifeline, socket, tombstone);
      else {
        const verdict = judgeRefusal(error, tombstone, lifeline.hasAnswered ?? false);
        if (verdict === 'dead') lifeline.refused = true;
        else this.reconnect(lifeline, tombstone);
        if (verdict === 'unknown') lifeline.heartbeat ??= new HeartbeatMonitor(files.heartbeat, tombstone);
        else lifeline.heartbeat = undefined;
      }
      this.notify();
    });
  }

  private hold(lifeline: Lifeline, socket: Socket, tombstone: Tombstone): void {
    lifeline.socket = socket;
    lifeline.hasAnswered = true;
    lifeline.heartbeat = undefined;
    receiveMessages(socket, MAX_MESSAGE_LENGTH, (message) => {
      const news = typeof message.tombstone === 'string' ? parseTombstone(message.tombstone).tombstone : undefined;
      if (this.lifeline !== lifeline || !news || news.Instance !== tombstone.Instance) return;
      lifeline.failures = 0;
      this.accept(news);
      this.notify();
    });
    socket.on('close', () => {
      if (this.lifeline !== lifeline) return;
      lifeline.socket = undefined;
      this.reconnect(lifeline, tombstone);
      this.notify();
    });
  }

  /** The first retries have no delay: a dying process may close its connections a moment before its listener. */
  private reconnect(lifeline: Lifeline, tombstone: Tombstone): void {
    const failures = lifeline.failures++;
    if (failures < 2) return this.connect(lifeline, tombstone);
    lifeline.retry = setTimeout(() => this.connect(lifeline, tombstone), Math.min(2 ** failures, MAX_RECONNECT_MS));
  }
}
