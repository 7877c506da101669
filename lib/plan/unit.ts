// The planner's types. A reader turns a file into units, the planner derives typed settings, and a writer spells them out.
import type { Action } from '../config/actions.js';
import type { OptionName, Settings } from '../config/options.js';
import type { Role } from '../config/roles.js';
import type { Reading } from '../config/settings.js';
import type { Probe } from '../probes/probe.js';
import type { Environment } from '../values/basic.js';

/** A probe or an action, with the text that a wrapper reads it from. */
export type Written<Value> = Value & { text: string };

/** A container, a compose service or a process of `up`, with the options that the user gave for its wrapper. */
export interface Unit {
  name: string;
  role: Role | undefined;
  /** The platform itself starts it before the work, restarts it, and stops it last. */
  isManaged: boolean;
  env: Environment;
  /** Its own options, and those that were given for all wrappers. */
  given: Reading;
  /** The options that were given for this unit alone. */
  asks: readonly OptionName[];
  /** Whether the user has set an option, even to nothing. Such an option is not derived. */
  isSet: (option: OptionName) => boolean;
}

export interface Group<Item extends Unit = Unit> {
  units: readonly Item[];
  /** Which end of the keystones is the end of the work. */
  releaseOn: Settings['release-on'];
}

/** How the platform would treat a unit that had no wrapper. Times are in milliseconds. */
export interface Facts {
  readyProbe: Written<Probe> | undefined;
  /** How long the platform's probe allows the unit to become ready. */
  readyWithin: number;
  /** The exit codes after which the platform starts the unit again. */
  retriedCodes: readonly number[];
  stopSignal: number | undefined;
  gracePeriod: number;
  /** The platform leaves this long between the stop signal and KILL, however little of the grace period is left. */
  leastGracePeriod: number;
  preStop: Written<Action> | undefined;
  /** The command would be PID 1, to which the kernel delivers only the signals that it catches. */
  isPid1: boolean;
  /** What the unit waits for beside its peers, such as a service mesh. */
  awaits: Written<Probe>[];
  /** The unit has ended before any unit that waits for it starts, so that wait takes no time. */
  isSetupStep?: boolean;
  /** The settings that only this platform calls for. They replace those that the planner would derive. */
  adds?: Derived;
}

type Spelt<Value> = Value extends (infer Item)[] ? (Item extends object ? Written<Item> : Item)[] : Value;

/** The settings that the planner adds to those that were given. */
export type Derived = { [Option in OptionName]?: Spelt<Settings[Option]> };
