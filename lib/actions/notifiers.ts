import type { Action } from '../config/actions.js';
import type { Settings } from '../config/options.js';
import { type InstanceFiles, removeFiles } from '../graveyard/format/layout.js';
import type { NotifyRequest, NotifyResult } from '../graveyard/format/notification.js';
import type { Caller } from '../graveyard/write/lifeline-server.js';
import { Pipe, readPipe } from '../io/pipe.js';
import { sendSignal } from '../io/signals.js';
import { deferred, Limiter } from '../io/tasks.js';
import { LONGEST_TIMER_MS, pause, withDeadline } from '../io/time.js';
import type { Log } from '../log/logger.js';
import { formatDuration } from '../log/text.js';
import type { OwedUndo } from '../machine/state.js';
import type { Availability } from '../machine/subscriptions.js';
import type { Host } from '../process/host.js';
import { SIGNALS } from '../values/signals.js';
import { eventVariables, type TrackAction } from './hooks.js';
import { type ActionContext, runAction } from './run-action.js';
import { Undo } from './undo.js';

const AT_ONCE = 4;
const MAX_HELD = 64;
const OUTPUT_BYTES = 4096;
const POLL_MS = 20;
const NOT_RUNNING: NotifyResult = { error: 'NotRunning', message: 'the wrapper is stopping' };

export interface NotifierContext extends ActionContext {
  /** Writes a command's output to where the wrapper's hooks print. */
  copyOutput: (bytes: Uint8Array) => Promise<unknown>;
  init: Host['init'];
}

/** Runs the actions of `--notifier` when a caller asks by name. An undo survives the supervisor, and a request does not. */
export class Notifiers {
  private availability: Availability = 'not-yet';
  private readonly limiter = new Limiter(AT_ONCE, () => this.availability === 'ready');
  private readonly refusals = new Set<() => void>();
  private readonly running = new Set<{ name: string }>();
  private files: InstanceFiles | undefined;
  private undo: Undo | undefined;
  private closing: AbortController | undefined;
  private cancelling: AbortController | undefined;

  constructor(
    private readonly settings: Pick<Settings, 'name' | 'notifier'>,
    private readonly context: NotifierContext,
    private readonly log: Log,
    private readonly track: TrackAction,
    /** Tells the machine, which saves it for the next supervisor. */
    private readonly owe: (undo: OwedUndo | undefined) => void,
  ) {}

  /** Set while an undo is owed. */
  get undone(): Promise<unknown> | undefined {
    return this.undo?.result;
  }

  async request(request: NotifyRequest, caller: Caller): Promise<NotifyResult> {
    const names = [request.notifier, ...(request.undo ? [request.undo.name] : [])];
    const missing = names.find((name) => !this.actionOf(name));
    if (missing) return notDeclared(missing);
    if (this.availability === 'no-more') return NOT_RUNNING;
    if (this.limiter.waitingCount >= MAX_HELD)
      return { error: 'Busy', message: `it already holds ${MAX_HELD} requests` };
    return new Promise((resolve) => {
      // A request whose caller has given up must not run later, when nobody would undo it.
      const refuse = (): void => {
        this.refusals.delete(refuse);
        if (withdraw()) resolve(NOT_RUNNING);
      };
      this.refusals.add(refuse);
      caller.hangUp.addEventListener('abort', refuse);
      const withdraw = this.limiter.add(async () => {
        this.refusals.delete(refuse);
        // The queue may open in the middle of a step, when the machine could not yet save an undo.
        await Promise.resolve();
        const isWanted = this.availability === 'ready' && !caller.hangUp.aborted;
        resolve(isWanted ? shownTo(caller, await this.serve(request, caller)) : NOT_RUNNING);
      });
    });
  }

  setAvailability(availability: Availability): void {
    this.availability = availability;
    if (availability !== 'ready') this.undo?.begin('the child is stopping or has ended');
    if (availability === 'no-more') for (const refuse of this.refusals) refuse();
    this.limiter.startWaiting();
  }

  /** Takes over what a previous supervisor left: the output of its commands, and an undo whose caller it took with it. */
  begin(files: InstanceFiles | undefined, owed: OwedUndo | undefined): void {
    this.files = files;
    for (const path of files?.list('pipe') ?? []) void this.copyFrom(path).catch(() => removeFiles(path));
    if (!owed) return;
    const { name, session } = owed;
    const run = (): Promise<NotifyResult> => (session === undefined ? this.runUndo(name) : this.awaitUndo(session));
    this.expect(name, Promise.resolve(), run).begin(session ? undefined : 'the supervisor was lost');
  }

  /** Ends the actions that are still running, and waits for any undo. It is called once the child has exited. */
  async close(): Promise<void> {
    this.closing?.abort();
    await Promise.all([this.limiter.drained(), this.undone]);
  }

  cancel(): void {
    this.closing?.abort();
    if (this.undo) (this.cancelling ??= new AbortController()).abort();
  }

  private actionOf(name: string): Action | undefined {
    return this.settings.notifier.find((declared) => declared.name === name)?.action;
  }

