import type { Layout } from '../graveyard/format/layout.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { LONGEST_TIMER_MS, now } from '../io/clock.js';
import type { Log } from '../log/logger.js';
import type { ProbeContext } from '../probes/probe.js';
import { watchProbe } from '../probes/watch-probe.js';
import { followedPeers, nextDeadline, wantedProbes } from '../machine/interests.js';
import type { State } from '../machine/state.js';
import { step } from '../machine/step.js';
import type { Effect, Event } from '../machine/turn.js';

/** The effects that concern the child or the hooks. The loop itself sees to the rest. */
export type OuterEffect = Exclude<Effect, { type: 'survey' | 'log' }>;

export interface Surroundings {
  layout: Layout;
  log: Log;
  probes: ProbeContext;
  /** Report every peer that ends, not only those that the policy names. */
  watchesEveryone: boolean;
  perform(effect: OuterEffect): void;
  /** Called after each step, once the child has had its signals. */
  changed(state: State): void;
}

/** Feeds the machine with news of peers, probes and time, and performs its effects. */
export class Loop {
  private readonly queue: Event[] = [];
  private readonly probes = new Map<string, () => void>();
  private readonly peers: PeerWatch;
  private timer: NodeJS.Timeout | undefined;
  private deadline: number | undefined;
  private isStepping = false;

  constructor(
    public state: State,
    private readonly surroundings: Surroundings,
  ) {
    const { layout, log, watchesEveryone } = surroundings;
    this.peers = new PeerWatch({
      layout,
      log,
      self: state.policy.name,
      everyone: watchesEveryone,
      report: (peer) => this.dispatch({ type: 'peer', peer }),
    });
  }

  /** An event that an effect gives rise to waits until that step is complete. */
  dispatch(...events: Event[]): void {
    this.queue.push(...events);
    if (this.isStepping) return;
    this.isStepping = true;
    try {
      for (let event = this.queue.shift(); event; event = this.queue.shift()) this.take(event);
    } finally {
      this.isStepping = false;
    }
  }

  /** Resolves once every end that the graveyard shows has been dispatched. */
  survey(): Promise<void> {
    return this.peers.survey();
  }

  close(): void {
    this.peers.close();
  }

  private take(event: Event): void {
    const { state, effects } = step(this.state, event, { now: now(), date: Date.now() });
    this.state = state;
    // What others wait for goes first.
    for (const effect of effects)
      if (effect.type !== 'log' && effect.type !== 'survey') this.surroundings.perform(effect);
    this.surroundings.changed(state);
    this.align();
    for (const effect of effects) {
      if (effect.type === 'log') this.surroundings.log(effect.level, effect.message);
      if (effect.type === 'survey') void this.answerSurvey(effect.unlisted);
    }
  }

  private async answerSurvey(unlisted: boolean): Promise<void> {
    if (unlisted) await this.peers.discover(this.surroundings.layout.members(), ({ Role }) => Role === 'unlisted');
    await this.peers.survey();
    this.dispatch({ type: 'surveyed' });
  }

  private align(): void {
    if (this.state.phase !== 'ended') this.peers.follow(followedPeers(this.state));

    const wanted = wantedProbes(this.state);
    for (const [key, stop] of this.probes) {
      if (wanted.has(key)) continue;
      stop();
      this.probes.delete(key);
    }
    for (const [key, probe] of wanted) {
      if (this.probes.has(key)) continue;
      const stop = watchProbe(probe, this.surroundings.probes, (status) =>
        this.dispatch({ type: 'probe', key, status }),
      );
      this.probes.set(key, stop);
    }

    const deadline = nextDeadline(this.state);
    if (deadline === this.deadline) return;
    clearTimeout(this.timer);
    this.deadline = deadline;
    if (deadline === undefined) return;
    // A timer that fires a little early finds the deadline still ahead, and is set again.
    this.timer = setTimeout(
      () => {
        this.deadline = undefined;
        this.dispatch({ type: 'timer' });
      },
      Math.min(Math.max(Math.ceil(deadline - now()), 1), LONGEST_TIMER_MS),
    );
  }
}
