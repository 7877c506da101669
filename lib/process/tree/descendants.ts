import { SIGNALS } from '../../config/signals.js';
import { CommandSessions } from '../../io/command-sessions.js';
import { sendSignal, trySignal } from '../../io/send-signal.js';
import type { Child, Launch, Leftover, ProcessEvent, SignalScope } from '../child.js';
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
  #watch: AbortController | undefined;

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

  watchLeftovers(isWanted: boolean): void {
    if (!isWanted) this.#watch = void this.#watch?.abort();
    if (!isWanted || this.#watch) return;
    const { signal } = (this.#watch = new AbortController());
    void import('./leftovers.js').then(({ watchLeftovers }) =>
      watchLeftovers(this.leftoverOptions(), (event) => this.events.emit(event), signal),
    );
  }

  signalLeftovers(leftovers: readonly Pick<Leftover, 'pid' | 'name'>[], signal: number): void {
    void import('./leftovers.js').then(({ signalLeftovers }) => this.events.emit(signalLeftovers(leftovers, signal)));
  }

  killStrays(): void {
    this.sessions.killAll();
    for (const pid of this.tree()) sendSignal(pid, SIGNALS.SIGKILL);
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
