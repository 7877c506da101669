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
import { type Member, type Members, type MemberSpec, withVariables } from '../process/members.js';
import type { Environment } from '../values/basic.js';
import { Wrapper } from '../wrapper/wrapper.js';
import type { GroupOutput, ProcessOutput } from './output/group-output.js';
import { type Plan, type ProcessPlan, readingOf } from './plan.js';
import { type ProcessEnd, type TakenPort, workersOf } from './state.js';
import { findTakenPorts } from './taken-ports.js';

const OUTER_OPTIONS = new Set(OPTION_NAMES.map((option) => variableOf(option)));

export interface GroupContext {
  plan: Plan;
  graveyard: string;
  env: Environment;
  /** The options of `up` that are the defaults of its processes. */
  defaults: Partial<Settings>;
  members: Members;
  output: GroupOutput;
}

/** One process of the group, under a wrapper that lives in the group's supervisor. */
export class GroupProcess {
  readonly spec: MemberSpec;
  readonly config: Config;
  readonly #env: Environment;
  readonly #output: ProcessOutput;
  #member: Member | undefined;
  #wrapper: Wrapper | undefined;
  #order: Event | undefined;

  constructor(
    readonly planned: ProcessPlan,
    readonly dependents: Dependents | undefined,
    private readonly group: GroupContext,
  ) {
    const { command, cwd, user, stdin, output } = planned;
    const outer = Object.keys(group.env).filter((name) => OUTER_OPTIONS.has(name) || name.startsWith('KUBEXIT_'));
    const variables = {
      ...Object.fromEntries(outer.map((name) => [name, undefined])),
      ...(cwd && { PWD: cwd }),
      ...planned.env,
      EPITAPH_GRAVEYARD: group.graveyard,
    };
    this.#env = withVariables(group.env, variables);
    const settings: Partial<Settings> = {
      graveyard: group.graveyard,
      ...(output === 'json' && { 'log-format': 'json' }),
      ...group.defaults,
      ...planned.settings,
    };
    this.config = configOf(readingOf({ ...planned, settings }, group.plan), this.#env, dependents);
    const index = group.plan.processes.indexOf(planned);
    const { stopSignal, gracePeriod, actions } = this.config.policy;
    const isPiped = output !== 'raw';
    const hasHooks = actions.hasPreStop || actions.hasPostStop || actions.hasPeerHooks || actions.hasNotifiers;
    const endsByItself =
      group.plan.stopWhen === 'all' &&
      workersOf(group.plan).includes(planned.name) &&
      this.config.settings['death-deps'].length === 0;
    this.spec = {
      index,
      command,
      variables,
      cwd,
      user,
      stdin,
      isPiped,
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
    // An exec: probe runs as the process's user, and `runAs` is known only once the process's init is connected.
    if (ready.some(({ kind }) => kind === 'exec')) await this.open();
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
    const { cwd, user } = this.planned;
    const { log, copyFromHook } = this.#output;
    if (user && user.groups.length > 1 && !recovery)
      log('warn', 'the npm form gives no supplementary groups: for them, use the executable');
    // The hooks must find the directory even if it is renamed before the first of them runs.
    if (cwd) holdDirectory(cwd);
    this.#wrapper = new Wrapper({
      config: this.config,
      child,
      recovery,
      commandIndex: 0,
      env: this.#env,
      ignoredSignals: [],
      log,
      group: {
        cwd,
        runAs,
        steps: this.group.plan.setup,
        onOutput: hookOutput ?? copyFromHook,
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

  /** There is no code if the init ended before this supervisor started. Then the tombstone is the only record. */
  async #endWith(code: number | undefined): Promise<ProcessEnd> {
    const { name } = this.planned;
    const layout = new Layout(this.group.graveyard, undefined);
    const { tombstone } = await readTombstone(layout.tombstone(name));
    if (!tombstone || !new Runs(layout).includes(tombstone))
      return { name, code: code || WRAPPER_FAILED, reason: undefined, because: [] };
    const { Died, ExitCode = WRAPPER_FAILED, Reason, Because: because = [], Restarts: restarts } = tombstone;
    if (Died) return { name, code: code ?? ExitCode, reason: Reason, because, restarts };
    return { name, code: code ?? LOST_EXIT_CODE, reason: 'Lost', because };
  }
}
