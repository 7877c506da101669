import { Hooks } from '../actions/hooks.js';
import { type Availability, Notifiers } from '../actions/notifiers.js';
import type { ActionContext } from '../actions/run-action.js';
import type { Config } from '../config/config.js';
import { type Environment, inKubernetes } from '../config/environment.js';
import { WITHHELD_VARIABLES } from '../config/options.js';
import { isFatalSignal, signalName } from '../config/signals.js';
import { type Claimed, claimName, NameHeld } from '../graveyard/write/claim.js';
import type { TombstoneWriter } from '../graveyard/write/tombstone-writer.js';
import { Layout } from '../graveyard/format/layout.js';
import { formatTombstone } from '../graveyard/format/tombstone.js';
import { Failure } from '../log/errors.js';
import { killedBy } from '../log/exit-codes.js';
import type { Log } from '../log/logger.js';
import type { Child } from '../process/child.js';
import { Loop, type OuterEffect } from './loop.js';
import { recordOfPolicy, recordOfState } from '../machine/record.js';
import { initialState, type Outcome, type State } from '../machine/state.js';
import type { Event } from '../machine/turn.js';

export interface Assignment {
  config: Config;
  child: Child;
  commandIndex: number;
  env: Environment;
  ignoredSignals: readonly number[];
  log: Log;
  /** A bad option. The wrapper does nothing but leave its tombstone and run `--post-stop`. */
  failure?: Failure | undefined;
}

/** One wrapper from start to end: joins the lifecycle to a child, a writer and the hooks. */
export class Wrapper {
  private readonly layout: Layout;
  private readonly actionContext: ActionContext;
  private readonly hooks: Hooks;
  private readonly notifiers: Notifiers;
  /** What happens while the name is being claimed. */
  private readonly early: Event[] = [];
  private loop: Loop | undefined;
  private writer: TombstoneWriter | undefined;
  private published = '';

  constructor(private readonly assignment: Assignment) {
    const { config, env, log } = assignment;
    const { settings } = config;
    this.layout = new Layout(settings.graveyard, settings['run-id']);
    this.actionContext = {
      env: Object.fromEntries(Object.entries(env).filter(([name]) => !WITHHELD_VARIABLES.includes(name))),
      timeout: settings['action-timeout'],
      signalChild: (signal) => {
        this.dispatch({ type: 'action-signal', signal });
        return this.loop?.state.phase === 'running';
      },
    };
    this.hooks = new Hooks(settings, this.actionContext, log);
    this.notifiers = new Notifiers(settings.notifier, { ...this.actionContext, name: settings.name }, log);
  }

  /** Resolves with the code to exit with, once Died is written. */
  async run(): Promise<number> {
    const { child, failure: badOption, log } = this.assignment;
    child.subscribe((event) => this.dispatch(event));
    const claimed = await this.claim();
    const failure = badOption ?? (claimed instanceof Failure ? claimed : undefined);
    if (failure && claimed instanceof NameHeld) {
      // The hooks would tell the sidecars of the wrapper that has the name to quit.
      log('error', failure.message);
      return failure.exitCode;
    }
    const { writer, predecessor } = claimed instanceof Failure ? {} : (claimed ?? {});
    this.writer = writer;
    return this.live(predecessor, failure);
  }

  dispatch(event: Event): void {
    if (this.loop) this.loop.dispatch(event);
    else this.early.push(event);
  }

  private async claim(): Promise<Claimed | Failure | undefined> {
    const { config, env, log, failure } = this.assignment;
    const { name, notifier, 'run-id': runId } = config.settings;
    if (name === undefined || !config.hasUsableGraveyard) return undefined;
    return claimName({
      name,
      layout: this.layout,
      guessesRuns: runId === undefined && !inKubernetes(env),
      about: { ...recordOfPolicy(config.policy), Notifiers: notifier.map((declared) => declared.name) },
      handlers: {
        stop: () => this.dispatch({ type: 'stop-requested' }),
        notify: (notifierName, abandoned) => this.notifiers.request(notifierName, abandoned),
      },
      log: failure ? (): void => undefined : log,
      checkInterrupt: () => this.checkInterrupt(),
    }).catch((error: Failure) => error);
  }

