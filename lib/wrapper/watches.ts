import type { HelpersGone } from '../config/conditions.js';
import { isName } from '../config/values.js';
import type { Layout } from '../graveyard/format/layout.js';
import { describePeer, type Peer } from '../graveyard/format/peer.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { readPeerTombstone } from '../graveyard/read/read-tombstone.js';
import { LONGEST_TIMER_MS, now } from '../io/clock.js';
import type { Log } from '../log/logger.js';
import { mustOutlive } from '../machine/conditions.js';
import type { Deadline } from '../machine/state.js';
import type { HealthCheck } from '../probes/check-health.js';
import type { ProbeContext } from '../probes/probe.js';
import { watchProbe } from '../probes/watch-probe.js';
import type { ClockPort, Dispatch, PeersPort, Ports, ProbesPort } from './ports.js';

export interface WatchOptions {
  layout: Layout;
  log: Log;
  probes: ProbeContext;
  health?: HealthCheck;
  self?: string | undefined;
  isGroup?: boolean;
  /** Hears of every peer. The machine hears only of those that it follows, or each step would cost as much as they all. */
  everyone?: ((peer: Peer, isNewcomer: boolean) => void) | undefined;
}

type Watches = Pick<Ports, 'clock' | 'probes'> & { peers: PeersPort & { close(): void } };

/** The ports that only look: at the time, the graveyard and the probes. */
export function openWatches(options: WatchOptions, dispatch: Dispatch): Watches {
  return { clock: openClock(dispatch), peers: openPeers(options, dispatch), probes: openProbes(options, dispatch) };
}

function openClock(dispatch: Dispatch): ClockPort {
  let timer: NodeJS.Timeout | undefined;
  let current: Deadline;
  const ring = (): void => {
    current = undefined;
    dispatch({ type: 'timer' });
  };
  return {
    time: () => ({ now: now(), date: Date.now() }),
    wakeAt(deadline): void {
      if (deadline === current) return;
      clearTimeout(timer);
      current = deadline;
      // A timer that fires a little early finds the deadline still ahead, and is set again.
      if (deadline !== undefined)
        timer = setTimeout(ring, Math.min(Math.max(Math.ceil(deadline - now()), 1), LONGEST_TIMER_MS));
    },
  };
}

function openPeers(options: WatchOptions, dispatch: Dispatch): Watches['peers'] {
  const { layout, log, self, everyone } = options;
  const watch = new PeerWatch({ layout, log, self, report: (peer) => dispatch({ type: 'peer', peer }) });
  let hasLooked = false;
  const all =
    everyone && new PeerWatch({ layout, log, self, everyone: true, report: (peer) => everyone(peer, hasLooked) });
  void all?.resync().then(() => (hasLooked = true));
  let followed: readonly string[] = [];
  let sought: string[] = [];
  const follow = (names: readonly string[]): void => watch.follow([...(followed = names), ...sought]);

  /** Answers in the same moment as it sees that a helper is alive, since the machine takes it for the only one. */
  const resync = async (helpers: HelpersGone | undefined): Promise<void> => {
    await all?.resync();
    for (const place of helpers ? placesOfHelpers(helpers, options) : []) {
      const { tombstone } = await readPeerTombstone(layout, place);
      const name = tombstone?.CopyOf ?? place;
      if (!helpers || !tombstone || !isName(name) || !mustOutlive(helpers, describePeer(name, tombstone, false)))
        continue;
      sought = [name];
      follow(followed);
      await watch.resync();
      if (mustOutlive(helpers, watch.peerOf(name))) return dispatch({ type: 'resynced' });
    }
    await watch.resync();
    dispatch({ type: 'resynced' });
  };
  return {
    follow,
    resync: (helpers) => void resync(helpers),
    close(): void {
      watch.close();
      all?.close();
    },
  };
}

/** The nearest sidecar comes first, since it is the last to end. */
function placesOfHelpers({ earlier, later }: HelpersGone, { layout, isGroup }: WatchOptions): string[] {
  const others = new Set(layout.members());
  // kubexit has no heartbeat to show that it lives, and is never a process of a group.
  const sidecars = later.filter((name) => others.delete(name) || !isGroup);
  for (const name of earlier) others.delete(name);
  return [...sidecars, ...others];
}

function openProbes({ probes: context, health }: WatchOptions, dispatch: Dispatch): ProbesPort {
  const running = new Map<string, () => void>();
  let check: { due: number; controller: AbortController } | undefined;
  const runCheck = async (wanted: HealthCheck, { signal }: AbortController): Promise<void> => {
    const error = await (await import('../probes/check-health.js')).checkHealth(wanted, context, signal);
    if (!signal.aborted) dispatch({ type: 'health-checked', error });
  };
  return {
    checkHealth(due): void {
      if (due === check?.due) return;
      check?.controller.abort();
      check = due === undefined ? undefined : { due, controller: new AbortController() };
      if (check && health) void runCheck(health, check.controller);
    },
    watch(wanted): void {
      for (const [key, stop] of running) {
        if (wanted.has(key)) continue;
        stop();
        running.delete(key);
      }
      for (const [key, probe] of wanted) {
        if (running.has(key)) continue;
        running.set(
          key,
          watchProbe(probe, context, (status) => dispatch({ type: 'probe', key, status })),
        );
      }
    },
  };
}
