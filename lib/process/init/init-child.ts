import { getSystemErrorName } from 'node:util';
import { sendSignal } from '../../io/signals.js';
import { idsOf } from '../../io/spawn.js';
import { SIGNALS } from '../../values/signals.js';
import { BaseChild } from '../base-child.js';
import type { Launch, ProcessEvent, SignalScope } from '../child.js';
import { setUpFailure, startFailure } from '../start-failure.js';
import type { LeftoverOptions } from '../tree/leftovers.js';
import { adoptedTree, findPreexistingChildren, type PreexistingChildren } from '../tree/process-tree.js';
import { statusOf } from '../tree/procfs.js';
import { type Handover, hex, type InitLink } from './init-link.js';
import { InitRecovery } from './init-recovery.js';

/** What the next supervisor needs to know of the child. */
interface SavedChild {
  command?: string | undefined;
  preexisting: PreexistingChildren;
  pid?: number;
  isRunning?: boolean;
  isLast?: boolean;
}

interface InitChildOptions {
  /** The arguments that `Launch.commandIndex` points into. */
  args: readonly string[];
  /** The command that the init runs if it starts a child by itself. */
  plainCommand?: string | undefined;
  cwd?: string | undefined;
  /**
   * Closes this Node's inherited descriptors, and returns whether the init must leave its directory too. A member has
   * nothing to close.
   */
  letGo?: () => boolean;
}

/** A child that the init forks, signals and reaps for us. Its commands go out with the next checkpoint. */
export class InitChild extends BaseChild {
  readonly recovery: InitRecovery<SavedChild>;
  readonly jobControl: JobControl;
  /** One entry for each unanswered `signal` command: the signal, if any, that the descendants get after the child. */
  readonly #descendantSignals: (number | undefined)[] = [];
  readonly #answers: ((answer: number) => void)[] = [];
  #saved: SavedChild;
  #lastEvent = 0;

