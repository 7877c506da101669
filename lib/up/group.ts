import { setMaxListeners } from 'node:events';
import type { Server } from 'node:net';
import { Layout } from '../graveyard/format/layout.js';
import type { Claim } from '../graveyard/write/claim.js';
import { deferred } from '../io/tasks.js';
import { now } from '../io/time.js';
import { Failure, killedBy } from '../log/errors.js';
import { SLACK_MS } from '../machine/standing-orders.js';
import type { ProcessEvent } from '../process/child.js';
import type { Host } from '../process/host.js';
import type { StandingOrders } from '../process/recovery.js';
import { isFatalSignal, SIGNALS } from '../values/signals.js';
import { announceGroup, getsStopSignal, withdrawGroup } from '../graveyard/entry-point.js';
import { type Graveyard, joinGraveyard, makeGraveyard, protectGraveyard, removeGraveyard } from './graveyard.js';
import { checkDescriptors, checkPids } from './limits.js';
import { findDependents } from './order.js';
import { GroupOutput, type LogSettings } from './output/group-output.js';
import type { Plan } from './plan.js';
import { type GroupContext, GroupProcess } from './process.js';
import { endOf, type GroupEvent, type GroupState, INITIAL_GROUP, isOver, orderFor, stepGroup } from './state.js';
import { verdictOf } from './verdict.js';

const LAST_SIGNAL = 64;
export const PLAN_NOTE = 'plan';

/** All that a new supervisor needs of the group. Each process's own checkpoint is with its own init. */
export interface GroupCheckpoint {
  plan: Plan;
  graveyard: Graveyard;
  claim?: Claim;
  state: GroupState;
}

/** Feeds the group's machine with events, and performs its effects. */
class Group {
  readonly #processes: Map<string, GroupProcess>;
  readonly #orders: StandingOrders;
  /** The signals that count as TERM, since the image may have one of them as its STOPSIGNAL. */
  readonly #stopSignals: (number | 'none')[];
  /** One promise for each launched process. It resolves when the process has ended. */
  readonly #runs: Promise<void>[] = [];
  readonly #over = deferred();
  /** Aborted once the group has been told to stop. */
  readonly #stopping = new AbortController();
  /** The events that come while the name is being claimed. */
  #early: [GroupEvent, number | undefined][] | undefined = [];

