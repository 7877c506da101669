import type { Config } from '../config/config.js';
import { Layout, Runs } from '../graveyard/format/layout.js';
import { type Claimed, claimName, type ClaimOptions, NameHeld } from '../graveyard/write/claim.js';
import { IS_EXECUTABLE } from '../io/form.js';
import type { CommandContext, CommandOutput } from '../io/run-command.js';
import type { RunAs } from '../io/spawn.js';
import { now } from '../io/time.js';
import { Failure, killedBy, UsageError, WRAPPER_FAILED } from '../log/errors.js';
import { copyToStderr, type Log } from '../log/logger.js';
import type { Event, TaskResult } from '../machine/events.js';
import { recordOfPolicy } from '../machine/record.js';
import type { State } from '../machine/state.js';
import { runsPeerHooks } from '../machine/subscriptions.js';
import { alreadyStarting, initialState } from '../machine/waiting.js';
import type { ProbeContext } from '../probes/probe.js';
import type { Child } from '../process/child.js';
import type { Host } from '../process/host.js';
import type { Recovery } from '../process/recovery.js';
import { inKubernetes } from '../values/basic.js';
import { explainRefusal, isFatalSignal, signalName } from '../values/signals.js';
import { Actions } from './actions.js';
import { type Checkpoint, CheckpointKeeper } from './checkpoint.js';
import { ChildEnvironment, type EnvironmentOptions } from './child-environment.js';
import { Driver } from './driver.js';
import { openChildPort, openWatches } from './ports.js';
import { rehearseEnd } from './rehearse.js';

/** `rehearseEnd` runs this long after the start, so that a command which ends at once does not wait for it. */
const REHEARSE_AFTER_MS = 20;
/** The exit waits this long, since taking Node down occupies a processor just when peers need it to act on our end. */
const GIVE_WAY_MS = 3;
const NO_ADOPTION = 'the npm package cannot follow a daemon, as --leftovers wait asks: use the executable';

/** What `up` gives the wrapper of one of its processes. */
interface GroupContext extends Pick<ProbeContext, 'cwd' | 'whenPrinted'> {
  /** Receives the output of the wrapper's hooks. */
  onOutput: CommandOutput;
  /** Receives the output of its notifiers, which passes through the supervisor. */
  copyOutput: (bytes: Uint8Array) => Promise<unknown>;
  onHookKill: () => void;
  /** The group's set-up steps, which ended before this wrapper began. */
  steps: readonly string[];
  /** Resolves when no output of the last child can be taken for the next one's. */
  whenDrained: () => Promise<void>;
  onChildStart: () => void;
  /** Called before the wrapper logs the child's exit. */
  onChildExit: () => void;
}

interface WrapperOptions extends EnvironmentOptions {
  config: Config;
  child: Child;
  commandIndex: number;
  runAs?: RunAs | undefined;
  init: Host['init'];
  ignoredSignals: readonly number[];
  /** The wrapper's own process. A wrapper under `up` has none. */
  own?: Pick<Host, 'pid' | 'startedAt'>;
  log: Log;
  recovery?: Recovery | undefined;
  /** A bad option. The wrapper does nothing but leave its tombstone and run `--post-stop`. */
  failure?: Failure | undefined;
  /** Set under `up`, where all the wrappers share one supervisor. */
  group?: GroupContext;
}

/** One real wrapper. It claims its name, and then runs a driver on the real ports. */
export class Wrapper {
  private readonly layout: Layout;
  private readonly environment: ChildEnvironment;
  private readonly commands: CommandContext;
  private readonly actions: Actions;
  private readonly keeper: CheckpointKeeper | undefined;
  /** The events that come before there is a driver, while the name is being claimed. */
  private readonly earlyEvents: Event[] = [];
  private earlyRequest: ((child: number) => boolean) | undefined;
  private driver: Driver | undefined;

  constructor(private readonly options: WrapperOptions) {
    const {
      config,
      runAs,
      log,
      group,
      child: { sessions },
    } = options;
    const { settings } = config;
    this.keeper = options.recovery && new CheckpointKeeper(options.recovery, sessions, log);
    this.layout = new Layout(settings.graveyard, settings['run-id']);
    const environment = (this.environment = new ChildEnvironment(options, this.keeper));
    this.commands = { env: environment.env, readEnv: () => environment.peek(), sessions, cwd: group?.cwd, runAs };
    const signalChild = (signal: number): boolean => {
      const refusal = options.child.refusal();
      if (refusal) throw new Error(`the child cannot be signalled ${explainRefusal(refusal)}`);
      this.dispatch({ type: 'action-signal', signal });
      return this.driver?.state.phase.is === 'running';
    };
    const context = {
      ...this.commands,
      onOutput: group?.onOutput,
      copyOutput: group?.copyOutput ?? copyToStderr,
      init: options.init,
      onKill: group?.onHookKill,
      timeout: settings['action-timeout'],
      signalChild,
      prepareStart: () => this.prepareStart(),
      restartChild: () => this.restart('an action asked for a restart'),
    };
    this.actions = new Actions(settings, context, log, this.dispatch, this.keeper, group?.steps ?? []);
  }

