import { existsSync } from 'node:fs';
import type { ResultPromise } from 'execa';
import { hasSpareDescriptors } from '../../io/descriptors.js';
import { trySignal } from '../../io/signals.js';
import { preloadSpawn, spawn, type SpawnOptions } from '../../io/spawn.js';
import { errorCode, killedBy, WRAPPER_FAILED } from '../../log/errors.js';
import { type Environment, withVariables } from '../../values/basic.js';
import { SIGNALS } from '../../values/signals.js';
import { BaseChild } from '../base-child.js';
import type { Launch, SignalScope } from '../child.js';
import { setUpFailure, startFailure } from '../start-failure.js';
import type { LeftoverOptions } from '../tree/leftovers.js';
import { sessionTree } from '../tree/process-tree.js';
import { hasOwnProcfs, statusOf } from '../tree/procfs.js';

const SPAWN_DESCRIPTORS = 3;

interface DirectChildOptions {
  args: readonly string[];
  env: Environment;
  onTerminal: boolean;
  options: Omit<SpawnOptions, 'env' | 'detached'>;
  onSpawn?: (subprocess: ResultPromise) => void;
  letGo?: () => void;
}

/** A child that Node spawns itself. */
export class DirectChild extends BaseChild {
  #lastPid: number | undefined;

  constructor(private readonly setup: DirectChildOptions) {
    super();
  }

  start(launch: Launch): void {
    const [command = '', ...args] = launch.command ?? this.setup.args.slice(launch.commandIndex);
    const { cwd } = this.setup.options;
    if (cwd !== undefined && !existsSync(cwd)) return this.events.emit(setUpFailure('directory', 'ENOENT'));
    this.#spawn(command, args, launch).catch((error: unknown) => {
      this.events.emit(startFailure(command, command === '' ? 'ENOENT' : (errorCode(error) ?? 'EINVAL')));
    });
  }

  letGo(): void {
    this.setup.letGo?.();
  }

  signal(signal: number, scope: SignalScope): void {
    if (scope === 'child') this.#send((pid) => trySignal(pid, signal));
    else if (!this.setup.onTerminal) this.#send((pid) => this.refusal() ?? trySignal(-pid, signal));
    else this.#send((pid) => this.#signalWithDescendants(pid, signal));
  }

  killAll(): void {
    this.#send((pid) => this.#signalWithDescendants(pid, SIGNALS.SIGKILL));
  }

  protected leftoverOptions(): LeftoverOptions {
    const own = { group: this.#lastPid, session: this.#lastPid };
    const { group, session } = (this.setup.onTerminal && statusOf(process.pid)) || own;
    return { tree: this.tree, wrapper: process.pid, group, session };
  }

  async #spawn(command: string, args: string[], launch: Launch): Promise<void> {
    const signalsSeen = this.events.signalsDelivered;
    // Loading execa takes a while. One whole turn of the event loop then reports any signal that came meanwhile.
    preloadSpawn();
    await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
    if (this.events.signalsDelivered !== signalsSeen) return this.events.emit({ type: 'start-refused' });

    // When descriptors have run out, execa's error does not say so.
    if (!hasSpareDescriptors(SPAWN_DESCRIPTORS)) return this.events.emit(startFailure(command, 'EMFILE'));
    const subprocess = spawn(command, args, this.#options(launch));
    const { pid } = subprocess;
    if (pid === undefined) throw (await subprocess) as unknown as Error;

    this.pid = this.#lastPid = pid;
    this.tree = sessionTree({ pid, ownGroup: !this.setup.onTerminal });
    this.setup.onSpawn?.(subprocess);
    if (launch.isLast) this.letGo();
    this.events.emit({ type: 'child-started' });
    subprocess.once('exit', (code, signal) =>
      this.events.emit(this.noteExit(signal ? killedBy(SIGNALS[signal]) : (code ?? WRAPPER_FAILED))),
    );
  }

  #options({ variables, user, printsToStderr }: Launch): SpawnOptions {
    const { env, options, onTerminal } = this.setup;
    return {
      ...options,
      ...(printsToStderr && { stdio: options.stdio.with(1, 2) }),
      // Node drops the supplementary groups.
      ...(user && { uid: user.uid, gid: user.gid }),
      env: withVariables(env, variables),
      // Node can make a process group only by making a session, and a new session would lose the terminal.
      detached: !onTerminal,
    };
  }

  /** `deliver` returns the error, if there is one. */
  #send(deliver: (pid: number) => string | undefined): void {
    const { pid } = this;
    if (pid === undefined || (hasOwnProcfs() && statusOf(pid)?.dead)) return;
    this.events.emit({ type: 'child-signalled', error: deliver(pid) });
  }

  #signalWithDescendants(pid: number, signal: number): string | undefined {
    if (process.platform !== 'linux') {
      // With no /proc to walk, tree-kill finds the descendants with ps or pgrep.
      void import('tree-kill').then(({ default: treeKill }) => treeKill(pid, signal, () => undefined));
      return this.refusal();
    }
    // The descendants are listed first, since they cannot be found once the child has ended.
    const descendants = this.descendantsFor(signal);
    const error = trySignal(pid, signal);
    for (const descendant of descendants) trySignal(descendant, signal);
    return error;
  }
}
