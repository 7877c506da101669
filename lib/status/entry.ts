import type { PeerState } from '../graveyard/format/peer.js';

/** One element of `status --json`. Fields may be added, and none may be removed or change its meaning. */
export interface StatusEntry {
  name: string;
  state: PeerState;
  exitCode: number | null;
  reason: string | null;
  childExitCode: number | null;
  message: string | null;
  role: string | null;
  restarts: number;
  appeared: string | null;
  born: string | null;
  ready: string | null;
  /** Since when it has been unhealthy, and why the last check failed. */
  unhealthy: string | null;
  healthError: string | null;
  /** Since when it has been between two starts of its child. */
  restarting: string | null;
  stopping: string | null;
  /** For a lost wrapper, the last time that it is known to have lived. */
  died: string | null;
  waitingFor: Wait[];
  serves: readonly string[];
  needs: readonly string[];
  notifiers: readonly string[];
  /** The names that it depends on, and that have no tombstone in this run. */
  neverAppeared: string[];
  /** The cycle of waits that it is in, with the first name repeated at the end. */
  cycle: string[] | null;
}

export interface Wait {
  dependency: string;
  /** A probe's last error, or the state of the peer. */
  why: string | null;
}
