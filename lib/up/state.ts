// What `up` decides for the group as a whole. Each process has a wrapper's machine beside this one. Like that, it does no
// I/O and reads no clock, and its state is plain data.
import type { Dependents } from '../config/policy.js';
import { signalName } from '../config/signals.js';
import { WRAPPER_FAILED } from '../log/exit-codes.js';
import type { LogLevel } from '../log/logger.js';
import type { Event } from '../machine/events.js';
import type { Plan } from './plan.js';

/** `npm run` and `timeout` deliver one Ctrl-C or one TERM twice. */
const ECHO_MS = 500;
/** What the first signals do. The one after these kills. */
const SIGNAL_STEPS = ['stopping in order', 'stopping all at once; one more will kill them'];

export interface ProcessEnd {
  name: string;
  code: number;
  /** The tombstone's, or `Lost`. Undefined if it left no tombstone, so that the others cannot know of its end. */
  reason: string | undefined;
  /** The processes whose ends led to this one. */
  because: readonly string[];
  restarts?: number | undefined;
}

/** Another program listened where a `ready` probe asks, before the process had started. */
export interface TakenPort {
  name: string;
  probe: string;
  passes: boolean;
}

export interface GroupState {
  launched: readonly string[];
  /** In the order in which they came. */
  ends: readonly ProcessEnd[];
  /** Those that asked `up` to stop. */
  signals: { first: number; count: number; at: number } | undefined;
  /** Why all are being stopped at once, as failed. */
  abortion: string | undefined;
  /** With `stop-when: any`, the keystone whose end stops the group. */
  decider: string | undefined;
  /** The processes that were launched last do not start until their ports have been checked. */
  isChecking: boolean;
  takenPorts: readonly TakenPort[];
  outputLoss: 'reader-left' | 'failed' | undefined;
}

export type GroupEvent =
  /** No news: do whatever is due. */
  | { type: 'look' }
  | { type: 'signal'; signal: number; at: number }
  | { type: 'ended'; end: ProcessEnd }
  | { type: 'abort'; why: string }
  | { type: 'checked'; taken: TakenPort[] }
  | { type: 'output-lost'; hasReaderLeft: boolean };

export type GroupEffect =
  { type: 'launch'; names: string[] } | { type: 'terminate' } | { type: 'log'; level: LogLevel; message: string };

export const INITIAL_GROUP: GroupState = {
  launched: [],
  ends: [],
  signals: undefined,
  abortion: undefined,
  decider: undefined,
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

/** Call it after a step, which has launched whatever was left to. */
export function isOver({ launched, ends }: GroupState): boolean {
  return ends.length === launched.length;
}

/** Those whose results count: the keystones, or with none every process but the set-up steps. */
export function workersOf({ keystones, setup, processes }: Plan): string[] {
  return keystones.length > 0 ? keystones : processes.map(({ name }) => name).filter((name) => !setup.includes(name));
}

/** What a process has to be told by now. To hear it twice does no harm, so a new supervisor says it again. */
export function orderFor(name: string, plan: Plan, state: GroupState, dependents?: Dependents): Event | undefined {
  const { signals, abortion, decider } = state;
  if (signals && signals.count > SIGNAL_STEPS.length) return { type: 'killed', why: 'killed, at the third signal' };
  if (abortion) return { type: 'stop', cause: { kind: 'vital', why: abortion } };
  if (!decider || !workersOf(plan).includes(name)) return undefined;
  if (dependents?.onRelease.some((dependent) => !endOf(dependent, state))) return undefined;
  return {
    type: 'stop',
    cause: { kind: 'request', why: `${decider} has ended, and stop-when is any`, because: [decider], isPlanned: true },
  };
}

export function endOf(name: string, { ends }: GroupState): ProcessEnd | undefined {
  return ends.find((end) => end.name === name);
}

function take(plan: Plan, state: GroupState, event: GroupEvent, effects: GroupEffect[]): Partial<GroupState> {
  const log = (level: LogLevel, message: string): void => void effects.push({ type: 'log', level, message });
  const abort = (why: string): Partial<GroupState> => {
    if (state.abortion) return {};
    log('error', `${why}: stopping every process`);
    return { abortion: why };
  };
  switch (event.type) {
    case 'look':
      return {};
    case 'signal': {
      const { first = event.signal, count = 0, at = -Infinity } = state.signals ?? {};
      if (event.at - at < ECHO_MS) return {};
      // All get it at once, since each holds a first TERM until it is its turn.
      if (count < SIGNAL_STEPS.length) effects.push({ type: 'terminate' });
      log('info', `got ${signalName(event.signal)}: ${SIGNAL_STEPS[count] ?? 'killing all'}`);
      return { signals: { first, count: count + 1, at: event.at } };
    }
    case 'ended': {
      const { name, code, reason } = event.end;
      const ends = [...state.ends, event.end];
      if (state.signals) return { ends };
      // The others would wait for ever for one that never appeared.
      if (!reason) return { ends, ...abort(`${name} ended with ${code} before it had a tombstone`) };
      const decides = plan.stopWhen === 'any' && !state.abortion && workersOf(plan).includes(name);
      return { ends, decider: state.decider ?? (decides ? name : undefined) };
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
  const { launched, ends, signals, abortion } = state;
  if (signals || abortion || !isOver(state) || ends.some(({ code }) => code !== 0)) return [];
  if (launched.length < setup.length) return setup.slice(launched.length, launched.length + 1);
  return processes.map(({ name }) => name).filter((name) => !launched.includes(name));
}
