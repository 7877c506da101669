import type { Socket } from 'node:net';
import type { Log } from '../../log/logger.js';
import type { Layout, Runs } from '../format/layout.js';
import { connectTo, HeartbeatMonitor, judgeRefusal, receiveMessages } from '../format/liveness.js';
import { describeEarlierRun, describePeer, type Peer } from '../format/peer.js';
import { MAX_MESSAGE_LENGTH, type Tombstone } from '../format/tombstone.js';
import { parseTombstone, readPeerTombstone } from './read-tombstone.js';

const MAX_RECONNECT_MS = 5000;

interface TrackerContext {
  layout: Layout;
  runs: Runs;
  log: Log;
  /** Called whenever what is known of the peer, or the state of its lifeline, may have changed. */
  changed(tracker: PeerTracker): void;
}

/** The connection to one instance whose tombstone says that it is alive. */
interface Lifeline {
  socket?: Socket | undefined;
  /** Set while a connection attempt, and the reread that follows a refusal, is under way. */
  attempt?: Promise<void> | undefined;
  /** Connections that have failed or closed since the peer last sent its tombstone. */
  failures: number;
  retry?: NodeJS.Timeout;
  heartbeat?: HeartbeatMonitor | undefined;
  hasAnswered?: true;
  /** A refused connection has proved that the peer is dead. */
  refused?: true;
}

/** Follows one name through its tombstone, its lifeline (the peer's socket) and its heartbeat file. */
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

  /** Undefined until the file has been read, and while a connection attempt is testing whether the peer is alive. */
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

  /** False while a lifeline is open or about to be, since the peer then sends every change itself. */
  get needsFileWatch(): boolean {
    return this.hasRead && !this.lifeline?.socket && !(this.lifeline?.attempt && this.lifeline.failures === 0);
  }

  /** Whether the peer is taken for alive only because its heartbeat has not yet had time to stop. */
  get isInDoubt(): boolean {
    const heartbeat = this.lifeline?.heartbeat;
    return heartbeat !== undefined && !heartbeat.hasBeaten && !heartbeat.hasStopped;
  }

  /**
   * Rereads the file. Resolves once `peer` is known, with true if it had to wait, since other peers may have changed
   * meanwhile.
   */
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
    this.dropLifeline();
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
    if (!isSameInstance || tombstone.Died) this.dropLifeline();
    const hasLifeline = tombstone.Format !== undefined && tombstone.Instance && tombstone.Generation !== undefined;
    if (hasLifeline && !tombstone.Died && !this.lifeline) this.connect((this.lifeline = { failures: 0 }), tombstone);
  }

  private dropLifeline(): void {
    const { lifeline } = this;
    this.lifeline = undefined;
    clearTimeout(lifeline?.retry);
    // Node takes a millisecond or two to close a socket, so the peer's end is reported first.
    if (lifeline?.socket) setImmediate(() => lifeline.socket?.destroy());
  }

  private connect(lifeline: Lifeline, tombstone: Tombstone): void {
    const files = this.context.layout.instance(this.name, tombstone.Generation ?? 0);
    const socket = connectTo(files.socket);
    const failure = new Promise<Error | undefined>((resolve) => socket.on('connect', resolve).on('error', resolve));
    lifeline.attempt = failure.then(async (error) => {
      // The peer may have written Died, or been replaced, just before its socket went.
      if (error) await this.reread();
      lifeline.attempt = undefined;
      if (this.lifeline !== lifeline) socket.destroy();
      else if (!error) this.receiveFrom(lifeline, socket, tombstone);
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

  private receiveFrom(lifeline: Lifeline, socket: Socket, tombstone: Tombstone): void {
    lifeline.socket = socket;
    lifeline.hasAnswered = true;
    lifeline.heartbeat = undefined;
    // The first call lists a directory. It is made now, so that acting on the peer's end does not wait for it.
    this.context.runs.current();
    receiveMessages(socket, MAX_MESSAGE_LENGTH, (message) => {
      const sent = typeof message.tombstone === 'string' ? parseTombstone(message.tombstone).tombstone : undefined;
      if (this.lifeline !== lifeline || !sent || sent.Instance !== tombstone.Instance) return;
      lifeline.failures = 0;
      this.accept(sent);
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
