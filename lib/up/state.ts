// What `up` decides for the group as a whole. Each process also has a wrapper's machine of its own. This machine too does no
// I/O and reads no clock, and its state is plain data.
import type { Dependents } from '../config/policy.js';
import { WRAPPER_FAILED } from '../log/errors.js';
import type { LogLevel } from '../log/logger.js';
import type { Event } from '../machine/events.js';
import { signalName } from '../values/signals.js';
import type { Plan } from './plan.js';

/** `npm run` and `timeout` deliver one Ctrl-C or one TERM twice. */
const DUPLICATE_SIGNAL_MS = 500;
/** What the first and the second signal do. The third kills. */
const SIGNAL_STEPS = ['stopping in order', 'stopping all at once; one more will kill them'];

export interface ProcessEnd {
  name: string;
  code: number;
  /** The tombstone's Reason, or `Lost`. Undefined if the process left no tombstone, so its peers cannot see its end. */
  reason: string | undefined;
  /** The processes whose ends led to this one. */
  because: readonly string[];
  restarts?: number | undefined;
  /** When its child exited, on the monotonic clock. */
  at?: number | undefined;
}

/** Another program listened where a `ready` probe asks, before the process had started. */
export interface TakenPort {
  name: string;
  probe: string;
  passes: boolean;
}

export interface GroupState {
  launched: readonly string[];
  /** The ends, earliest first. */
  ends: readonly ProcessEnd[];
  /** The signals that asked `up` to stop: the first one, their count, and the time of the last. */
  signals: { first: number; count: number; at: number } | undefined;
  /** Why every process is being stopped at once, as a failure. */
  abortReason: string | undefined;
  /** With `stop-when: any`, the keystone whose end stops the group. */
  endedKeystone: string | undefined;
  /** The processes that were launched last do not start until their ports have been checked. */
  isChecking: boolean;
  takenPorts: readonly TakenPort[];
  outputLoss: 'reader-left' | 'failed' | undefined;
}

export type GroupEvent =
  /** Nothing has happened, but something may be due. */
  | { type: 'advance' }
  | { type: 'signal'; signal: number; at: number }
  | { type: 'ended'; end: ProcessEnd }
  | { type: 'abort'; why: string }
  | { type: 'checked'; taken: TakenPort[] }
  | { type: 'output-lost'; hasReaderLeft: boolean };

type GroupEffect =
  { type: 'launch'; names: string[] } | { type: 'terminate' } | { type: 'log'; level: LogLevel; message: string };

export const INITIAL_GROUP: GroupState = {
  launched: [],
  ends: [],
  signals: undefined,
  abortReason: undefined,
  endedKeystone: undefined,
  isChecking: false,
  takenPorts: [],
  outputLoss: undefined,
};

export function stepGroup(plan: Plan, before: GroupState, event: GroupEvent): [GroupState, GroupEffect[]] {
  const effects: GroupEffect[] = [];
  const state = { ...before, ...take(plan, before, event, effects) };
  const names = nextToLaunch(plan, state);
  if (names.length === 0) return [state, effects];
  effects.push({ type: 'launch', names });
  return [{ ...state, launched: [...state.launched, ...names], isChecking: true }, effects];
}

/** This holds only after a step, since a step launches whatever is due. */
export function isOver({ launched, ends }: GroupState): boolean {
  return ends.length === launched.length;
}

/** The processes whose results count: the keystones, or with none every process but the set-up steps. */
export function workersOf({ keystones, setup, processes }: Plan): string[] {
  return keystones.length > 0 ? keystones : processes.map(({ name }) => name).filter((name) => !setup.includes(name));
}

/** The event that a process's wrapper must get in this state. A repeat does no harm, so a new supervisor sends it again. */
export function orderFor(name: string, plan: Plan, state: GroupState, dependents?: Dependents): Event | undefined {
  const { signals, abortReason, endedKeystone } = state;
  if (signals && signals.count > SIGNAL_STEPS.length) return { type: 'killed', why: 'killed, at the third signal' };
  if (abortReason) return { type: 'stop', cause: { kind: 'vital', why: abortReason } };
  if (!endedKeystone || !workersOf(plan).includes(name)) return undefined;
  if (dependents?.onRelease.some((dependent) => !endOf(dependent, state))) return undefined;
  return {
    type: 'stop',
    cause: {
      kind: 'request',
      why: `${endedKeystone} has ended, which stops the rest`,
      because: [endedKeystone],
      isPlanned: true,
    },
  };
}

export function endOf(name: string, { ends }: GroupState): ProcessEnd | undefined {
  return ends.find((end) => end.name === name);
}

function take(plan: Plan, state: GroupState, event: GroupEvent, effects: GroupEffect[]): Partial<GroupState> {
  const log = (level: LogLevel, message: string): void => void effects.push({ type: 'log', level, message });
  const abort = (why: string): Partial<GroupState> => {
    if (state.abortReason) return {};
    log('error', `${why}: stopping every process`);
    return { abortReason: why };
  };
  switch (event.type) {
    case 'advance':
      return {};
    case 'signal': {
      const { first = event.signal, count = 0, at = -Infinity } = state.signals ?? {};
      if (event.at - at < DUPLICATE_SIGNAL_MS) return {};
      // Every wrapper gets the TERM at once, and holds a first TERM until its turn comes.
      if (count < SIGNAL_STEPS.length) effects.push({ type: 'terminate' });
      log('info', `got ${signalName(event.signal)}: ${SIGNAL_STEPS[count] ?? 'killing all'}`);
      return { signals: { first, count: count + 1, at: event.at } };
    }
    case 'ended': {
      const { name, code, reason } = event.end;
      const ends = [...state.ends, event.end];
      if (state.signals) return { ends };
      // The peers would wait for ever for a process that has no tombstone.
      if (!reason) return { ends, ...abort(`${name} ended with ${code} before it had a tombstone`) };
      const decides = plan.stopWhen === 'any' && !state.abortReason && workersOf(plan).includes(name);
      return { ends, endedKeystone: state.endedKeystone ?? (decides ? name : undefined) };
    }
    case 'abort':
      return abort(event.why);
    case 'checked': {
      const checked = { isChecking: false, takenPorts: [...state.takenPorts, ...event.taken] };
      if (event.taken.some(({ passes }) => passes)) {
        const unstarted = state.launched.filter((name) => !endOf(name, state));
        const ends = unstarted.map((name) => ({ name, code: WRAPPER_FAILED, reason: 'NeverStarted', because: [] }));
        return { ...checked, ends: [...state.ends, ...ends] };
      }
      for (const { name, probe } of event.taken)
        log('warn', `another program already listens at ${probe}, and may pass for ${name} being ready`);
      return checked;
    }
    case 'output-lost':
      return { outputLoss: state.outputLoss ?? (event.hasReaderLeft ? 'reader-left' : 'failed') };
  }
}

function nextToLaunch({ setup, processes }: Plan, state: GroupState): string[] {
  const { launched, ends, signals, abortReason } = state;
  if (signals || abortReason || !isOver(state) || ends.some(({ code }) => code !== 0)) return [];
  if (launched.length < setup.length) return setup.slice(launched.length, launched.length + 1);
  return processes.map(({ name }) => name).filter((name) => !launched.includes(name));
}
