import { CommandSessions, sendSignal, trySignal } from '../io/signals.js';
import { SIGNALS } from '../values/signals.js';
import type { Child, Launch, Leftover, LeftoverWatch, ProcessEvent, SignalScope } from './child.js';
import type { LeftoverOptions } from './tree/leftovers.js';
import type { ProcessTree } from './tree/process-tree.js';
import { statusOf } from './tree/procfs.js';

type Listener = (event: ProcessEvent) => void;

/** Delivers events in order, keeps them until there is a listener, and never calls a listener from inside `emit`. */
export class ProcessEvents {
  readonly #listeners = new Set<Listener>();
  readonly #queue: ProcessEvent[] = [];
  #signalsDelivered = 0;

  get signalsDelivered(): number {
    return this.#signalsDelivered;
  }

  subscribe(listener: Listener): () => void {
    this.#listeners.add(listener);
    if (this.#listeners.size === 1) this.#deliver();
    return () => this.#listeners.delete(listener);
  }

  emit(event: ProcessEvent): void {
    this.#queue.push(event);
    queueMicrotask(() => this.#deliver());
  }

  #deliver(): void {
    while (this.#listeners.size > 0) {
      const event = this.#queue.shift();
      if (!event) return;
      if (event.type === 'signal') this.#signalsDelivered++;
      for (const listener of [...this.#listeners]) listener(event);
    }
  }
}

/** The part of `Child` that both forms share: its events, and all that concerns the child's descendants. */
export abstract class BaseChild implements Child {
  readonly events = new ProcessEvents();
  readonly sessions = new CommandSessions();
  /** The child's pid, while it runs. */
  protected pid: number | undefined;
  protected tree: ProcessTree = () => [];
  #watch: { kind: LeftoverWatch; controller: AbortController } | undefined;
  /** The last `signalSuccessors` call, which the next waits for so that signals keep their order. */
  #signalling: Promise<void> | undefined;

  abstract start(launch: Launch): void;
  abstract signal(signal: number, scope: SignalScope): void;
  abstract killAll(): void;
  protected abstract leftoverOptions(): LeftoverOptions;

  subscribe(listener: (event: ProcessEvent) => void): () => void {
    return this.events.subscribe(listener);
  }

  refusal(): string | undefined {
    return this.pid !== undefined && trySignal(this.pid, 0) === 'EPERM' ? 'EPERM' : undefined;
  }

  inspect(signal: number): void {
    void import('./tree/disposition.js').then(async ({ dispositionOf }) => {
      const disposition = this.pid === undefined ? 'unknown' : await dispositionOf(this.pid, signal);
      this.events.emit({ type: 'child-inspected', disposition });
    });
  }

  watchLeftovers(kind: LeftoverWatch | undefined): void {
    if (kind === this.#watch?.kind) return;
    this.#watch?.controller.abort();
    const watch = (this.#watch = kind && { kind, controller: new AbortController() });
    if (!watch) return;
    void import('./tree/leftovers.js').then(({ watchLeftovers }) =>
      watchLeftovers(this.leftoverOptions(), watch.kind, (event) => this.events.emit(event), watch.controller.signal),
    );
  }

  signalSuccessors(signal: number, scope: SignalScope | 'detached'): void {
    this.#signalling = Promise.all([import('./tree/leftovers.js'), this.#signalling]).then(
      async ([{ signalSuccessors }]) => this.events.emit(await signalSuccessors(this.leftoverOptions(), signal, scope)),
    );
  }

  signalLeftovers(leftovers: readonly Pick<Leftover, 'pid' | 'name'>[], signal: number): void {
    void import('./tree/leftovers.js').then(({ signalLeftovers }) =>
      this.events.emit(signalLeftovers(leftovers, signal)),
    );
  }

  killStrays(sparesLeftovers = false): void {
    this.sessions.killAll();
    for (const pid of sparesLeftovers ? [] : this.tree()) sendSignal(pid, SIGNALS.SIGKILL);
  }

  /**
   * Lists the descendants that get a signal along with the child: all of them for KILL, and otherwise those in its
   * process group.
   */
  protected descendantsFor(signal: number): number[] {
    const { group } = this.leftoverOptions();
    return this.tree().filter(
      (pid) => pid !== this.pid && (signal === SIGNALS.SIGKILL || statusOf(pid)?.group === group),
    );
  }

  protected noteExit(code: number, at?: number): ProcessEvent {
    this.pid = undefined;
    return { type: 'child-exited', code, leftovers: this.tree().length > 0, at };
  }
}
