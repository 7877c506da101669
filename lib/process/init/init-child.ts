import { getSystemErrorName } from 'node:util';
import { SIGNALS } from '../../config/signals.js';
import { sendSignal } from '../../io/send-signal.js';
import type { Launch, ProcessEvent, SignalScope } from '../child.js';
import { setUpFailure, startFailure } from '../start-failure.js';
import { ChildWithDescendants } from '../tree/descendants.js';
import type { LeftoverOptions } from '../tree/leftovers.js';
import { adoptedTree, type Elders, findElders } from '../tree/process-tree.js';
import { statusOf } from '../tree/procfs.js';
import type { Handover } from './greeting.js';
import { hex, type InitLink } from './init-link.js';
import { InitSuccession } from './init-succession.js';
import { JobControl } from './job-control.js';

/** What the next supervisor needs to know of the child. */
interface Saved {
  command?: string | undefined;
  elders: Elders;
  pid?: number;
  isRunning?: boolean;
  isLast?: boolean;
}

export interface Commands {
  /** What `Launch.commandIndex` counts in. */
  args: readonly string[];
  /** The command that the init runs if it starts a child by itself. */
  plain?: string | undefined;
  /** What to tell the init before each start: see init/command.c. */
  settings?: () => string[];
  /** Lets go of what this Node holds, and returns whether the init is to leave its directory. A member has none. */
  letGo?: () => boolean;
}

/** A child that the init forks, signals and reaps for us. Its commands go out with the next checkpoint. */
export class InitChild extends ChildWithDescendants {
  readonly succession: InitSuccession<Saved>;
  readonly jobControl: JobControl;
  /** For each `signal` command that is not yet answered, what the descendants get once the child has had it. */
  readonly #followUps: (number | undefined)[] = [];
  readonly #answers: ((answer: number) => void)[] = [];
  #saved: Saved;
  #lastEvent = 0;

  constructor(
    private readonly link: InitLink,
    private readonly init: Handover,
    private readonly commands: Commands,
  ) {
    super();
    this.succession = new InitSuccession(link, init, () => this.#saved);
    // The init starts a child by itself only if it has no other.
    this.#saved =
      this.succession.own ?? (init.isLate ? { command: commands.plain, elders: [] } : { elders: findElders(init.pid) });
    this.jobControl = new JobControl(init.onTerminal, (signal) => link.send([`suspend ${signal}`]));
    this.#track(this.#saved);
    // Its pid may be given to a stranger.
    void link.closed.then(() => (this.tree = (): number[] => []));
    link.listen(init.seen, (word, values, report) => this.#onReport(word, values, report));
  }

  start({ commandIndex, command: words = [], withheld, isLast }: Launch): void {
    const command = words[0] ?? this.commands.args[commandIndex];
    if (command === undefined) return this.events.emit(startFailure('', 'ENOENT'));
    this.#saved = { command, isLast, elders: findElders(this.init.pid) };
    const settings = [...(this.commands.settings?.() ?? []), ...withheld.map((name) => `unset ${hex(name)}`)];
    this.succession.queue([...settings, ...words.map((word) => `argument ${hex(word)}`), `spawn ${commandIndex}`]);
  }

  letGo(): void {
    if (this.commands.letGo) this.succession.queue([`let-go ${Number(this.commands.letGo())}`]);
  }

  signal(signal: number, scope: SignalScope): void {
    // On a terminal the child's group is the whole job's, which is not ours to signal.
    this.#followUps.push(scope === 'group' && this.init.onTerminal ? signal : undefined);
    this.succession.queue([`signal ${signal} ${Number(scope === 'group')}`]);
  }

  signalShielded(signal: number): void {
    this.#followUps.push(undefined);
    this.succession.queue([`shield ${signal}`]);
  }

  /** The child goes first. Otherwise it could see its own children die, and exit as though by itself. */
  killAll(): void {
    this.#followUps.push(SIGNALS.SIGKILL);
    this.succession.queue([`signal ${SIGNALS.SIGKILL} 1`]);
  }

  /** The child and the hooks go with the init. The kernel sees to the child, but forgets to if that has changed user. */
  followInit(scope: SignalScope): void {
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

  #track(saved: Saved): void {
    this.#saved = saved;
    this.pid = saved.isRunning ? saved.pid : undefined;
    this.tree = adoptedTree({
      init: this.init.pid,
      child: saved.pid,
      ownGroup: !this.init.onTerminal,
      elders: saved.elders,
      sessions: this.sessions,
    });
    if (saved.isRunning) this.jobControl.childRuns();
  }

  #onReport(word: string, values: number[], report: number): void {
    const event = this.#take(word, values);
    if (event) this.events.emit({ ...event, report: (this.#lastEvent = report) });
    // Or the journal would grow for as long as no event came.
    else if (this.#lastEvent <= this.succession.seen) this.succession.passOver(report);
  }

  #take(word: string, [first = 0, second = 0, third = 0, as = 0, errno = 0, at]: number[]): ProcessEvent | void {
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
      case 'stale':
        return { type: 'start-refused' };
      case 'signalled': {
        const followUp = this.#followUps.shift();
        if (first === 0) return;
        if (followUp !== undefined) for (const pid of this.descendantsFor(followUp)) sendSignal(pid, followUp);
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
        return this.noteExit(first);
    }
  }
}

function errorNamed(errno: number): string | undefined {
  return errno === 0 ? undefined : getSystemErrorName(-errno);
}
