import type { HelpersGone } from '../config/dependencies.js';
import type { Tombstone } from '../graveyard/format/tombstone.js';
import type { Log } from '../log/logger.js';
import type { Effect, Event, Task, Time } from '../machine/events.js';
import { recordOfState } from '../machine/record.js';
import { possibleAbsence } from '../machine/standing-orders.js';
import type { Deadline, State } from '../machine/state.js';
import { step } from '../machine/step.js';
import {
  type Availability,
  availabilityOf,
  dueHealthCheck,
  followedPeers,
  leftoverWatchOf,
  nextDeadline,
  wantedProbes,
} from '../machine/subscriptions.js';
import type { Probe } from '../probes/probe.js';
import type { Leftover, LeftoverWatch } from '../process/child.js';
import type { Absence } from '../process/recovery.js';

/** How a port gives its news to the driver. */
export type Dispatch = (event: Event) => void;

export interface ClockPort {
  time(): Time;
  /** Sends one `timer` event at this deadline, which replaces the previous deadline. */
  wakeAt(deadline: Deadline): void;
}

export interface PeersPort {
  /** Sends a `peer` event for each name when the peer is first known, and whenever it changes. */
  follow(names: readonly string[]): void;
  /** Answered by `resynced`. */
  resync(helpers: HelpersGone | undefined): void;
}

export interface ProbesPort {
  /** Runs exactly these probes, and sends a `probe` event for each new result. */
  watch(wanted: ReadonlyMap<string, Probe>): void;
  /** Runs one health check for each new `due`, and sends `health-checked`. A change of `due` aborts a running check. */
  checkHealth(due: Deadline): void;
}

export interface ChildPort {
  start(): void;
  signal(signal: number, isShielded?: boolean): void;
  signalSuccessors(signal: number, isFromTerminal?: boolean): void;
  inspect(signal: number): void;
  killAll(): void;
  closeDescriptors(): void;
  /** Sends `leftovers` events until it is called with undefined. */
  watchLeftovers(watch: LeftoverWatch | undefined): void;
  signalLeftovers(leftovers: readonly Leftover[], signal: number): void;
  killStrays(sparesLeftovers?: boolean): void;
}

export interface ActionsPort {
  /** Answered by `task-done`. */
  run(task: Task): void;
  /** Ends the actions that are running, and drops the actions that are queued. */
  cancel(which: 'pre-stop' | 'all'): void;
  setAvailability(availability: Availability): void;
}

/** Everything that the driver can reach. The simulation supplies its own ports. */
export interface Ports {
  clock: ClockPort;
  peers: PeersPort;
  probes: ProbesPort;
  /** `epitaph wait` has no child, and exits where a wrapper would start one. */
  child: Pick<ChildPort, 'start'> & Partial<ChildPort>;
  actions?: ActionsPort | undefined;
  /** Saves the state that this event led to, and sends the child's commands with it. */
  commit?: ((state: State, event: Event) => void) | undefined;
  publish?: ((record: Tombstone) => void) | undefined;
  /** Called after each step, with whether the supervisor may now leave. */
  offerLeave?: ((absence: Absence | undefined) => void) | undefined;
  log: Log;
  exit(code: number): void;
}

/** Feeds one machine with events, and performs its effects. It decides nothing, and keeps nothing but the state. */
export class Driver {
  private readonly queue: Event[] = [];
  private isStepping = false;

  constructor(
    public state: State,
    private readonly ports: Ports,
  ) {}

  /** An event that an effect causes is queued until the current step is complete. */
  dispatch(...events: Event[]): void {
    this.queue.push(...events);
    if (this.isStepping) return;
    this.isStepping = true;
    try {
      for (let event = this.queue.shift(); event; event = this.queue.shift()) this.handle(event);
    } finally {
      this.isStepping = false;
    }
  }

  private handle(event: Event): void {
    const { ports } = this;
    if (this.state.phase.is === 'ended') return;
    const { state, effects } = step(this.state, event, ports.clock.time());
    this.state = state;
    // Other processes are waiting for the child's signals and for the tombstone, so those go first.
    for (const effect of effects) this.performOnProcesses(effect);
    // The last step needs no checkpoint: a new supervisor finds Died in the tombstone, or reaches the same end again.
    if (state.phase.is !== 'ended') ports.commit?.(state, event);
    // The fork is answered at once, so the `starting` phase is not worth a write.
    if (state.phase.is !== 'starting') ports.publish?.(recordOfState(state));
    ports.actions?.setAvailability(availabilityOf(state));
    ports.child.watchLeftovers?.(leftoverWatchOf(state));
    ports.probes.watch(wantedProbes(state));
    ports.probes.checkHealth(dueHealthCheck(state));
    ports.clock.wakeAt(nextDeadline(state));
    // Closing sockets takes a millisecond, which the exit need not wait for.
    if (state.phase.is !== 'ended') ports.peers.follow(followedPeers(state));
    for (const effect of effects) this.performOther(effect);
    ports.offerLeave?.(possibleAbsence(state));
  }

  private performOnProcesses(effect: Effect): void {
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
      case 'close-descriptors':
        return child.closeDescriptors?.();
      case 'kill':
        return child.killAll?.();
      default:
        return;
    }
  }

  private performOther(effect: Effect): void {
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
