import type { Server } from 'node:net';
import { isFatalSignal, SIGNALS } from '../config/signals.js';
import { Layout } from '../graveyard/format/layout.js';
import type { Claim } from '../graveyard/write/instance.js';
import { now } from '../io/clock.js';
import { deferred } from '../io/deferred.js';
import { Failure } from '../log/errors.js';
import { killedBy } from '../log/exit-codes.js';
import type { ProcessEvent } from '../process/child.js';
import type { Host } from '../process/host.js';
import type { StandingOrders } from '../process/succession.js';
import { announceGroup } from './entry-point.js';
import { type Graveyard } from './graveyard.js';
import { type GroupContext, GroupProcess } from './member.js';
import { findDependents } from './order.js';
import type { Plan } from './plan.js';
import { joinGraveyard } from './presence.js';
import { endOf, type GroupEvent, type GroupState, isOver, orderFor, stepGroup } from './state.js';
import { findTakenPort } from './taken-ports.js';
import { verdictOf } from './verdict.js';

const LAST_SIGNAL = 64;
/** How long the init leaves a signal to the supervisor before it sends every process a TERM by itself. */
const SLACK_MS = 1000;

/** All that a new supervisor needs of the group. Each process's own checkpoint is with its own init. */
export interface GroupCheckpoint {
  plan: Plan;
  graveyard: Graveyard;
  claim?: Claim;
  state: GroupState;
}

/** Feeds the group's machine with events, and performs its effects. */
export class Group {
  readonly #processes: Map<string, GroupProcess>;
  readonly #orders: StandingOrders;
  readonly #lives: Promise<void>[] = [];
  readonly #over = deferred();
  readonly #hurried = deferred();
  /** What happens while the name is being claimed. */
  #early: [GroupEvent, number | undefined][] | undefined = [];

  constructor(
    private checkpoint: GroupCheckpoint,
    private readonly context: GroupContext,
    private readonly host: Host,
  ) {
    const dependents = findDependents(context.plan);
    this.#processes = new Map(
      context.plan.processes.map((planned) => [
        planned.name,
        new GroupProcess(planned, dependents.get(planned.name), context),
      ]),
    );
    const rules = Array.from({ length: LAST_SIGNAL }, (_, index) => index + 1).map((signal) =>
      stopsGroup(signal, host) ? { signal, as: SIGNALS.SIGTERM, patience: SLACK_MS } : { signal, as: 0, patience: 0 },
    );
    this.#orders = { rules, toGroup: false, mayExitZero: false };
  }

  async run(): Promise<number> {
    const { host, context } = this;
    const { plan, graveyard, output } = context;
    const { launched } = this.checkpoint.state;
    if (host.succession?.warning) output.log('warn', host.succession.warning);
    host.child.subscribe((event) => this.#hear(event));
    const leave = await this.#join();
    announceGroup(host.pid, graveyard, host.env);
    if (launched.length === 0) output.log('info', `the graveyard is ${graveyard}`);
    for (const process of this.#named(launched)) this.#lives.push(this.#live(process));
    const early = this.#early ?? [];
    this.#early = undefined;
    for (const [event, report] of [...early, [{ type: 'look' }] as const]) this.take(event, report);

    await this.#over.promise;
    await Promise.all(this.#lives);
    // What hooks have left running, and the orphans of an init that was killed.
    host.child.killStrays();
    await output.drain(this.#hurried.promise);
    const { code, log } = verdictOf(plan, this.checkpoint.state);
    if (log) output.log(...log);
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
    this.#commit({ state }, report);
    if (launched.length > 0) this.#launch(launched);
    for (const [name, process] of this.#processes) {
      const order = orderFor(name, plan, state, process.dependents);
      if (order) process.tell(order);
    }
    if (state.signals || state.abortion) this.#hurried.resolve();
    if (isOver(state)) this.#over.resolve();
  }

  #hear(event: ProcessEvent): void {
    // A late one is no news from outside: the init has done what we were too slow to.
    if (event.type === 'signal' && stopsGroup(event.signal, this.host) && !event.relay?.isLate)
      this.take({ type: 'signal', signal: event.signal, at: event.at ?? now() }, event.report);
    else this.take({ type: 'look' }, event.report);
  }

  #join(): Promise<(exitCode: number) => void> {
    const { claim, state, graveyard } = this.checkpoint;
    return joinGraveyard({
      layout: new Layout(graveyard.path, undefined),
      log: this.context.output.log,
      claim,
      lifelineFd: this.host.succession?.lifelineFd,
      newcomers: state.launched.length === 0 ? [...this.#processes.keys()] : [],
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
    this.context.output.log('info', `starting ${processes.map(({ planned }) => planned.name).join(', ')}`);
    // Before any of them runs, since one may well be asked through another.
    const checked = Promise.all(
      processes.map(async ({ planned: { name }, config }) => {
        const address = await findTakenPort(config.policy.ready);
        if (address) this.take({ type: 'port-taken', name, address });
      }),
    );
    for (const process of processes) this.#lives.push(checked.then(() => this.#live(process)));
  }

  /** One that ended under the last supervisor may still have output to copy. */
  async #live(process: GroupProcess): Promise<void> {
    await process.open();
    if (!endOf(process.planned.name, this.checkpoint.state)) this.take({ type: 'ended', end: await process.run() });
    await process.dismiss();
  }

  #named(names: readonly string[]): GroupProcess[] {
    return names.flatMap((name) => this.#processes.get(name) ?? []);
  }

  #commit(change: Partial<GroupCheckpoint>, report: number | undefined, lifeline?: Server): void {
    this.checkpoint = { ...this.checkpoint, ...change };
    this.host.succession?.commit(this.checkpoint, { report, lifeline, orders: this.#orders });
  }
}

/** Under `nohup`, a HUP does not. */
export function stopsGroup(signal: number, { ignoredSignals }: Host): boolean {
  return signal === SIGNALS.SIGTERM || isFatalSignal(signal, ignoredSignals);
}
