import type { Action } from '../config/actions.js';
import type { Settings } from '../config/options.js';
import type { Log } from '../log/logger.js';
import { Limiter } from '../io/limiter.js';
import { type ActionContext, runAction } from './run-action.js';

const PEER_HOOKS_AT_ONCE = 4;
/** A peer that restarts faster than its hook runs must not fill our memory. */
const MAX_PEER_HOOKS_HELD = 1024;

/** What a hook's command is told. */
export interface HookEvent {
  name: string | undefined;
  exitCode?: number | undefined;
  reason?: string | undefined;
}

/** Notes that an action is under way, and returns the function to call when it is over. */
export type Track = (label: string) => () => void;

type Hook = 'pre-stop' | 'post-stop' | 'on-peer-exit';

/** A hook's actions run one after another. One that fails or times out is logged, and the next runs. */
export class Hooks {
  private readonly running = new Limiter(Infinity);
  private readonly peerHooks = new Limiter(PEER_HOOKS_AT_ONCE);
  /** Made on first use, since AbortController is slow to load. */
  private readonly aborts = new Map<Hook, AbortController>();

  constructor(
    private readonly settings: Pick<Settings, Hook>,
    private readonly context: ActionContext,
    private readonly log: Log,
    private readonly track: Track,
  ) {}

  /** Resolves with whether an HTTP action was accepted. */
  preStop(event: HookEvent): Promise<boolean> {
    this.aborts.delete('pre-stop');
    return new Promise((resolve) => {
      this.running.add(async () => {
        const untrack = this.track('--pre-stop');
        const succeeded = await this.run('pre-stop', event).finally(untrack);
        resolve(succeeded.some(({ kind }) => kind === 'http'));
      });
    });
  }

  cancel(which: 'pre-stop' | 'all'): void {
    for (const [hook, abort] of this.aborts) if (which === 'all' || which === hook) abort.abort();
  }

  peerExited(event: HookEvent): void {
    if (this.settings['on-peer-exit'].length === 0) return;
    if (this.peerHooks.held >= MAX_PEER_HOOKS_HELD) {
      return this.log('warn', `--on-peer-exit is too far behind to run for ${event.name}`);
    }
    const untrack = this.track(`--on-peer-exit for ${event.name}`);
    this.peerHooks.add(() => this.run('on-peer-exit', event).then(untrack));
  }

  /** Resolves when no hook is under way. */
  async drained(): Promise<void> {
    await Promise.all([this.running.drained(), this.peerHooks.drained()]);
  }

  async postStop(event: HookEvent): Promise<void> {
    const untrack = this.track('--post-stop');
    await this.run('post-stop', event).finally(untrack);
  }

  /** Returns the actions that succeeded. */
  private async run(hook: Hook, event: HookEvent): Promise<Action[]> {
    if (!this.aborts.has(hook)) this.aborts.set(hook, new AbortController());
    const abort = this.aborts.get(hook)?.signal;
    const succeeded: Action[] = [];
    const env = { ...this.context.env, ...eventVariables(event) };
    for (const action of this.settings[hook]) {
      if (abort?.aborted) break;
      const result = await runAction(action, { ...this.context, env, abort });
      if (result.ok) succeeded.push(action);
      if (result.ok) this.log('info', `ran --${hook} ${action.label}`);
      else this.log('warn', `--${hook} ${action.label} failed: ${result.error}`);
    }
    return succeeded;
  }
}

/** All three are always set, so that none shows through from an outer wrapper. */
export function eventVariables({ name, exitCode, reason }: HookEvent): Record<string, string> {
  return {
    EPITAPH_EVENT_NAME: name ?? '',
    EPITAPH_EVENT_EXIT_CODE: String(exitCode ?? ''),
    EPITAPH_EVENT_REASON: reason ?? '',
  };
}
