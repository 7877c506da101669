import type { Notifier } from '../config/actions.js';
import type { NotifyResult } from '../graveyard/write/lifeline-server.js';
import { Limiter } from '../io/tasks.js';
import type { Log } from '../log/logger.js';
import type { Availability } from '../machine/subscriptions.js';
import { eventVariables, type TrackAction } from './hooks.js';
import { type ActionContext, runAction } from './run-action.js';

const AT_ONCE = 4;
const MAX_HELD = 64;
const NOT_RUNNING: NotifyResult = { error: 'NotRunning', message: 'the wrapper is stopping' };

/** Runs the actions of `--notifier` when a caller asks by name. Requests do not survive the supervisor. */
export class Notifiers {
  private availability: Availability = 'not-yet';
  private readonly limiter = new Limiter(AT_ONCE, () => this.availability === 'ready');
  private readonly refusals = new Set<() => void>();
  private closing: AbortController | undefined;

  constructor(
    private readonly declared: readonly Notifier[],
    private readonly context: ActionContext & { name: string | undefined },
    private readonly log: Log,
    private readonly track: TrackAction,
  ) {}

  async request(name: string, abandoned: AbortSignal): Promise<NotifyResult> {
    const notifier = this.declared.find((candidate) => candidate.name === name);
    if (!notifier) return { error: 'NotDeclared', message: `it has no --notifier ${name}` };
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
      abandoned.addEventListener('abort', refuse);
      const withdraw = this.limiter.add(async () => {
        this.refusals.delete(refuse);
        const untrack = this.track(`notifier ${name}`);
        resolve(await this.run(notifier).finally(untrack));
      });
    });
  }

  setAvailability(availability: Availability): void {
    this.availability = availability;
    if (availability === 'no-more') for (const refuse of this.refusals) refuse();
    this.limiter.startWaiting();
  }

  /** Ends the actions that are still running. It is called once the child has exited. */
  async close(): Promise<void> {
    this.closing?.abort();
    await this.limiter.drained();
  }

  private async run({ name, action }: Notifier): Promise<NotifyResult> {
    const startedAt = new Date().toISOString();
    const env = { ...this.context.env, ...eventVariables({ name: this.context.name, reason: name }) };
    const abort = (this.closing ??= new AbortController()).signal;
    const result = await runAction(action, { ...this.context, env, abort });
    const times = { startedAt, endedAt: new Date().toISOString() };
    if (result.ok) {
      this.log('info', `ran notifier ${name}`);
      return times;
    }
    const message = abort.aborted ? 'the child ended first' : result.error;
    this.log('warn', `notifier ${name} failed: ${message}`);
    const error = result.timedOut ? 'HandlerTimeout' : 'HandlerFailed';
    return { ...times, error: abort.aborted ? 'NotRunning' : error, message };
  }
}