  constructor(
    private readonly link: InitLink,
    private readonly init: Handover,
    private readonly options: InitChildOptions,
  ) {
    super();
    this.recovery = new InitRecovery(link, init, () => this.#saved);
    // The init starts a child by itself only if it has no earlier children.
    this.#saved =
      this.recovery.savedChild ??
      (init.hasStartedChild
        ? { command: options.plainCommand, preexisting: [] }
        : { preexisting: findPreexistingChildren(init.pid) });
    this.jobControl = new JobControl(init.onTerminal, (signal) => link.send([`suspend ${signal}`]));
    this.#track(this.#saved);
    // Once the init has gone, its pid may be given to an unrelated process.
    void link.closed.then(() => (this.tree = (): number[] => []));
    link.listen(init.seen, (word, values, report) => this.#onReport(word, values, report));
  }

  start(launch: Launch): void {
    const { commandIndex, isLast } = launch;
    const command = launch.command?.[0] ?? this.options.args[commandIndex];
    if (command === undefined) return this.events.emit(startFailure('', 'ENOENT'));
    this.#saved = { command, isLast, preexisting: findPreexistingChildren(this.init.pid) };
    this.recovery.queue([...settingsOf(launch, this.options.cwd), `spawn ${commandIndex}`]);
  }

  letGo(): void {
    if (this.options.letGo) this.recovery.queue([`let-go ${Number(this.options.letGo())}`]);
  }

  signal(signal: number, scope: SignalScope): void {
    // On a terminal the child's process group is the whole job's, so the descendants are signalled one by one.
    this.#descendantSignals.push(scope === 'group' && this.init.onTerminal ? signal : undefined);
    this.recovery.queue([`signal ${signal} ${Number(scope === 'group')}`]);
  }

  signalShielded(signal: number): void {
    this.#descendantSignals.push(undefined);
    this.recovery.queue([`signal-traced ${signal}`]);
  }

  /** The child goes first. Otherwise it could see its own children die, and exit as though by itself. */
  killAll(): void {
    this.#descendantSignals.push(SIGNALS.SIGKILL);
    this.recovery.queue([`signal ${SIGNALS.SIGKILL} 1`]);
  }

  /**
   * Kills the child and the hooks after the init's death. The kernel kills the child too, but not if it has changed
   * user.
   */
  killAfterInit(scope: SignalScope): void {
    if (this.pid !== undefined) sendSignal(this.pid, SIGNALS.SIGKILL);
    if (this.pid !== undefined && scope === 'group') sendSignal(-this.pid, SIGNALS.SIGKILL);
    this.sessions.killAll();
  }

  protected leftoverOptions(): LeftoverOptions {
    const init = statusOf(this.init.pid);
    const ask = (question: string): Promise<number> =>
      new Promise((resolve) => {
        this.#answers.push(resolve);
        this.link.send([question]);
      });
    return {
      tree: this.tree,
      wrapper: this.init.pid,
      group: this.init.onTerminal ? init?.group : this.#saved.pid,
      session: init?.session,
      isOutputBroken: async (pid) => (await ask(`output-broken ${pid}`)) === 1,
      lastOrphanCode: () => ask('last-orphan'),
    };
  }

  #track(saved: SavedChild): void {
    this.#saved = saved;
    this.pid = saved.isRunning ? saved.pid : undefined;
    this.tree = adoptedTree({
      init: this.init.pid,
      child: saved.pid,
      ownGroup: !this.init.onTerminal,
      preexisting: saved.preexisting,
      sessions: this.sessions,
    });
    if (saved.isRunning) this.jobControl.childRuns();
  }

  #onReport(word: string, values: number[], report: number): void {
    const event = this.#eventOf(word, values);
    if (event) this.events.emit({ ...event, report: (this.#lastEvent = report) });
    // A report with no event leads to no checkpoint, and would otherwise stay in the init's journal.
    else if (this.#lastEvent <= this.recovery.seen) this.recovery.acknowledge(report);
  }

  #eventOf(word: string, [first = 0, second = 0, third = 0, as = 0, errno = 0, at]: number[]): ProcessEvent | void {
    switch (word) {
      case 'signal': {
        const relay = third === 0 ? undefined : { as, isLate: third === 2, error: errorNamed(errno) };
        if (!relay?.isLate) this.jobControl.wrapperSignalled(first);
        return { type: 'signal', signal: first, reachedChild: second === 1, relay, at };
      }
      case 'started':
        this.#track({ ...this.#saved, pid: first, isRunning: true });
        if (this.#saved.isLast) this.letGo();
        return { type: 'child-started', at: second };
      case 'failed':
        if (second !== 0) return setUpFailure(second === 1 ? 'directory' : 'user', getSystemErrorName(-first));
        return startFailure(this.#saved.command ?? '', getSystemErrorName(-first));
      case 'refused':
        return { type: 'start-refused' };
      case 'signalled': {
        const forDescendants = this.#descendantSignals.shift();
        if (first === 0) return;
        if (forDescendants !== undefined)
          for (const pid of this.descendantsFor(forDescendants)) sendSignal(pid, forDescendants);
        return { type: 'child-signalled', error: errorNamed(second) };
      }
      case 'answer':
        return this.#answers.shift()?.(first);
      case 'stopped':
        return this.jobControl.childStopped(first);
      case 'continued':
        return this.jobControl.childRuns();
      case 'exited':
        this.jobControl.childExited();
        this.#saved = { ...this.#saved, isRunning: false };
        return this.noteExit(first, second);
    }
  }
}

/** init/command.c reads these. */
function settingsOf({ command = [], variables, user, printsToStderr }: Launch, cwd: string | undefined): string[] {
  return [
    ...Object.entries(variables).flatMap(([name, value]) => [
      // A name may be in the environment twice, and setting it would replace only the first.
      `unset ${hex(name)}`,
      ...(value === undefined ? [] : [`set ${hex(`${name}=${value}`)}`]),
    ]),
    ...command.map((word) => `argument ${hex(word)}`),
    ...(printsToStderr ? ['prints-to-stderr'] : []),
    // The user changes first, since that user may enter a directory that `up` may not.
    ...(user ? [`user ${idsOf(user)}`] : []),
    ...(cwd === undefined ? [] : [`directory ${hex(cwd)}`]),
  ];
}

function errorNamed(errno: number): string | undefined {
  return errno === 0 ? undefined : getSystemErrorName(-errno);
}

const { SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU } = SIGNALS;
const SUSPENDING_SIGNALS = [SIGTSTP, SIGTTIN, SIGTTOU];

/** A shell watches only the init, so on a terminal the init must suspend itself when the child is suspended. */
class JobControl {
  #child: 'none' | 'running' | 'stopped' = 'none';
  /** The TSTP, TTIN or TTOU that the wrapper has received and not yet acted on. */
  #pendingSignal: number | undefined;

  constructor(
    private maySuspend: boolean,
    private readonly suspend: (signal: number) => void,
  ) {}

  /**
   * A process of `up` that reads the terminal would go on reading, and would take even the `fg` that is meant for the
   * shell.
   */
  refuseToSuspend(): void {
    this.maySuspend = false;
  }

  wrapperSignalled(signal: number): void {
    if (signal === SIGCONT) this.#pendingSignal = undefined;
    if (!SUSPENDING_SIGNALS.includes(signal)) return;
    this.#pendingSignal = signal;
    if (this.#child !== 'running') this.#suspendSoon(signal);
  }

  childStopped(signal: number): void {
    this.#child = 'stopped';
    // Some programs answer Ctrl-Z by sending themselves STOP. Any other STOP comes from a debugger or the like, whose
    // CONT would not wake the init.
    const cause = signal === SIGSTOP ? this.#pendingSignal : signal;
    if (cause !== undefined) this.#suspendSoon(cause);
  }

  childRuns(): void {
    this.#child = 'running';
  }

  childExited(): void {
    this.#child = 'none';
  }

  #suspendSoon(signal: number): void {
    if (!this.maySuspend) return;
    this.#pendingSignal = signal;
    // This waits until any signal has been forwarded. Otherwise that signal would suspend the child again when the job
    // resumes.
    setImmediate(() => {
      if (this.#pendingSignal === undefined) return;
      this.#pendingSignal = undefined;
      this.suspend(signal);
    });
  }
}