  private async copyFrom(path: string): Promise<void> {
    for await (const bytes of readPipe(path)?.unref() ?? []) await this.context.copyOutput(bytes as Buffer);
  }

  private async serve({ notifier, undo }: NotifyRequest, caller: Caller): Promise<NotifyResult> {
    const owed = this.undo;
    // Otherwise the first caller's undo would spoil the second caller's work unnoticed.
    if (undo && owed) return { error: 'Busy', message: `it still owes another caller the undo ${owed.name}` };
    if (undo && [...this.running].some(({ name }) => name === undo.name))
      return { error: 'Busy', message: `it is running ${undo.name} for another caller` };
    if (owed?.name === notifier) {
      owed.begin('another caller asked for it');
      return owed.result;
    }
    const first = deferred();
    if (undo) this.promise(undo, first.promise, caller);
    const entry = { name: notifier };
    this.running.add(entry);
    const untrack = this.track(`notifier ${notifier}`);
    const result = await this.run(notifier, { abort: (this.closing ??= new AbortController()).signal });
    untrack();
    this.running.delete(entry);
    first.resolve();
    return result;
  }

  /** The undo is saved before the first action begins, so no moment is left at which it could be forgotten. */
  private promise({ name, after }: { name: string; after: number }, first: Promise<void>, caller: Caller): void {
    const undo = this.expect(name, first, () => this.runUndo(name), caller);
    const expire = (): void => undo.begin(`the --undo-after of ${formatDuration(after)} has passed`);
    const timer = setTimeout(expire, Math.min(after, LONGEST_TIMER_MS));
    void undo.result.then(() => clearTimeout(timer));
    caller.hangUp.addEventListener('abort', () => undo.begin('its caller has gone'));
    caller.undoRequest.addEventListener('abort', () => undo.begin());
    if (caller.undoRequest.aborted) undo.begin();
    this.owe({ name });
  }

  private expect(name: string, first: Promise<void>, run: () => Promise<NotifyResult>, caller?: Caller): Undo {
    const finish = async (): Promise<NotifyResult> => {
      const result = await run();
      caller?.tell({ undone: shownTo(caller, result) });
      this.undo = undefined;
      this.owe(undefined);
      return result;
    };
    return (this.undo = new Undo(name, first, finish, (why) => {
      caller?.tell({ undoing: why });
      this.log('warn', `running the undo ${name} early: ${why}`);
    }));
  }

  private runUndo(name: string): Promise<NotifyResult> {
    const abort = (this.cancelling ??= new AbortController()).signal;
    return this.run(name, { abort, onSpawn: (session) => this.owe({ name, session }) });
  }

  /** The command is no longer our child, so its exit code cannot be known. */
  private async awaitUndo(session: number): Promise<NotifyResult> {
    const { timeout, sessions } = this.context;
    const outcome = await withDeadline(timeout, (this.cancelling ??= new AbortController()).signal, async (signal) => {
      while (!signal.aborted && sendSignal(session, 0)) await pause(POLL_MS, signal);
    });
    if (!outcome.ok) sendSignal(-session, SIGNALS.SIGKILL);
    sessions.note(session, false);
    if (outcome.ok) this.log('info', 'the undo that the last supervisor began has ended');
    else this.log('warn', `the undo that the last supervisor began failed: ${outcome.error}`);
    return outcome.ok ? {} : { error: 'HandlerTimeout', message: outcome.error };
  }

  private async run(name: string, how: Pick<ActionContext, 'onSpawn'> & { abort: AbortSignal }): Promise<NotifyResult> {
    const { context, settings } = this;
    const action = this.actionOf(name);
    if (!action) return notDeclared(name);
    const startedAt = new Date().toISOString();
    let tail = Buffer.alloc(0);
    const result = await runAction(action, {
      ...context,
      ...how,
      env: { ...context.env, ...eventVariables({ name: settings.name, reason: name }) },
      openPipe: async () => this.files && Pipe.create(this.files.newPipe(), { ...context, init: context.init?.() }),
      onOutput(bytes): Promise<unknown> {
        tail = Buffer.concat([tail, bytes.subarray(-OUTPUT_BYTES)]).subarray(-OUTPUT_BYTES);
        return context.copyOutput(bytes);
      },
    });
    const common = { startedAt, endedAt: new Date().toISOString(), output: tail.toString() || undefined };
    if (result.ok) {
      this.log('info', `ran notifier ${name}`);
      return common;
    }
    const message = how.abort.aborted ? 'the child ended first' : result.error;
    this.log('warn', `notifier ${name} failed: ${message}`);
    const error = result.timedOut ? 'HandlerTimeout' : 'HandlerFailed';
    return { ...common, error: how.abort.aborted ? 'NotRunning' : error, message };
  }
}

function notDeclared(name: string): NotifyResult {
  return { error: 'NotDeclared', message: `it has no --notifier ${name}` };
}

/** Anyone who can reach the socket may run a notifier, but its output may hold secrets. */
function shownTo(caller: Caller, result: NotifyResult): NotifyResult {
  return result.output === undefined || caller.maySeeOutput ? result : { ...result, output: undefined };
}
