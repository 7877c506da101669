// The planner's terms. A reader turns a manifest into units, the planner derives typed settings, and a writer spells them.
import type { Action } from '../config/actions.js';
import type { Probe } from '../config/dependencies.js';
import type { Environment } from '../config/environment.js';
import type { OptionName, Settings } from '../config/options.js';
import type { Role } from '../config/roles.js';
import type { Reading } from '../config/settings.js';

/** A probe or an action, with the text that a wrapper reads it from. */
export type Written<Value> = Value & { text: string };

/** A container, a service or a process, and what the user has said of its wrapper. */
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

export interface Group<Member extends Unit = Unit> {
  units: readonly Member[];
  /** Which end of the keystones is the end of the work. */
  releaseOn: Settings['release-on'];
}

/** How the platform would treat a unit that had no wrapper. Times are in milliseconds. */
export interface Facts {
  readyProbe: Written<Probe> | undefined;
  /** How long its probe gives it to become ready. */
  readyWithin: number;
  /** The exit codes after which it is started again. */
  retriedCodes: readonly number[];
  stopSignal: number | undefined;
  gracePeriod: number;
  /** The platform leaves so long between the stop signal and KILL, however little of the grace period is left. */
  leastGracePeriod: number;
  preStop: Written<Action> | undefined;
  /** As PID 1, its command would get no signal that it does not catch. */
  isPid1: boolean;
  /** What it waits for beside its peers, such as a mesh. */
  awaits: Written<Probe>[];
  /** The settings that only this platform calls for. They replace those that the planner would derive. */
  adds?: Derived;
}

type Spelt<Value> = Value extends (infer Item)[] ? (Item extends object ? Written<Item> : Item)[] : Value;

/** The settings that the planner adds to those that were given. */
export type Derived = { [Option in OptionName]?: Spelt<Settings[Option]> };