  /** Resolves with the code to exit with, once Died is written. */
  async run(): Promise<number> {
    const { child, config, log, runAs } = this.options;
    const cannotWait = config.policy.leftovers === 'wait' && !IS_EXECUTABLE;
    const badOption = this.options.failure ?? (cannotWait ? new UsageError(NO_ADOPTION) : undefined);
    if ((runAs?.user.groups.length ?? 0) > 1 && !IS_EXECUTABLE)
      log('warn', 'the npm package gives no supplementary groups: for them, use the executable');
    child.subscribe(this.dispatch);
    if (config.settings.notifier.length > 0) await this.actions.loadNotifiers();
    const inherited = this.keeper?.inherited;
    if (inherited) return this.resume(inherited);
    const claimed = await this.claim();
    const failure = badOption ?? (claimed instanceof Failure ? claimed : undefined);
    if (failure && claimed instanceof NameHeld) {
      // No hook runs, since it would tell the sidecars of the wrapper that holds the name to quit.
      log('error', failure.message);
      await this.actions.explain(failure.message);
      return failure.exitCode;
    }
    if (!(claimed instanceof Failure)) return this.begin(claimed, failure);
    this.keeper?.keepClaim(undefined);
    return this.begin(undefined, failure);
  }

  /** When the last child exited, on the monotonic clock. */
  get exitedAt(): number | undefined {
    return this.driver?.state.exitedAt;
  }

  readonly dispatch = (event: Event): void => {
    if (event.type === 'child-exited') this.options.group?.onChildExit();
    if (this.driver) this.driver.dispatch(event);
    else this.earlyEvents.push(event);
  };

  /** In a pod, under `up` or with a `--run-id`, every tombstone in the graveyard belongs to this run. */
  private get isDeclaredRun(): boolean {
    const { config, env, group } = this.options;
    return config.settings['run-id'] !== undefined || inKubernetes(env) || group !== undefined;
  }

  private async prepareStart(): Promise<TaskResult> {
    const { config, group } = this.options;
    await group?.whenDrained();
    // The watch begins just before the first start, since the child reads for itself what was written earlier.
    if (config.settings['on-change'].length > 0 && this.driver?.state.starts === 0)
      await this.actions.watchForChanges();
    return this.environment.refresh();
  }

  private restart(why: string): void {
    this.dispatch({ type: 'stop', cause: { kind: 'restart', why } });
  }

  /** A request is for one numbered child. It waits for the driver, since the early events may replace that child. */
  private handleRestartRequest(isRequested: (child: number) => boolean): void {
    const state = this.driver?.state;
    if (!state) this.earlyRequest = isRequested;
    else if (state.phase.is === 'running' && isRequested(state.starts)) this.restart('epitaph restart asked for it');
  }

  private async resume(inherited: Checkpoint): Promise<number> {
    const { claim, state, changes } = inherited;
    const { config, recovery, failure } = this.options;
    if (changes) await this.actions.watchForChanges(changes);
    const options = this.claimOptions();
    const { resumeClaim } = await import('../graveyard/write/resume-claim.js');
    const claimed = claim && options && (await resumeClaim(options, claim, recovery?.lifelineFd));
    // A wrapper that wrote Died before its last step carries on, since the pod would not end without its quit request.
    if (claimed?.ended && state?.dates.died === undefined) return claimed.ended.ExitCode ?? WRAPPER_FAILED;
    if (!state) return this.begin(claimed, failure);
    const writing = claimed?.ended ? undefined : claimed;
    return this.drive({ ...state, policy: config.policy }, { type: 'resumed' }, writing);
  }

  private async claim(): Promise<Claimed | Failure | undefined> {
    const options = this.claimOptions();
    const hasCopies = options && this.options.config.settings.replicas === 'yes';
    const take = hasCopies ? (await import('../graveyard/write/claim-copy.js')).claimCopy : claimName;
    return options && take(options).catch((error: Failure) => error);
  }

