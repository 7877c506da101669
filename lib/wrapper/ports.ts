import type { HelpersGone } from '../config/conditions.js';
import type { Probe } from '../config/dependencies.js';
import type { Tombstone } from '../graveyard/format/tombstone.js';
import type { Log } from '../log/logger.js';
import type { Event, Task, Time } from '../machine/events.js';
import { type Deadline, type State } from '../machine/state.js';
import type { Availability } from '../machine/subscriptions.js';
import type { Leftover, LeftoverWatch } from '../process/child.js';

/** How a port gives its news to the driver. */
export type Dispatch = (event: Event) => void;

export interface ClockPort {
  time(): Time;
  /** Sends one `timer` then. It replaces the last deadline. */
  wakeAt(deadline: Deadline): void;
}

export interface PeersPort {
  /** Sends `peer` for each of these when it is first known, and whenever it changes. */
  follow(names: readonly string[]): void;
  /** Answered by `resynced`. */
  resync(helpers: HelpersGone | undefined): void;
}

export interface ProbesPort {
  /** Runs these and no others, and sends `probe` for each new result. */
  watch(wanted: ReadonlyMap<string, Probe>): void;
  /** Runs one health check for each new `due`, and sends `health-checked`. Any other value cuts the last one short. */
  checkHealth(due: Deadline): void;
}

export interface ChildPort {
  start(): void;
  signal(signal: number, isShielded?: boolean): void;
  signalSuccessors(signal: number, isFromTerminal?: boolean): void;
  inspect(signal: number): void;
  killAll(): void;
  letGo(): void;
  /** Sends `leftovers` for as long as it is wanted. */
  watchLeftovers(watch: LeftoverWatch | undefined): void;
  signalLeftovers(leftovers: readonly Leftover[], signal: number): void;
  killStrays(sparesLeftovers?: boolean): void;
}

export interface ActionsPort {
  /** Answered by `task-done`. */
  run(task: Task): void;
  /** Ends those that are under way, and drops those that wait their turn. */
  cancel(which: 'pre-stop' | 'all'): void;
  setAvailability(availability: Availability): void;
}

/** All that a machine can reach. The simulation supplies its own. */
export interface Ports {
  clock: ClockPort;
  peers: PeersPort;
  probes: ProbesPort;
  /** `epitaph wait` has no child, and is over when it would start one. */
  child: Pick<ChildPort, 'start'> & Partial<ChildPort>;
  actions?: ActionsPort | undefined;
  /** Saves the state that this event led to, and sends the child's commands with it. */
  commit?: ((state: State, event: Event) => void) | undefined;
  publish?: ((record: Tombstone) => void) | undefined;
  log: Log;
  exit(code: number): void;
}
