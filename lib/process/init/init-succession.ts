import { signalName, SIGNALS } from '../../config/signals.js';
import { WRAPPER_FAILED } from '../../log/exit-codes.js';
import type { StandingOrders, Succession } from '../succession.js';
import type { Handover, Loss } from './greeting.js';
import type { InitLink } from './init-link.js';

/** On a terminal, a signal for the child's group is the supervisor's to send, since that group is the whole job's. */
const TERMINAL_GROUP_PATIENCE_MS = 1000;

/** Keeps the checkpoint in the init. `Own` is what the child adds to it. */
export class InitSuccession<Own> implements Succession {
  readonly checkpoint: unknown;
  readonly own: Own | undefined;
  readonly isLate: boolean;
  readonly warning: string | undefined;
  readonly lifelineFd: number | undefined;
  readonly notes: Map<string, unknown>;
  isReplaceable: boolean;
  #commands: string[] = [];
  #orders = '';
  #seen: number;
  /** How many notes the init holds, outdated ones included. */
  #noteCount: number;

  constructor(
    private readonly link: InitLink,
    private readonly handover: Handover,
    private readonly saveOwn: () => Own,
  ) {
    const { checkpoint, isLate, loss, lifelineFd, seen } = handover;
    const saved = JSON.parse(`[${checkpoint}]`) as unknown[];
    if (saved.length > 0) [this.own, this.checkpoint] = saved.pop() as [Own, unknown];
    this.notes = new Map(saved as [string, unknown][]);
    this.#noteCount = saved.length;
    this.isLate = isLate;
    this.isReplaceable = isLate || checkpoint !== '';
    this.warning = loss && `the supervisor ${explain(loss)}. A new one carries on, and the command is not affected`;
    this.lifelineFd = lifelineFd;
    this.#seen = seen;
  }

  get seen(): number {
    return this.#seen;
  }

  /** These go with the next checkpoint. */
  queue(commands: readonly string[]): void {
    for (const command of commands) this.#commands.push(command);
  }

  note(key: string, value: unknown): void {
    const command = (note: [string, unknown]): string => `note ${JSON.stringify(note)},`;
    this.notes.set(key, value);
    if (++this.#noteCount <= 2 * this.notes.size) return this.queue([command([key, value])]);
    // Half of the init's notes are outdated, so they are written afresh.
    this.#noteCount = this.notes.size;
    this.queue(['forget', ...[...this.notes].map(command)]);
  }

  commit(checkpoint: object, { report, orders, lifeline }: Parameters<Succession['commit']>[1] = {}): void {
    this.#seen = Math.max(report ?? 0, this.#seen);
    this.isReplaceable = true;
    const save = `save ${this.#seen} ${JSON.stringify([this.saveOwn(), checkpoint])}`;
    this.link.send([save, ...(orders ? this.#changed(orders) : []), ...this.#commands.splice(0)], lifeline);
  }

  passOver(report: number): void {
    this.link.send([`save ${(this.#seen = report)}`]);
  }

  renounce(): void {
    this.isReplaceable = false;
    this.link.send(['irreplaceable']);
  }

  #changed({ rules, toGroup, mayExitZero }: StandingOrders): string[] {
    const least = toGroup && this.handover.onTerminal ? TERMINAL_GROUP_PATIENCE_MS : 0;
    const commands = [
      `rules ${Number(toGroup)} ${least} ${mayExitZero ? 0 : WRAPPER_FAILED}`,
      ...rules.map(
        ({ signal, as, patience, dueAt = 0 }) =>
          `relay ${signal} ${as} ${Math.ceil(Math.max(patience, least))} ${Math.ceil(dueAt)}`,
      ),
    ];
    const before = this.#orders;
    this.#orders = commands.join();
    return this.#orders === before ? [] : commands;
  }
}

function explain({ how, status }: Loss): string {
  if (how === 'stopped') return 'was suspended, as by kill -STOP -1';
  if (how === 'silent') return 'did not come up in time: memory, pids or processor time may be short';
  const signal = status & 0x7f;
  if (signal === SIGNALS.SIGKILL) return 'was killed, most likely because memory ran out: if so, raise the limit';
  if (signal === 0)
    return status >> 8 === WRAPPER_FAILED ? 'could not be started at first' : `exited with ${status >> 8}`;
  return `died of ${signalName(signal)}${signal === SIGNALS.SIGABRT ? ', most likely at a limit on memory or pids' : ''}`;
}