  constructor(
    private checkpoint: GroupCheckpoint,
    private readonly context: GroupContext,
    private readonly host: Host,
  ) {
    // The port check of every process listens to this signal.
    setMaxListeners(0, this.#stopping.signal);
    const dependents = findDependents(context.plan);
    this.#processes = new Map(
      context.plan.processes.map((planned) => [
        planned.name,
        new GroupProcess(planned, dependents.get(planned.name), context),
      ]),
    );
    this.#stopSignals = getsStopSignal(host.pid)
      ? [...this.#processes.values()].map(({ spec }) => spec.stopSignal)
      : [];
    const rules = Array.from({ length: LAST_SIGNAL }, (_, index) => index + 1).map((signal) =>
      this.#meaningOf(signal) ? { signal, as: SIGNALS.SIGTERM, patience: SLACK_MS } : { signal, as: 0, patience: 0 },
    );
    this.#orders = { rules, toGroup: false, mayExitZero: false };
  }

  async run(earlyEvents: readonly ProcessEvent[]): Promise<number> {
    const { host, context } = this;
    const { plan, graveyard, output } = context;
    const { launched, isChecking } = this.checkpoint.state;
    const { warning } = host.recovery ?? {};
    if (warning) output.log('warn', warning);
    if (launched.length === 0) checkDescriptors([...this.#processes.values()]);
    for (const event of earlyEvents) this.#onProcessEvent(event);
    host.child.subscribe((event) => this.#onProcessEvent(event));
    const leave = await this.#join();
    announceGroup(host.pid, graveyard, host.env);
    if (launched.length === 0) output.log('debug', `the graveyard is ${graveyard}`);
    const unended = launched.filter((name) => !endOf(name, this.checkpoint.state));
    const checked = isChecking ? this.#checkPorts(this.#named(unended)) : Promise.resolve();
    for (const process of this.#named(launched)) this.#runProcess(process, checked);
    const early = this.#early ?? [];
    this.#early = undefined;
    for (const [event, report] of [...early, [{ type: 'advance' }] as const]) this.take(event, report);

    await this.#over.promise;
    await Promise.all(this.#runs);
    await output.drain(this.#stopping.signal);
    await Promise.all([...this.#processes.values()].map((process) => process.dismiss()));
    // Hooks may have left processes running, and so may an init that was killed.
    host.child.killStrays();
    const { code, lines, failed } = verdictOf(plan, this.checkpoint.state);
    for (const line of lines) output.log(...line);
    if (failed !== undefined) await this.#report(failed);
    leave(code);
    return code;
  }

  take(event: GroupEvent, report?: number): void {
    if (this.#early) return void this.#early.push([event, report]);
    const { plan, members, output } = this.context;
    const [state, effects] = stepGroup(plan, this.checkpoint.state, event);
    const launched = effects.flatMap((effect) => (effect.type === 'launch' ? this.#named(effect.names) : []));
    for (const effect of effects) {
      if (effect.type === 'terminate') members.terminate();
      if (effect.type === 'log') output.log(effect.level, effect.message);
    }
    for (const { spec } of launched) members.create(spec);
    // A flood of WINCH changes nothing.
    if (JSON.stringify(state) !== JSON.stringify(this.checkpoint.state)) this.#commit({ state }, report);
    else if (report !== undefined) this.host.recovery?.acknowledge(report);
    if (launched.length > 0) this.#launch(launched);
    for (const [name, process] of this.#processes) {
      const order = orderFor(name, plan, state, process.dependents);
      if (order) process.tell(order);
    }
    if (state.signals || state.abortReason) this.#stopping.abort();
    if (isOver(state)) this.#over.resolve();
  }

  async #report(failed: string): Promise<void> {
    const { graveyard, output } = this.context;
    const { reportFailure } = await import('./report.js');
    const lastLinesOf = (name: string): string[] => this.#processes.get(name)?.lastLines() ?? [];
    const { launched } = this.checkpoint.state;
    const { cause, details } = await reportFailure(failed, launched, new Layout(graveyard, undefined), lastLinesOf);
    output.log('error', `the root cause: ${cause}`);
    output.explain(details);
  }

  #onProcessEvent(event: ProcessEvent): void {
    // A late signal is one that the init has already forwarded. A WINCH from the terminal is only a resize.
    const isRequest =
      event.type === 'signal' && !event.relay?.isLate && !(event.signal === SIGNALS.SIGWINCH && event.reachedChild);
    const signal = isRequest && this.#meaningOf(event.signal);
    this.take(signal ? { type: 'signal', signal, at: event.at ?? now() } : { type: 'advance' }, event.report);
  }

  /** What a signal counts as, or undefined if it does not stop the group. */
  #meaningOf(signal: number): number | undefined {
    if (this.#stopSignals.includes(signal)) return SIGNALS.SIGTERM;
    return stopsGroup(signal, this.host) ? signal : undefined;
  }

  #join(): Promise<(exitCode: number) => void> {
    const { claim, state, graveyard } = this.checkpoint;
    return joinGraveyard({
      layout: new Layout(graveyard.path, undefined),
      log: this.context.output.log,
      claim,
      lifelineFd: this.host.recovery?.lifelineFd,
      unstarted: state.launched.length === 0 ? [...this.#processes.keys()] : [],
      keep: (claimed, lifeline) => this.#commit({ claim: claimed }, undefined, lifeline),
      onStop: () => this.take({ type: 'abort', why: 'epitaph stop asked for it' }),
      checkInterrupt: () => {
        for (const [event] of this.#early ?? [])
          if (event.type === 'signal')
            throw new Failure('stopped before the graveyard was free', killedBy(event.signal));
      },
    });
  }

  #launch(processes: readonly GroupProcess[]): void {
    this.context.output.log('debug', `starting ${processes.map(({ planned }) => planned.name).join(', ')}`);
    const { state, graveyard } = this.checkpoint;
    // A step may have emptied /tmp.
    const restored =
      state.ends.length > 0 && protectGraveyard(graveyard, { ...this.context, host: this.host, log: () => undefined });
    const prepared = Promise.all([restored, this.#checkPorts(processes)]);
    for (const process of processes) this.#runProcess(process, prepared);
  }

  /** All ports are checked before any process runs, since one process may be a proxy that answers another's probe. */
  async #checkPorts(processes: readonly GroupProcess[]): Promise<void> {
    const looks = processes.map((process) => process.findTakenPorts(this.host.child.sessions, this.#stopping.signal));
    this.take({ type: 'checked', taken: (await Promise.all(looks)).flat() });
  }

  /** This is also called for a process that ended under the previous supervisor, since it may have output left to copy. */
  #runProcess(process: GroupProcess, prepared: Promise<unknown>): void {
    const life = prepared.then(async () => {
      await process.open();
      if (!endOf(process.planned.name, this.checkpoint.state)) this.take({ type: 'ended', end: await process.run() });
      // Its background jobs may go on writing until the group ends.
      if (process.config.policy.leftovers === 'leave')
        void this.#over.promise.then(
          () => process.finishOutput(),
          () => undefined,
        );
      else void process.finishOutput();
    });
    this.#runs.push(life);
    life.catch(this.#over.reject);
  }

  #named(names: readonly string[]): GroupProcess[] {
    return names.flatMap((name) => this.#processes.get(name) ?? []);
  }

  #commit(change: Partial<GroupCheckpoint>, report: number | undefined, lifeline?: Server): void {
    this.checkpoint = { ...this.checkpoint, ...change };
    const { recovery } = this.host;
    const { plan, ...changing } = this.checkpoint;
    // The plan has every process's environment, so it is sent once.
    if (!recovery?.notes.has(PLAN_NOTE)) recovery?.note(PLAN_NOTE, plan);
    recovery?.commit(changing, { report, lifeline, orders: this.#orders });
  }
}

/** A signal that `up` was started to ignore, such as HUP under `nohup`, does not stop it. */
export function stopsGroup(signal: number, { ignoredSignals }: Host): boolean {
  return signal === SIGNALS.SIGTERM || isFatalSignal(signal, ignoredSignals);
}

interface GroupOptions {
  host: Host;
  logs: LogSettings;
  graveyard: string | undefined;
  /** The signals that came while the file was read. */
  earlyEvents?: readonly ProcessEvent[];
}

/** Runs a group, or takes one over. Resolves with the code to exit with, once all of it has ended. */
export async function runGroup(from: Plan | GroupCheckpoint, options: GroupOptions): Promise<number> {
  const { host, logs, graveyard: given } = options;
  const plan = 'state' in from ? from.plan : from;
  const output = new GroupOutput(plan, host, logs, (hasReaderLeft) =>
    group.take({ type: 'output-lost', hasReaderLeft }),
  );
  const isKilled = deferred();
  const members = await host.openMembers(isKilled.resolve);
  const prepare = async (): Promise<GroupCheckpoint> => {
    checkPids(plan, host.form);
    return {
      plan,
      graveyard: await makeGraveyard(given, { plan, host, members, log: output.log }),
      state: INITIAL_GROUP,
    };
  };
  const checkpoint = 'state' in from ? from : await prepare();
  const { env, init } = host;
  const context = { plan, graveyard: checkpoint.graveyard.path, env, init, defaults: logs.given, members, output };
  const group: Group = new Group(checkpoint, context, host);
  void isKilled.promise.then(() => group.take({ type: 'abort', why: 'up was killed' }));
  const cleanUp = (): Promise<void> => {
    withdrawGroup(host.pid, host.env);
    removeGraveyard(checkpoint.graveyard, output.log);
    return output.flushLogs();
  };
  const code = await group.run(options.earlyEvents ?? []).catch(async (error: unknown) => {
    // After a bug of ours another supervisor carries on, and needs the graveyard.
    if (error instanceof Failure) await cleanUp();
    throw error;
  });
  await cleanUp();
  return code;
}
