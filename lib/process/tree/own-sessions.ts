import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { sendSignal } from '../../io/send-signal.js';

/**
 * The sessions of the hooks and probes that this Node has spawned. The init adopts what they leave behind, and nothing
 * else would tell that from a daemon of the child's.
 */
export function trackOwnSessions(): ReadonlySet<number> {
  const sessions = new Set<number>();
  subscribe('child_process', (message) => {
    const { process: spawned } = message as { process: ChildProcess };
    spawned.once('exit', () => {
      if (spawned.pid !== undefined) sessions.add(spawned.pid);
      // The number of an empty group may be given out again.
      for (const session of sessions) if (!sendSignal(-session, 0)) sessions.delete(session);
    });
  });
  return sessions;
}
