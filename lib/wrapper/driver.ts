import type { Effect, Event } from '../machine/events.js';
import { dueHealthCheck } from '../machine/health.js';
import { recordOfState } from '../machine/record.js';
import type { State } from '../machine/state.js';
import { step } from '../machine/step.js';
import {
  availabilityOf,
  followedPeers,
  leftoverWatchOf,
  nextDeadline,
  wantedProbes,
} from '../machine/subscriptions.js';
import type { Ports } from './ports.js';

/** Feeds one machine with events, and performs its effects. It decides nothing, and keeps nothing but the state. */
export class Driver {
  private readonly queue: Event[] = [];
  private isStepping = false;

  constructor(
    public state: State,
    private readonly ports: Ports,
  ) {}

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

  private take(event: Event): void {
    const { ports } = this;
    if (this.state.life.phase === 'ended') return;
    const { state, effects } = step(this.state, event, ports.clock.time());
    this.state = state;
    // What others wait for goes first: the child's signals, then the tombstone.
    for (const effect of effects) this.reachProcesses(effect);
    // The end needs no checkpoint: a successor finds Died in the tombstone, or comes to the same end again.
    if (state.life.phase !== 'ended') ports.commit?.(state, event);
    // The fork is answered within a moment, and nobody needs to hear of that moment.
    if (state.life.phase !== 'starting') ports.publish?.(recordOfState(state));
    ports.actions?.setAvailability(availabilityOf(state));
    ports.child.watchLeftovers?.(leftoverWatchOf(state));
    ports.probes.watch(wantedProbes(state));
    ports.probes.checkHealth(dueHealthCheck(state));
    ports.clock.wakeAt(nextDeadline(state));
    // Closing sockets takes a millisecond, which the exit need not wait for.
    if (state.life.phase !== 'ended') ports.peers.follow(followedPeers(state));
    for (const effect of effects) this.reachOthers(effect);
  }

  private reachProcesses(effect: Effect): void {
    const { child } = this.ports;
    switch (effect.type) {
      case 'start':
        return child.start();
      case 'signal':
        return child.signal?.(effect.signal, effect.isShielded);
      case 'signal-successors':
        return child.signalSuccessors?.(effect.signal, effect.isFromTerminal);
      case 'inspect':
        return child.inspect?.(effect.signal);
      case 'signal-leftovers':
        return child.signalLeftovers?.(effect.leftovers, effect.signal);
      case 'cancel-actions':
        return this.ports.actions?.cancel(effect.which);
      case 'kill-strays':
        return child.killStrays?.(effect.sparesLeftovers);
      case 'let-go':
        return child.letGo?.();
      case 'kill':
        return child.killAll?.();
      default:
        return;
    }
  }

  private reachOthers(effect: Effect): void {
    const { ports } = this;
    switch (effect.type) {
      case 'run':
        return ports.actions
          ? ports.actions.run(effect.task)
          : this.dispatch({ type: 'task-done', task: effect.task.name });
      case 'resync':
        return ports.peers.resync(effect.helpers);
      case 'log':
        return ports.log(effect.level, effect.message);
      case 'exit':
        return ports.exit(effect.code);
      default:
        return;
    }
  }
}
