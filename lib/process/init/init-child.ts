import { getSystemErrorName } from 'node:util';
import { SIGNALS } from '../../config/signals.js';
import { killCommandSessions } from '../../io/command-sessions.js';
import { sendSignal } from '../../io/send-signal.js';
import { killedBy } from '../../log/exit-codes.js';
import type { Launch, SignalScope } from '../child.js';
import { startFailure } from '../start-failure.js';
import { ChildWithDescendants } from '../tree/descendants.js';
import type { LeftoverOptions, PipeStates } from '../tree/leftovers.js';
import { adoptedTree, type ProcessTree } from '../tree/process-tree.js';
import { statusOf } from '../tree/procfs.js';
import type { InitLink } from './init-link.js';
import { JobControl } from './job-control.js';

/** A child that the init forks, signals and reaps for us. */
export class InitChild extends ChildWithDescendants {
  readonly #jobControl: JobControl;
  /** For each `signal` command that is not yet answered, what the descendants get once the child has had it. */
  readonly #followUps: (number | undefined)[] = [];
  readonly #pipeAnswers: ((states: PipeStates) => void)[] = [];
  #treeOf: (pid?: number) => ProcessTree;
  #command = '';
  #lastPid: number | undefined;

  constructor(
    private readonly link: InitLink,
    private readonly args: readonly string[],
  ) {
    super();
    this.#treeOf = adoptedTree(!link.greeting.onTerminal);
    this.tree = this.#treeOf();
    this.#jobControl = new JobControl(link.greeting, (signal) => link.send(`suspend ${signal}`));
    link.listen(
      (word, values) => this.#onReport(word, values),
      () => this.#onInitKilled(),
    );
  }

  start({ commandIndex, withheld, isLast }: Launch): void {
    const command = this.args[commandIndex];
    if (command === undefined) return this.events.emit(startFailure('', 'ENOENT'));
    const ownGroup = !this.link.greeting.onTerminal;
    this.#command = command;
    this.#treeOf = adoptedTree(ownGroup);
    this.link.send(
      ...withheld.filter((name) => /^\w{1,255}$/.test(name)).map((name) => `unset ${name}`),
      `spawn ${this.events.signalsDelivered} ${commandIndex} ${Number(ownGroup)} ${Number(isLast)}`,
    );
  }

  signal(signal: number, scope: SignalScope): void {
    // On a terminal the child's group is the whole job's, which is not ours to signal.
    this.#followUps.push(scope === 'group' && this.link.greeting.onTerminal ? signal : undefined);
    this.link.send(`signal ${signal} ${Number(scope === 'group')}`);
  }

  /** The child goes first. Otherwise it could see its own children die, and exit as though by itself. */
  killAll(): void {
    this.#followUps.push(SIGNALS.SIGKILL);
    this.link.send(`signal ${SIGNALS.SIGKILL} 1`);
  }

  protected leftoverOptions(): LeftoverOptions {
    const init = statusOf(process.ppid);
    const pollPipes = (pid: number): Promise<PipeStates> =>
      new Promise((resolve) => {
        this.#pipeAnswers.push(resolve);
        this.link.send(`poll ${pid}`);
      });
    const group = this.link.greeting.onTerminal ? init?.group : this.#lastPid;
    return { tree: this.tree, group, session: init?.session, pollPipes };
  }

  #onReport(word: string, [first = 0, second = 0, third = 0]: number[]): void {
    switch (word) {
      case 'signal': {
        const reachedChild = second === 1 && third === 0 && this.#jobControl.goesToWholeGroup(first);
        this.events.emit({ type: 'signal', signal: first, reachedChild });
        return this.#jobControl.wrapperSignalled(first);
      }
      case 'started':
        this.pid = this.#lastPid = first;
        this.tree = this.#treeOf(first);
        this.#jobControl.childRuns();
        return this.events.emit({ type: 'child-started' });
      case 'failed':
        return this.events.emit(startFailure(this.#command, getSystemErrorName(-first)));
      case 'stale':
        return this.events.emit({ type: 'start-refused' });
      case 'signalled':
        return this.#onSignalled(first === 1, second);
      case 'polled':
        return this.#pipeAnswers.shift()?.({
          hasUnreadInput: first === 1,
          isOutputFull: second === 1,
          isOutputBroken: third === 1,
        });
      case 'stopped':
        return this.#jobControl.childStopped(first);
      case 'continued':
        return this.#jobControl.childRuns();
      case 'exited':
      case 'killed':
        this.#jobControl.childExited();
        return this.noteExit(word === 'exited' ? first : killedBy(first));
    }
  }

  #onSignalled(wasRunning: boolean, errno: number): void {
    const followUp = this.#followUps.shift();
    if (!wasRunning) return;
    this.events.emit({ type: 'child-signalled', error: errno === 0 ? undefined : getSystemErrorName(-errno) });
    if (followUp !== undefined) this.signalTree(followUp, this.pid);
  }

  /** The wrapper dies as one. The kernel kills the child with its parent, but forgets to if the child has changed user. */
  #onInitKilled(): void {
    if (this.pid !== undefined) sendSignal(this.pid, SIGNALS.SIGKILL);
    killCommandSessions();
    sendSignal(process.pid, SIGNALS.SIGKILL);
  }
}
