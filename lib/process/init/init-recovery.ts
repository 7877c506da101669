import { WRAPPER_FAILED } from '../../log/errors.js';
import { signalName, SIGNALS } from '../../values/signals.js';
import type { Absence, Recovery, StandingOrders } from '../recovery.js';
import type { Handover, InitLink, Loss } from './init-link.js';

/**
 * On a terminal the child's process group is the whole job's, so the init leaves a signal for the group to the
 * supervisor for this long.
 */
const TERMINAL_GROUP_PATIENCE_MS = 1000;

/** Keeps the checkpoint in the init. `SavedChild` is what `InitChild` adds to each checkpoint. */
export class InitRecovery<SavedChild> implements Recovery {
  readonly checkpoint: unknown;
  readonly savedChild: SavedChild | undefined;
  readonly hasStartedChild: boolean;
  readonly warning: string | undefined;
  readonly lifelineFd: number | undefined;
  readonly notes: Map<string, unknown>;
  isReplaceable: boolean;
  #commands: string[] = [];
  #orders = '';
  #signalsDescendants = false;
  #seen: number;
  /** How many notes the init holds, outdated ones included. */
  #noteCount: number;

  constructor(
    private readonly link: InitLink,
    private readonly handover: Handover,
    private readonly saveChild: () => SavedChild,
  ) {
    const { checkpoint, hasStartedChild, loss, lifelineFd, seen } = handover;
    const saved = JSON.parse(`[${checkpoint}]`) as unknown[];
    if (saved.length > 0) [this.savedChild, this.checkpoint] = saved.pop() as [SavedChild, unknown];
    this.notes = new Map(saved as [string, unknown][]);
    this.#noteCount = saved.length;
    this.hasStartedChild = hasStartedChild;
    this.isReplaceable = hasStartedChild || checkpoint !== '';
    this.warning = loss && `the supervisor ${explain(loss)}. A new one carries on, and the command is not affected`;
    this.lifelineFd = lifelineFd;
    this.#seen = seen;
  }

  get seen(): number {
    return this.#seen;
  }

  /** Queues commands, which are sent with the next checkpoint. */
  queue(commands: readonly string[]): void {
    for (const command of commands) this.#commands.push(command);
  }

  note(key: string, value: unknown): void {
    const command = (note: [string, unknown]): string => `note ${JSON.stringify(note)},`;
    this.notes.set(key, value);
    if (++this.#noteCount <= 2 * this.notes.size) return this.queue([command([key, value])]);
    // More than half of the init's notes are outdated, so all are sent again.
    this.#noteCount = this.notes.size;
    this.queue(['clear-notes', ...[...this.notes].map(command)]);
  }

  commit(checkpoint: object, { report, orders, lifeline }: Parameters<Recovery['commit']>[1] = {}): void {
    this.#seen = Math.max(report ?? 0, this.#seen);
    this.isReplaceable = true;
    const save = `save ${this.#seen} ${JSON.stringify([this.saveChild(), checkpoint])}`;
    this.link.send([save, ...(orders ? this.#commandsIfChanged(orders) : []), ...this.#commands.splice(0)], lifeline);
  }

  acknowledge(report: number): void {
    this.link.send([`save ${(this.#seen = report)}`]);
  }

  leave(absence: Absence): void {
    if (!this.#signalsDescendants) this.link.send([`leave ${Number(absence === 'until-exit')}`]);
  }

  disableReplacement(): void {
    this.isReplaceable = false;
    this.link.send(['disable-replacement']);
  }

  #commandsIfChanged({ rules, toGroup, mayExitZero }: StandingOrders): string[] {
    this.#signalsDescendants = toGroup && this.handover.onTerminal;
    const least = this.#signalsDescendants ? TERMINAL_GROUP_PATIENCE_MS : 0;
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