  private checkInterrupt(): void {
    for (const event of this.early) {
      if (event.type !== 'signal' || !isFatalSignal(event.signal, this.assignment.ignoredSignals)) continue;
      throw new NameHeld(`${signalName(event.signal)} came before the name was free`, killedBy(event.signal));
    }
  }

  private live(predecessor: Claimed['predecessor'], failure: Failure | undefined): Promise<number> {
    const { config, ignoredSignals, log } = this.assignment;
    const { settings, policy } = config;
    const state = initialState(policy, {
      ignoredSignals,
      predecessor: predecessor && {
        exitCode: predecessor.Died ? predecessor.ExitCode : undefined,
        actedOn: predecessor.ActedOn ?? [],
      },
    });
    let ending: Promise<number> | undefined;
    return new Promise((resolve) => {
      const loop: Loop = new Loop(state, {
        layout: this.layout,
        log,
        probes: { env: this.actionContext.env, log, podName: settings['pod-name'], namespace: settings.namespace },
        watchesEveryone: !failure && settings['on-peer-exit'].length > 0,
        perform: (effect) => this.perform(effect),
        changed: (next) => {
          this.notifiers.setAvailability(availabilityOf(next));
          if (next.outcome) resolve((ending ??= this.end(loop, next.outcome)));
          else this.publish(next);
        },
      });
      this.loop = loop;
      const first: Event = failure
        ? { type: 'failure', exitCode: failure.exitCode, message: failure.message }
        : { type: 'begin' };
      loop.dispatch(first, ...this.early.splice(0));
    });
  }

  private perform(effect: OuterEffect): void {
    const { child, commandIndex, config } = this.assignment;
    switch (effect.type) {
      case 'start':
        return child.start({ commandIndex, withheld: WITHHELD_VARIABLES });
      case 'signal':
        return child.signal(effect.signal, config.settings['signal-scope']);
      case 'terminate-leftovers':
        return child.terminateLeftovers();
      case 'kill':
        child.killAll();
        return this.hooks.abortPreStop();
      case 'pre-stop':
        return this.hooks.preStop({ name: config.settings.name, reason: effect.reason }, (accepted) =>
          this.dispatch({ type: 'pre-stop-done', accepted }),
        );
      case 'peer-ended':
        return this.hooks.peerExited({ name: effect.name, exitCode: effect.end.exitCode, reason: effect.end.reason });
    }
  }

  private publish(state: State): void {
    // The fork is answered within a moment, and nobody needs to hear of that moment.
    if (!this.writer || state.phase === 'starting') return;
    const record = recordOfState(state);
    const text = formatTombstone(record);
    if (text === this.published) return;
    this.published = text;
    this.writer.publish(record);
  }

  /** With no farewell to say, Died is written before this returns, and so ahead of the last log line. */
  private async end(loop: Loop, outcome: Outcome): Promise<number> {
    const hasPresets = this.assignment.config.settings.preset.length > 0;
    if (this.hooks.hasWorkAtExit || !this.notifiers.isIdle || hasPresets) await this.sayFarewell(loop, outcome);
    this.writer?.publish(recordOfState(loop.state, Date.now()));
    return outcome.exitCode;
  }

  private async sayFarewell(loop: Loop, { exitCode, reason }: Outcome): Promise<void> {
    const { config, log } = this.assignment;
    const { settings } = config;
    this.publish(loop.state);
    await this.notifiers.close();
    if (settings['on-peer-exit'].length > 0) await loop.survey();
    loop.close();
    await this.hooks.finish({ name: settings.name, exitCode, reason });
    if (settings.preset.length === 0) return;
    const { quitPresets } = await import('./quit-presets.js');
    await quitPresets({ settings, exitCode, layout: this.layout, context: this.actionContext, log });
  }
}

function availabilityOf({ phase, dates }: State): Availability {
  if (phase === 'ended' || dates.stopping !== undefined) return 'no-more';
  return dates.ready === undefined ? 'not-yet' : 'ready';
}
