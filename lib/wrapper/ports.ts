// The real ports for the clock, the peers, the probes and the child. driver.ts has their interfaces.
import type { HelpersGone } from '../config/dependencies.js';
import type { Settings } from '../config/options.js';
import type { Layout } from '../graveyard/format/layout.js';
import { describePeer, type Peer } from '../graveyard/format/peer.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { readPeerTombstone } from '../graveyard/read/read-tombstone.js';
import { LONGEST_TIMER_MS, now } from '../io/time.js';
import type { Log } from '../log/logger.js';
import { mustOutlive } from '../machine/conditions.js';
import type { Deadline } from '../machine/state.js';
import type { ProbeContext } from '../probes/probe.js';
import { checkHealth, type HealthCheck, watchProbe } from '../probes/watch.js';
import type { Child, Launch } from '../process/child.js';
import { isName } from '../values/basic.js';
import type { ChildPort, ClockPort, Dispatch, PeersPort, Ports, ProbesPort } from './driver.js';

interface WatchOptions {
  layout: Layout;
  log: Log;
  probes: ProbeContext;
  health?: HealthCheck;
  self?: string | undefined;
  isGroup?: boolean;
  /** Called for every peer. The machine hears only of the peers that it follows, so that a step's cost stays small. */
  everyone?: ((peer: Peer, isNewcomer: boolean) => void) | undefined;
}

type Watches = Pick<Ports, 'clock' | 'probes'> & { peers: PeersPort & { close(): void } };

/** The ports that only observe: the clock, the graveyard and the probes. */
export function openWatches(options: WatchOptions, dispatch: Dispatch): Watches {
  return { clock: openClock(dispatch), peers: openPeers(options, dispatch), probes: openProbes(options, dispatch) };
}

function openClock(dispatch: Dispatch): ClockPort {
  let timer: NodeJS.Timeout | undefined;
  let current: Deadline;
  const fire = (): void => {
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
        timer = setTimeout(fire, Math.min(Math.max(Math.ceil(deadline - now()), 1), LONGEST_TIMER_MS));
    },
  };
}

function openPeers(options: WatchOptions, dispatch: Dispatch): Watches['peers'] {
  const { layout, log, self, everyone } = options;
  const watch = new PeerWatch({ layout, log, self, report: (peer) => dispatch({ type: 'peer', peer }) });
  let hasReadAll = false;
  const all =
    everyone && new PeerWatch({ layout, log, self, everyone: true, report: (peer) => everyone(peer, hasReadAll) });
  void all?.resync().then(() => (hasReadAll = true));
  let followed: readonly string[] = [];
  let foundHelpers: string[] = [];
  const follow = (names: readonly string[]): void => watch.follow([...(followed = names), ...foundHelpers]);

  /**
   * Looks for one helper that is alive, and answers at once when it finds one. With any delay that helper could end,
   * and the machine would conclude that none is left.
   */
  const resync = async (helpers: HelpersGone | undefined): Promise<void> => {
    await all?.resync();
    for (const candidate of helpers ? helperCandidates(helpers, options) : []) {
      const { tombstone } = await readPeerTombstone(layout, candidate);
      const name = tombstone?.CopyOf ?? candidate;
      if (!helpers || !tombstone || !isName(name) || !mustOutlive(helpers, describePeer(name, tombstone, false)))
        continue;
      foundHelpers = [name];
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

/** The names under which a helper may be alive. The nearest later sidecar comes first, since it is the last to end. */
function helperCandidates({ earlier, later }: HelpersGone, { layout, isGroup }: WatchOptions): string[] {
  const others = new Set(layout.withHeartbeats());
  // kubexit has no heartbeat file, so a listed sidecar without one is read too. Under `up`, no sidecar is kubexit.
  const sidecars = later.filter((name) => others.delete(name) || !isGroup);
  for (const name of earlier) others.delete(name);
  return [...sidecars, ...others];
}

function openProbes({ probes: context, health }: WatchOptions, dispatch: Dispatch): ProbesPort {
  const running = new Map<string, () => void>();
  let check: { due: number; controller: AbortController } | undefined;
  const runCheck = async (wanted: HealthCheck, { signal }: AbortController): Promise<void> => {
    const error = await checkHealth(wanted, context, signal);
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

export function openChildPort(child: Child, settings: Settings, launch: () => Omit<Launch, 'isLast'>): ChildPort {
  return {
    start: () => child.start({ ...launch(), isLast: !mayRestart(settings) }),
    signal(signal, isShielded): void {
      if (isShielded && child.signalShielded && settings['signal-scope'] === 'child') child.signalShielded(signal);
      else child.signal(signal, settings['signal-scope']);
    },
    signalSuccessors: (signal, isFromTerminal) =>
      child.signalSuccessors(signal, isFromTerminal ? 'detached' : settings['signal-scope']),
    inspect: (signal) => child.inspect(signal),
    closeDescriptors: () => child.letGo?.(),
    killAll: () => child.killAll(),
    watchLeftovers: (watch) => child.watchLeftovers(watch),
    signalLeftovers: (leftovers, signal) => child.signalLeftovers(leftovers, signal),
    killStrays: (sparesLeftovers) => child.killStrays(sparesLeftovers),
  };
}

/** Anyone may ask a named wrapper to restart its child. */
function mayRestart(settings: Settings): boolean {
  const actions = [...settings['on-peer-exit'], ...settings['on-change'].map(({ action }) => action)];
  return settings.name !== undefined || settings.restart !== 'no' || actions.some(({ kind }) => kind === 'restart');
}
