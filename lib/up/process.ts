import { type Config, configOf } from '../config/config.js';
import { OPTION_NAMES, type Settings, variableOf } from '../config/options.js';
import type { Dependents } from '../config/policy.js';
import { Layout, Runs } from '../graveyard/format/layout.js';
import { LOST_EXIT_CODE } from '../graveyard/format/peer.js';
import { readTombstone } from '../graveyard/read/read-tombstone.js';
import { holdDirectory } from '../io/descriptors.js';
import type { CommandSessions } from '../io/signals.js';
import { WRAPPER_FAILED } from '../log/errors.js';
import type { Event } from '../machine/events.js';
import type { ChildSetup } from '../process/child.js';
import type { Host } from '../process/host.js';
import type { Member, Members, MemberSpec } from '../process/members.js';
import { type Environment, withVariables } from '../values/basic.js';
import { Wrapper } from '../wrapper/wrapper.js';
import type { GroupOutput, ProcessOutput } from './output/group-output.js';
import { isRelayed, type Plan, type ProcessPlan, readingOf } from './plan.js';
import { type ProcessEnd, type TakenPort, workersOf } from './state.js';
import { findTakenPorts } from './taken-ports.js';

const OUTER_OPTIONS = new Set(OPTION_NAMES.map((option) => variableOf(option)));

/** Nobody can type into a process's terminal, so a pager would wait for ever. */
const NO_PAGER = { PAGER: 'cat', GIT_PAGER: 'cat' };

export interface GroupContext {
  plan: Plan;
  graveyard: string;
  env: Environment;
  /** The options of `up` that are the defaults of its processes. */
  defaults: Partial<Settings>;
  members: Members;
  init: Host['init'];
  output: GroupOutput;
}

/** One process of the group, under a wrapper that lives in the group's supervisor. */
export class GroupProcess {
  readonly spec: MemberSpec;
  readonly config: Config;
  readonly #env: Environment;
  readonly #setup: ChildSetup;
  readonly #terminal: MemberSpec['terminal'];
  readonly #output: ProcessOutput;
  #member: Member | undefined;
  #wrapper: Wrapper | undefined;
  #order: Event | undefined;

