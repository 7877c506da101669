import { readFileSync } from 'node:fs';
import { hostname, uptime } from 'node:os';
import { attempt } from '../../io/attempt.js';
import { errorCode } from '../../log/errors.js';
import { modifiedAt } from './layout.js';
import type { Tombstone } from './tombstone.js';

export const HEARTBEAT_MS = 5000;
const MISSED_BEATS = 6;

let thisBoot: string | undefined;

/** Without a boot id the host's name serves: either way, it tells whether a socket file is this kernel's to answer. */
export function bootId(): string | undefined {
  return (thisBoot ??=
    process.platform === 'linux'
      ? attempt(() => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim())
      : `host:${hostname()}`);
}

/** What a failed connection to a peer's lifeline shows. */
export function judgeRefusal(
  error: unknown,
  { BootId }: Tombstone,
  hasAnswered: boolean,
): 'dead' | 'alive' | 'unknown' {
  const code = errorCode(error);
  // A full backlog: someone listens, and is too busy or frozen to accept.
  if (code === 'EAGAIN') return 'alive';
  // Another kernel's socket, seen through a network volume, refuses everyone. One that has answered before is this
  // kernel's, even under gVisor, which gives each container a boot id of its own.
  const isThisKernels = hasAnswered || (BootId !== undefined && BootId === bootId());
  return code === 'ECONNREFUSED' && isThisKernels ? 'dead' : 'unknown';
}

/** Judges a peer whose lifeline cannot be reached. It counts the reader's own ticks, so no clock can mislead it. */
export class HeartbeatMonitor {
  private last: number | undefined;
  private missed = 0;
  /** Whether the heartbeat has been seen to change. */
  hasBeaten = false;

  constructor(
    private readonly path: string,
    private readonly tombstone: Tombstone,
  ) {
    this.last = modifiedAt(path);
  }

  tick(): void {
    const beat = modifiedAt(this.path);
    const changed = beat !== undefined && beat !== this.last;
    this.last = beat;
    this.hasBeaten ||= changed;
    this.missed = changed ? 0 : this.missed + 1;
  }

  get hasStopped(): boolean {
    return this.missed >= MISSED_BEATS || this.predatesThisBoot();
  }

  private predatesThisBoot(): boolean {
    if (this.hasBeaten || this.tombstone.BootId === bootId()) return false;
    const age = Date.now() - (this.last ?? Date.parse(this.tombstone.Appeared ?? ''));
    return age > Math.max((attempt(uptime) ?? Infinity) * 1000, MISSED_BEATS * HEARTBEAT_MS);
  }
}
