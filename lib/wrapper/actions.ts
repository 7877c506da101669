import { Hooks, type TrackAction } from '../actions/hooks.js';
import type { NotifierContext, Notifiers } from '../actions/notifiers.js';
import type { Settings } from '../config/options.js';
import { type Preset, presetsToQuit } from '../config/presets.js';
import { type InstanceFiles, Layout } from '../graveyard/format/layout.js';
import type { NotifyRequest, NotifyResult } from '../graveyard/format/notification.js';
import type { Peer } from '../graveyard/format/peer.js';
import type { Caller } from '../graveyard/write/lifeline-server.js';
import type { Log } from '../log/logger.js';
import type { Task, TaskResult } from '../machine/events.js';
import type { OwedUndo } from '../machine/state.js';
import type { Availability } from '../machine/subscriptions.js';
import type { CheckpointKeeper } from './checkpoint.js';
import type { ActionsPort, Dispatch } from './driver.js';

/** The hooks, notifiers and quit requests of one wrapper. */
export class Actions implements ActionsPort {
  private notifiers: Notifiers | undefined;
  private readonly hooks: Hooks;
  private preStopping: AbortController | undefined;
  private quitting: AbortController | undefined;
  private watching: AbortController | undefined;
  private availability: Availability = 'not-yet';
  private readonly awaitingReady: (() => void)[] = [];

  constructor(
    private readonly settings: Settings,
    private readonly context: NotifierContext & { prepareStart(): Promise<TaskResult> },
    private readonly log: Log,
    private readonly dispatch: Dispatch,
    private readonly keeper: CheckpointKeeper | undefined,
    /** The peers whose ends do not run `--on-peer-exit`. */
    private readonly ignoredPeers: readonly string[],
  ) {
    this.hooks = new Hooks(settings, context, log, this.track, keeper);
  }

  private readonly track: TrackAction = (label) => this.keeper?.keepAction(label) ?? ((): void => undefined);

  /** Call this before the name is claimed, since callers may come at once. */
  async loadNotifiers(): Promise<void> {
    const { Notifiers } = await import('../actions/notifiers.js');
    const owe = (owed: OwedUndo | undefined): void => this.dispatch({ type: 'undo', owed });
    this.notifiers = new Notifiers(this.settings, this.context, this.log, this.track, owe);
  }

  async notify(request: NotifyRequest, caller: Caller): Promise<NotifyResult> {
    return this.notifiers?.request(request, caller) ?? { error: 'NotDeclared', message: 'it has no --notifier' };
  }

  /** Acts on each change from now on, or since the `known` fingerprints. It replaces any earlier watch. */
  async watchForChanges(known?: Record<number, string>): Promise<void> {
    const { log, keeper } = this;
    this.watching?.abort();
    const context = { ...this.context, abort: (this.watching = new AbortController()).signal };
    const { watchForChanges } = await import('../actions/on-change.js');
    const whenReady = (): Promise<void> =>
      new Promise((resolve) => (this.availability === 'ready' ? resolve() : this.awaitingReady.push(resolve)));
    for (const [index, rule] of this.settings['on-change'].entries()) {
      const keep = (fingerprint: string): void => keeper?.keepChange(index, fingerprint);
      await watchForChanges(rule, { context, log, whenReady, keep, known: known?.[index] });
    }
  }

  run(task: Task): void {
    void this.perform(task).then((result) => this.dispatch({ type: 'task-done', task: task.name, ...result }));
  }

  cancel(which: 'pre-stop' | 'all'): void {
    this.hooks.cancel(which);
    this.preStopping?.abort();
    if (which === 'pre-stop') return;
    this.notifiers?.cancel();
    this.watching?.abort();
    this.quitting?.abort();
  }

  /** Runs the undo and the hooks that the previous supervisor did not finish. */
  resume(files: InstanceFiles | undefined, undo: OwedUndo | undefined): void {
    this.notifiers?.begin(files, undo);
    this.hooks.resume();
  }

  observe(peer: Peer, isNewcomer: boolean): void {
    if (!this.ignoredPeers.includes(peer.name)) this.hooks.observe(peer, isNewcomer);
  }

  setAvailability(availability: Availability): void {
    this.availability = availability;
    this.notifiers?.setAvailability(availability);
    if (availability === 'ready') for (const resume of this.awaitingReady.splice(0)) resume();
  }

  async explain(message: string): Promise<void> {
    const { leaveExplanation } = await import('./termination-message.js');
    await leaveExplanation(this.settings, message);
  }

  private async perform(task: Task): Promise<TaskResult> {
    const { name } = this.settings;
    if (task.name === 'prepare-start') return this.context.prepareStart();
    if (task.name === 'pre-stop') return this.preStop(task);
    if (task.name === 'explain') await this.explain(task.message);
    if (task.name === 'drain') {
      this.watching?.abort();
      await Promise.all([this.notifiers?.close(), this.hooks.drain()]);
    }
    if (task.name === 'post-stop') await this.hooks.runOnce(task.name, 'exit', { ...task, name });
    if (task.name === 'quit') await this.quit(task);
    return {};
  }

  private async preStop({ name, start, reason }: Task & { name: 'pre-stop' }): Promise<TaskResult> {
    const { signal } = (this.preStopping = new AbortController());
    if (this.notifiers?.undone) await this.notifiers.undone;
    if (signal.aborted) return {};
    return { accepted: await this.hooks.runOnce(name, `start ${start}`, { name: this.settings.name, reason }) };
  }

  private async quit(task: Task & { name: 'quit' }): Promise<void> {
    const context = { ...this.context, abort: (this.quitting = new AbortController()).signal };
    const { name, graveyard, 'run-id': runId } = this.settings;
    const { awaitHelpers, sendQuit } = await import('../actions/quit.js');
    if (name !== undefined) await awaitHelpers(new Layout(graveyard, runId), task.timeout, context.abort, this.log);
    const timeoutFor = ({ name }: Preset): number => (task.seenReady.includes(name) ? 0 : task.timeout);
    await Promise.all(
      presetsToQuit(this.settings).map((preset) => sendQuit(preset, timeoutFor(preset), context, this.log)),
    );
  }
}
