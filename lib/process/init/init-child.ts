import { getSystemErrorName } from 'node:util';
import { SIGNALS } from '../../config/signals.js';
import { killedBy } from '../../log/exit-codes.js';
import type { Child, Launch, ProcessEvent, SignalScope } from '../child.js';
import { ProcessEvents } from '../events.js';
import { adoptedTree, type ProcessTree } from '../tree/process-tree.js';
import type { InitLink } from './init-link.js';
import { JobControl } from './job-control.js';
import { trackOwnSessions } from '../tree/own-sessions.js';
import { startFailure } from '../start-failure.js';
import { Sweep } from '../tree/sweep.js';
import { sendSignal } from '../../io/send-signal.js';

/** A child that the init forks, signals and reaps for us. */
export class InitChild implements Child {
  readonly #events = new ProcessEvents();
  readonly #hookSessions = trackOwnSessions();
  readonly #jobControl: JobControl;
  /** For each `signal` command that is not yet answered, what to do once the child has had the signal. */
  readonly #followUps: (((pid: number) => void) | undefined)[] = [];
  #starting: { command: string; treeOf: (pid: number) => ProcessTree } | undefined;
  #pid: number | undefined;
  #sweep: Sweep | undefined;

  constructor(
    private readonly link: InitLink,
    private readonly args: readonly string[],
  ) {
    this.#jobControl = new JobControl(link.greeting, (signal) => link.send(`suspend ${signal}`));
    link.listen(
      (word, values) => this.#onReport(word, values),
      () => this.#onInitKilled(),
    );
  }

  subscribe(listener: (event: ProcessEvent) => void): () => void {
    return this.#events.subscribe(listener);
  }

  start({ commandIndex, withheld }: Launch): void {
    const command = this.args[commandIndex];
    if (command === undefined) return this.#events.emit(startFailure('', 'ENOENT'));
    const ownGroup = !this.link.greeting.onTerminal;
    this.#starting = { command, treeOf: adoptedTree(ownGroup, this.#hookSessions) };
    this.link.send(
      ...withheld.filter((name) => /^\w{1,255}$/.test(name)).map((name) => `unset ${name}`),
      `spawn ${this.#events.signalsDelivered} ${commandIndex} ${Number(ownGroup)}`,
    );
  }

  signal(signal: number, scope: SignalScope): void {
    const sharesGroup = scope === 'group' && this.link.greeting.onTerminal;
    this.#send(signal, scope, sharesGroup ? (pid): void => this.#sweep?.signal(signal, pid) : undefined);
  }

  terminateLeftovers(): void {
    this.#sweep?.terminate();
  }

  killAll(): void {
    // The child goes first. Otherwise it could see its own children die, and exit as though by itself.
    if (this.#pid === undefined && !this.#starting) this.#sweep?.kill();
    else this.#send(SIGNALS.SIGKILL, 'group', () => this.#sweep?.kill());
  }

  #send(signal: number, scope: SignalScope, followUp: ((pid: number) => void) | undefined): void {
    this.#followUps.push(followUp);
    this.link.send(`signal ${signal} ${Number(scope === 'group')}`);
  }

  #onReport(word: string, [value = 0, fromKernel, childApart]: number[]): void {
    switch (word) {
      case 'signal': {
        const reachedChild = fromKernel === 1 && childApart === 0 && this.#jobControl.goesToWholeGroup(value);
        this.#events.emit({ type: 'signal', signal: value, reachedChild });
        return this.#jobControl.wrapperSignalled(value);
      }
      case 'started':
        return this.#onStarted(value);
      case 'failed':
        this.#events.emit(startFailure(this.#starting?.command ?? '', getSystemErrorName(-value)));
        this.#starting = undefined;
        return;
      case 'stale':
        this.#starting = undefined;
        return this.#events.emit({ type: 'start-refused' });
      case 'signalled':
        if (value === 1) this.#events.emit({ type: 'child-signalled' });
        return this.#followUps.shift()?.(this.#pid ?? 0);
      case 'stopped':
        return this.#jobControl.childStopped(value);
      case 'continued':
        return this.#jobControl.childRuns();
      case 'exited':
        return this.#onExited(value);
      case 'killed':
        return this.#onExited(killedBy(value));
    }
  }

  #onStarted(pid: number): void {
    this.#pid = pid;
    this.#sweep = this.#starting && new Sweep(this.#starting.treeOf(pid), this.#events);
    this.#starting = undefined;
    this.#jobControl.childRuns();
    this.#events.emit({ type: 'child-started' });
  }

  #onExited(code: number): void {
    this.#pid = undefined;
    this.#jobControl.childExited();
    this.#sweep?.childExited(code);
  }

  /** The wrapper dies as one. The kernel kills the child with its parent, but forgets to if the child has changed user. */
  #onInitKilled(): void {
    if (this.#pid !== undefined) sendSignal(this.#pid, SIGNALS.SIGKILL);
    sendSignal(process.pid, SIGNALS.SIGKILL);
  }
}
