import { SIGNALS } from '../../config/signals.js';
import { CommandSessions } from '../../io/command-sessions.js';
import { sendSignal, trySignal } from '../../io/send-signal.js';
import type { Child, Launch, Leftover, LeftoverWatch, ProcessEvent, SignalScope } from '../child.js';
import { ProcessEvents } from '../events.js';
import type { LeftoverOptions } from './leftovers.js';
import type { ProcessTree } from './process-tree.js';
import { statusOf } from './procfs.js';

/** What a child does about its descendants, whether it is the init that forks it or Node. */
export abstract class ChildWithDescendants implements Child {
  readonly events = new ProcessEvents();
  readonly sessions = new CommandSessions();
  /** Set while it runs. */
  protected pid: number | undefined;
  protected tree: ProcessTree = () => [];
  #watch: { kind: LeftoverWatch; controller: AbortController } | undefined;
  /** Signals to successors go out in their order. */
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
    void import('./disposition.js').then(async ({ dispositionOf }) => {
      const disposition = this.pid === undefined ? 'unknown' : await dispositionOf(this.pid, signal);
      this.events.emit({ type: 'child-inspected', disposition });
    });
  }

  watchLeftovers(kind: LeftoverWatch | undefined): void {
    if (kind === this.#watch?.kind) return;
    this.#watch?.controller.abort();
    const watch = (this.#watch = kind && { kind, controller: new AbortController() });
    if (!watch) return;
    void import('./leftovers.js').then(({ watchLeftovers }) =>
      watchLeftovers(this.leftoverOptions(), watch.kind, (event) => this.events.emit(event), watch.controller.signal),
    );
  }

  signalSuccessors(signal: number, scope: SignalScope | 'detached'): void {
    this.#signalling = Promise.all([import('./leftovers.js'), this.#signalling]).then(async ([{ signalSuccessors }]) =>
      this.events.emit(await signalSuccessors(this.leftoverOptions(), signal, scope)),
    );
  }

  signalLeftovers(leftovers: readonly Pick<Leftover, 'pid' | 'name'>[], signal: number): void {
    void import('./leftovers.js').then(({ signalLeftovers }) => this.events.emit(signalLeftovers(leftovers, signal)));
  }

  killStrays(sparesLeftovers = false): void {
    this.sessions.killAll();
    for (const pid of sparesLeftovers ? [] : this.tree()) sendSignal(pid, SIGNALS.SIGKILL);
  }

  /** On a terminal, the descendants that share the child's group stand for it. KILL is for all of them. */
  protected descendantsFor(signal: number): number[] {
    const { group } = this.leftoverOptions();
    return this.tree().filter(
      (pid) => pid !== this.pid && (signal === SIGNALS.SIGKILL || statusOf(pid)?.group === group),
    );
  }

  protected noteExit(code: number): ProcessEvent {
    this.pid = undefined;
    return { type: 'child-exited', code, leftovers: this.tree().length > 0 };
  }
}