  constructor(
    readonly planned: ProcessPlan,
    readonly dependents: Dependents | undefined,
    private readonly group: GroupContext,
  ) {
    const { cwd, user, stdin, output } = planned;
    this.#terminal = group.output.terminalFor(planned);
    this.#setup = this.#setupWith(planned.command, planned.env);
    this.#env = withVariables(group.env, this.#setup.variables);
    const settings: Partial<Settings> = {
      graveyard: group.graveyard,
      ...(output === 'json' && { 'log-format': 'json' }),
      ...group.defaults,
      ...planned.settings,
    };
    this.config = configOf(readingOf({ ...planned, settings }, group.plan), this.#env, dependents);
    const index = group.plan.processes.indexOf(planned);
    const { stopSignal, gracePeriod, actions } = this.config.policy;
    const hasHooks = actions.hasPreStop || actions.hasPostStop || actions.hasPeerHooks || actions.hasNotifiers;
    const endsByItself =
      group.plan.stopWhen === 'all' &&
      workersOf(group.plan).includes(planned.name) &&
      this.config.settings['death-deps'].length === 0;
    this.spec = {
      index,
      graveyard: group.graveyard,
      cwd,
      user,
      stdin,
      isPiped: isRelayed(planned),
      terminal: this.#terminal,
      hasHooks,
      endsByItself,
      stopSignal,
      gracePeriod,
    };
    this.#output = group.output.openFor(planned, this.config.settings);
  }

  async findTakenPorts(sessions: CommandSessions, abort: AbortSignal): Promise<TakenPort[]> {
    const { name, cwd } = this.planned;
    const { ready } = this.config.policy;
    // A probe runs as the process's user, and `runAs` is known only once the process's init is connected.
    if (this.planned.user && ready.length > 0) await this.open();
    return findTakenPorts(name, ready, { env: this.#env, sessions, cwd, runAs: this.#member?.runAs }, abort);
  }

  /** Connects to the process's init, and starts to copy its output. */
  async open(): Promise<void> {
    this.#member ??= await this.group.members.open(this.spec, {
      output: (fd, source) => this.#output.relay(fd, source),
      outputLost: this.group.output.lose,
      killed: () => this.tell({ type: 'killed', why: 'its init was killed' }),
    });
  }

  async run(): Promise<ProcessEnd> {
    if (!this.#member) return this.#endWith(undefined);
    const { child, recovery, runAs, hookOutput } = this.#member;
    const { cwd, command, recipe } = this.planned;
    const { log, copyFromHook, printed } = this.#output;
    // The hooks must find the directory even if it is renamed before the first of them runs.
    if (cwd) holdDirectory(cwd);
    this.#wrapper = new Wrapper({
      config: this.config,
      child,
      recovery,
      commandIndex: 0,
      env: this.group.env,
      setup: this.#setup,
      readSetup:
        recipe &&
        (async (): Promise<ChildSetup> => {
          const fresh = await (await import('./environment.js')).followRecipe(recipe, this.group.env, runAs);
          return this.#setupWith(fresh.command ?? command, Object.fromEntries(fresh.env));
        }),
      runAs,
      init: this.group.init,
      ignoredSignals: [],
      log,
      group: {
        cwd,
        whenPrinted: printed.when,
        whenDrained: () => printed.whenDrained(),
        onChildStart: () => printed.restart(),
        steps: this.group.plan.setup,
        onOutput: hookOutput ?? copyFromHook,
        copyOutput: copyFromHook,
        onHookKill: () => this.#output.noteHookKill(),
        onChildExit: () => this.group.output.letOutputCatchUp(),
      },
    });
    if (this.#order) this.#wrapper.dispatch(this.#order);
    return this.#endWith(await this.#wrapper.run());
  }

  tell(order: Event): void {
    if (this.#order?.type === 'killed' || JSON.stringify(order) === JSON.stringify(this.#order)) return;
    this.#order = order;
    this.#wrapper?.dispatch(order);
  }

  /** This ends the process's init, which holds its checkpoint. So the group's checkpoint must record the end first. */
  async finishOutput(): Promise<void> {
    this.#member?.closeOutputs();
    await this.#output.end();
    await this.dismiss();
  }

  async dismiss(): Promise<void> {
    await this.#member?.dismiss();
  }

  lastLines(): string[] {
    return this.#output.printed.lastLines();
  }

  #setupWith(command: string[], env: Environment): ChildSetup {
    const { cwd } = this.planned;
    const outer = Object.keys(this.group.env).filter((name) => OUTER_OPTIONS.has(name) || name.startsWith('KUBEXIT_'));
    const variables = {
      ...Object.fromEntries(outer.map((name) => [name, undefined])),
      ...(cwd && { PWD: cwd }),
      ...(this.#terminal.stdout && NO_PAGER),
      ...env,
      EPITAPH_GRAVEYARD: this.group.graveyard,
    };
    return { command, variables };
  }

  /** There is no code if the init ended before this supervisor started. Then the tombstone is the only record. */
  async #endWith(code: number | undefined): Promise<ProcessEnd> {
    const { name } = this.planned;
    const layout = new Layout(this.group.graveyard, undefined);
    const { tombstone } = await readTombstone(layout.tombstone(name));
    if (!tombstone || !new Runs(layout).includes(tombstone))
      return { name, code: code || WRAPPER_FAILED, reason: undefined, because: [] };
    const { Died, ExitCode = WRAPPER_FAILED, Reason, Because: because = [], Restarts: restarts } = tombstone;
    if (Died) return { name, code: code ?? ExitCode, reason: Reason, because, restarts, at: this.#wrapper?.exitedAt };
    return { name, code: code ?? LOST_EXIT_CODE, reason: 'Lost', because };
  }
}
