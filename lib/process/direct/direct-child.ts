import type { Environment } from '../../config/environment.js';
import { SIGNALS } from '../../config/signals.js';
import { preloadSpawn, spawn, type SpawnOptions } from '../../io/spawn.js';
import { errorCode } from '../../log/errors.js';
import { WRAPPER_FAILED, killedBy } from '../../log/exit-codes.js';
import type { Child, Launch, ProcessEvent, SignalScope } from '../child.js';
import type { ProcessEvents } from '../events.js';
import { sessionTree, type ProcessTree } from '../tree/process-tree.js';
import { hasOwnProcfs, statusOf } from '../tree/procfs.js';
import { startFailure } from '../start-failure.js';
import { Sweep } from '../tree/sweep.js';
import { sendSignal } from '../../io/send-signal.js';

interface Inheritance {
  args: readonly string[];
  env: Environment;
  descriptors: readonly number[];
  onTerminal: boolean;
}

/** A child that Node spawns itself. */
export class DirectChild implements Child {
  #running: { pid: number; processTree: ProcessTree } | undefined;
  #sweep: Sweep | undefined;

  constructor(
    private readonly events: ProcessEvents,
    private readonly inheritance: Inheritance,
  ) {}

  subscribe(listener: (event: ProcessEvent) => void): () => void {
    return this.events.subscribe(listener);
  }

  start(launch: Launch): void {
    const [command = '', ...args] = this.inheritance.args.slice(launch.commandIndex);
    this.#spawn(command, args, this.#options(launch)).catch((error: unknown) => {
      this.events.emit(startFailure(command, command === '' ? 'ENOENT' : (errorCode(error) ?? 'EINVAL')));
    });
  }

  signal(signal: number, scope: SignalScope): void {
    const pid = this.#acknowledge();
    if (pid === undefined) return;
    if (scope === 'child') sendSignal(pid, signal);
    else if (!this.inheritance.onTerminal) sendSignal(-pid, signal);
    else this.#signalTree(pid, signal);
  }

  terminateLeftovers(): void {
    this.#sweep?.terminate();
  }

  killAll(): void {
    const pid = this.#acknowledge();
    if (pid !== undefined) this.#signalTree(pid, SIGNALS.SIGKILL);
    this.#sweep?.kill();
  }

  async #spawn(command: string, args: string[], options: SpawnOptions): Promise<void> {
    const signalsSeen = this.events.signalsDelivered;
    // Load the library first, then let one whole turn of the event loop report any signal that came meanwhile.
    preloadSpawn();
    await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
    if (this.events.signalsDelivered !== signalsSeen) return this.events.emit({ type: 'start-refused' });

    const subprocess = spawn(command, args, options);
    const { pid } = subprocess;
    if (pid === undefined) throw (await subprocess) as unknown as Error;

    const processTree = sessionTree({ pid, ownGroup: !this.inheritance.onTerminal });
    const sweep = new Sweep(processTree, this.events);
    this.#running = { pid, processTree };
    this.#sweep = sweep;
    this.events.emit({ type: 'child-started' });
    subprocess.once('exit', (code, signal) => {
      this.#running = undefined;
      sweep.childExited(signal ? killedBy(SIGNALS[signal]) : (code ?? WRAPPER_FAILED));
    });
  }

  #options({ withheld }: Launch): SpawnOptions {
    const { env, descriptors, onTerminal } = this.inheritance;
    const stdio = Array.from({ length: Math.max(2, ...descriptors) + 1 }, (_, fd) =>
      fd <= 2 || descriptors.includes(fd) ? 'inherit' : 'ignore',
    );
    return {
      env: Object.fromEntries(Object.entries(env).filter(([name]) => !withheld.includes(name))),
      stdio,
      // A new session is the only process group that Node can make, and it would lose the terminal.
      detached: !onTerminal,
    };
  }

  /** The child's pid if it still runs, in which case it is reported as signalled. */
  #acknowledge(): number | undefined {
    const pid = this.#running?.pid;
    if (pid === undefined || (hasOwnProcfs() && statusOf(pid)?.dead)) return undefined;
    this.events.emit({ type: 'child-signalled' });
    return pid;
  }

  #signalTree(pid: number, signal: number): void {
    if (process.platform !== 'linux') {
      return void import('tree-kill').then(({ default: treeKill }) => treeKill(pid, signal, () => undefined));
    }
    for (const member of new Set([pid, ...(this.#running?.processTree() ?? [])])) sendSignal(member, signal);
  }
}
