import type { Settings } from '../config/options.js';
import type { Peer } from '../graveyard/format/peer.js';
import { Limiter } from '../io/tasks.js';
import type { Log } from '../log/logger.js';
import { type ActionContext, runAction } from './run-action.js';

const PEER_HOOKS_AT_ONCE = 4;
/** A peer that restarts faster than its hook runs must not fill our memory. */
const MAX_RUNS_FOR_ONE_PEER = 1024;

/** What a hook's command gets in its `EPITAPH_EVENT_*` variables. */
interface HookEvent {
  name: string | undefined;
  exitCode?: number | undefined;
  reason?: string | undefined;
}

/** Notes that an action is under way, and returns the function to call when it is over. */
export type TrackAction = (label: string) => () => void;

/** Where the progress of the hooks is saved for the next supervisor. */
interface ProgressStore {
  notesOn(subject: 'hook'): [key: string, value: unknown][];
  /** The note is sent with the next checkpoint, which `commit` or a `TrackAction` sends. */
  note(subject: 'hook', key: string, value: unknown): void;
  commit(): void;
}

type Hook = 'pre-stop' | 'post-stop' | 'on-peer-exit';

/** How far one hook has come, or `--on-peer-exit` for one peer. A new supervisor carries on from here. */
interface Progress {
  hook: Hook;
  key: string;
  /** The latest occasions, such as a peer's ends. The hook does not run a second time for any of them. */
  known: string[];
  due: Run[];
  /** An HTTP action of the latest run was accepted. */
  isAccepted?: boolean;
}

interface Run {
  event: HookEvent;
  /** How many of the hook's actions have begun. */
  begun: number;
}

/** Runs each hook's actions one after another. If an action fails, times out or is cut off, the next one still runs. */
export class Hooks {
  private readonly progressByKey: Map<string, Progress>;
  private readonly ownHooks = new Limiter(Infinity);
  private readonly peerHooks = new Limiter(PEER_HOOKS_AT_ONCE);
  private readonly underWay = new Map<AbortController, Hook>();
  private isDraining = false;

  constructor(
    private readonly settings: Pick<Settings, Hook>,
    private readonly context: ActionContext,
    private readonly log: Log,
    private readonly track: TrackAction,
    private readonly store: ProgressStore | undefined,
  ) {
    this.progressByKey = new Map(store?.notesOn('hook') as [string, Progress][] | undefined);
  }

  /** Runs the actions that the previous supervisor had not begun. */
  resume(): void {
    for (const progress of this.progressByKey.values()) for (const run of progress.due) this.schedule(progress, run);
  }

  /** Resolves, once the hook has run for this occasion, with whether an HTTP action was accepted. */
  async runOnce(hook: 'pre-stop' | 'post-stop', occasion: string, event: HookEvent): Promise<boolean> {
    const progress = this.progressOf(hook, hook);
    if (!progress.known.includes(occasion)) {
      Object.assign(progress, { known: [occasion], isAccepted: false });
      this.add(progress, event);
    }
    await this.ownHooks.drained();
    return progress.isAccepted === true;
  }

  /** Runs `--on-peer-exit` for each new end of a peer. A newcomer is a peer that appeared while we were watching. */
  observe({ name, previous, end }: Peer, isNewcomer: boolean): void {
    if (this.isDraining) return;
    const key = `on-peer-exit ${name}`;
    const isFirstReading = !this.progressByKey.has(key);
    const progress = this.progressOf('on-peer-exit', key);
    const unknown = [previous, end].flatMap((one) => (one && !progress.known.includes(one.id) ? [one] : []));
    if (unknown.length === 0 && !isFirstReading) return;
    // A tombstone tells of two ends at most.
    progress.known = [...progress.known, ...unknown.map(({ id }) => id)].slice(-2);
    // The previous end counts only if we were watching, since the peer was then restarted between two readings.
    for (const { exitCode, reason } of unknown.filter((one) => one === end || isNewcomer || !isFirstReading)) {
      if (progress.due.length < MAX_RUNS_FOR_ONE_PEER) this.add(progress, { name, exitCode, reason });
      else this.log('warn', `--on-peer-exit is too far behind to run for ${name}`);
    }
    this.save(progress);
    this.store?.commit();
  }

  /** Ends the hooks that are running, and drops the hooks that are queued. */
  cancel(which: 'pre-stop' | 'all'): void {
    this.isDraining ||= which === 'all';
    for (const [abort, hook] of this.underWay) if (which === 'all' || which === hook) abort.abort();
    for (const progress of this.progressByKey.values()) {
      if ((which !== 'all' && which !== progress.hook) || progress.due.length === 0) continue;
      progress.due = [];
      this.save(progress);
    }
  }

  /** Ignores any further ends of peers, and resolves when no hook is running. */
  async drain(): Promise<void> {
    this.isDraining = true;
    await Promise.all([this.ownHooks.drained(), this.peerHooks.drained()]);
  }

  private progressOf(hook: Hook, key: string): Progress {
    const progress = this.progressByKey.get(key) ?? { hook, key, known: [], due: [] };
    this.progressByKey.set(key, progress);
    return progress;
  }

  private save(progress: Progress): void {
    this.store?.note('hook', progress.key, progress);
  }

  private add(progress: Progress, event: HookEvent): void {
    const run = { event, begun: 0 };
    progress.due.push(run);
    this.schedule(progress, run);
  }

  private schedule(progress: Progress, run: Run): void {
    const limiter = progress.hook === 'on-peer-exit' ? this.peerHooks : this.ownHooks;
    // The run is deferred, because an action may send the machine an event, which must not come before `resumed`.
    limiter.add(() => Promise.resolve().then(() => this.perform(progress, run)));
  }

  private async perform(progress: Progress, run: Run): Promise<void> {
    const { hook } = progress;
    const abort = new AbortController();
    const env = { ...this.context.env, ...eventVariables(run.event) };
    this.underWay.set(abort, hook);
    for (const action of this.settings[hook].slice(run.begun)) {
      if (!progress.due.includes(run)) break;
      run.begun++;
      this.save(progress);
      const untrack = this.track(hook === 'on-peer-exit' ? `--${hook} for ${run.event.name}` : `--${hook}`);
      const result = await runAction(action, { ...this.context, env, abort: abort.signal });
      if (result.ok) this.log('info', `ran --${hook} ${action.label}`);
      else this.log('warn', `--${hook} ${action.label} failed: ${result.error}`);
      if (result.ok && action.kind === 'http') {
        progress.isAccepted = true;
        this.save(progress);
      }
      untrack();
    }
    this.underWay.delete(abort);
    progress.due = progress.due.filter((other) => other !== run);
  }
}

/** All three variables are always set, so that none is inherited from an outer wrapper. */
export function eventVariables({ name, exitCode, reason }: HookEvent): Record<string, string> {
  return {
    EPITAPH_EVENT_NAME: name ?? '',
    EPITAPH_EVENT_EXIT_CODE: String(exitCode ?? ''),
    EPITAPH_EVENT_REASON: reason ?? '',
  };
}