  private claimOptions(): ClaimOptions | undefined {
    const { config, log, failure } = this.options;
    const { name, notifier } = config.settings;
    if (name === undefined || !config.hasUsableGraveyard) return undefined;
    return {
      name,
      layout: this.layout,
      guessesRuns: !this.isDeclaredRun,
      isOrdered: config.policy.isOrdered,
      withRoles: config.policy.members.includes(name) ? config.policy.members : [],
      fixedFields: { ...recordOfPolicy(config.policy), Notifiers: notifier.map((declared) => declared.name) },
      handlers: {
        stop: () => this.dispatch({ type: 'stop', cause: { kind: 'request', why: 'epitaph stop asked for it' } }),
        restart: (isRequested) => this.handleRestartRequest(isRequested),
        notify: (request, caller) => this.actions.notify(request, caller),
      },
      log: failure ? (): void => undefined : log,
      checkInterrupt: () => this.checkInterrupt(),
      keep: (claim, lifeline) => this.keeper?.keepClaim(claim, lifeline),
    };
  }

  private checkInterrupt(): void {
    for (const event of this.earlyEvents) {
      if (event.type !== 'signal' || !isFatalSignal(event.signal, this.options.ignoredSignals)) continue;
      throw new NameHeld(`${signalName(event.signal)} came before the name was free`, killedBy(event.signal));
    }
  }

  private begin(claimed: Claimed | undefined, failure: Failure | undefined): Promise<number> {
    const { config, ignoredSignals, recovery, own } = this.options;
    const before = claimed?.predecessor;
    const predecessor = before && {
      exitCode: before.Died ? before.ExitCode : undefined,
      actedOn: before.ActedOn ?? [],
    };
    // In a run that compose has opened, a name's first wrapper counts every end, even one from before it started. A
    // second wrapper does not, since the user has started it, as with `compose restart`.
    const isOpenedByPlatform = config.policy.isOrdered && !before && new Runs(this.layout).isDeclared();
    const origin = {
      ignoredSignals,
      predecessor,
      startedAt: this.isDeclaredRun || isOpenedByPlatform || !own ? undefined : Date.now() - (now() - own.startedAt),
      isLastProcess: !own || own.pid === 1,
    };
    const state = initialState(config.policy, origin, now());
    if (recovery?.hasStartedChild) return this.drive(alreadyStarting(state), { type: 'resumed' }, claimed);
    if (!failure) return this.drive(state, { type: 'begin' }, claimed);
    const cause = { kind: 'failure', exitCode: failure.exitCode, why: failure.message } as const;
    return this.drive(state, { type: 'stop', cause }, claimed);
  }

  private async drive(state: State, first: Event, claimed: Claimed | undefined): Promise<number> {
    const { child, commandIndex, config, log, failure, group, runAs } = this.options;
    const { settings } = config;
    const watches = openWatches(
      {
        layout: this.layout,
        log,
        probes: {
          ...this.commands,
          log,
          podName: settings['pod-name'],
          namespace: settings.namespace,
          whenPrinted: group?.whenPrinted,
        },
        health: { probes: settings.health, interval: settings['health-interval'] },
        self: claimed?.name,
        isGroup: group !== undefined,
        everyone:
          !failure && runsPeerHooks(state)
            ? (peer, isNewcomer): void => this.actions.observe(peer, isNewcomer)
            : undefined,
      },
      this.dispatch,
    );
    const exitCode = await new Promise<number>((exit) => {
      this.driver = new Driver(state, {
        ...watches,
        child: openChildPort(child, settings, () => {
          if (group) group.onChildStart();
          else this.rehearseSoon();
          return { ...this.environment.setup, commandIndex, user: runAs?.user };
        }),
        actions: this.actions,
        commit: (next, event) => this.keeper?.keepState(next, event),
        offerLeave: (absence) => this.keeper?.offerLeave(absence),
        publish: claimed && ((record): void => claimed.writer.update(record)),
        log,
        exit: (code) => (claimed?.writer.hasReaders && !group ? void setTimeout(exit, GIVE_WAY_MS, code) : exit(code)),
      });
      this.actions.resume(claimed?.writer.files, state.undo);
      this.driver.dispatch(first, ...this.earlyEvents.splice(0));
      if (this.earlyRequest) this.handleRestartRequest(this.earlyRequest);
    });
    // A wrapper with its own supervisor leaves the watches open, since the init is about to kill that supervisor.
    if (group) watches.peers.close();
    return exitCode;
  }

  private rehearseSoon(): void {
    const { driver } = this;
    if (driver?.state.starts === 0) setTimeout(() => rehearseEnd(driver.state), REHEARSE_AFTER_MS);
  }
}
