import type { Settings } from '../config/options.js';
import type { Peer } from '../graveyard/format/peer.js';
import { Limiter } from '../io/limiter.js';
import type { Log } from '../log/logger.js';
import { type ActionContext, runAction } from './run-action.js';

const PEER_HOOKS_AT_ONCE = 4;
/** A peer that restarts faster than its hook runs must not fill our memory. */
const MAX_RUNS_FOR_ONE_PEER = 1024;

/** What a hook's command is told. */
export interface HookEvent {
  name: string | undefined;
  exitCode?: number | undefined;
  reason?: string | undefined;
}

/** Notes that an action is under way, and returns the function to call when it is over. */
export type Track = (label: string) => () => void;

/** Where the ledgers are left for the next supervisor. */
export interface Notebook {
  notesOn(subject: 'hook'): [key: string, value: unknown][];
  /** It goes with the next checkpoint, which `commit` or a `Track` sends. */
  note(subject: 'hook', key: string, value: unknown): void;
  commit(): void;
}

type Hook = 'pre-stop' | 'post-stop' | 'on-peer-exit';

/** What has been done about one hook, and for `--on-peer-exit` about one peer. A new supervisor carries on from it. */
interface Ledger {
  hook: Hook;
  key: string;
  /** The latest occasions, such as a peer's ends. None of them makes the hook run a second time. */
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

/** A hook's actions run one after another. One that fails, times out or is cut off is logged, and the next runs. */
export class Hooks {
  private readonly ledgers: Map<string, Ledger>;
  private readonly ownHooks = new Limiter(Infinity);
  private readonly peerHooks = new Limiter(PEER_HOOKS_AT_ONCE);
  private readonly underWay = new Map<AbortController, Hook>();
  private isDraining = false;

  constructor(
    private readonly settings: Pick<Settings, Hook>,
    private readonly context: ActionContext,
    private readonly log: Log,
    private readonly track: Track,
    private readonly notebook: Notebook | undefined,
  ) {
    this.ledgers = new Map(notebook?.notesOn('hook') as [string, Ledger][] | undefined);
  }

  /** Runs what the last supervisor left undone. */
  resume(): void {
    for (const ledger of this.ledgers.values()) for (const run of ledger.due) this.schedule(ledger, run);
  }

  /** Resolves, once the hook has run for this occasion, with whether an HTTP action was accepted. */
  async runOnce(hook: 'pre-stop' | 'post-stop', occasion: string, event: HookEvent): Promise<boolean> {
    const ledger = this.ledgerOf(hook, hook);
    if (!ledger.known.includes(occasion)) {
      Object.assign(ledger, { known: [occasion], isAccepted: false });
      this.add(ledger, event);
    }
    await this.ownHooks.drained();
    return ledger.isAccepted === true;
  }

  /** Runs `--on-peer-exit` for each of the peer's ends that is new. `isNewcomer`: it appeared while we watched. */
  observe({ name, previous, end }: Peer, isNewcomer: boolean): void {
    if (this.isDraining) return;
    const key = `on-peer-exit ${name}`;
    const isFirstLook = !this.ledgers.has(key);
    const ledger = this.ledgerOf('on-peer-exit', key);
    const unknown = [previous, end].flatMap((one) => (one && !ledger.known.includes(one.id) ? [one] : []));
    if (unknown.length === 0 && !isFirstLook) return;
    // A tombstone tells of two ends at most.
    ledger.known = [...ledger.known, ...unknown.map(({ id }) => id)].slice(-2);
    // The end before the latest counts only if we were watching: then the peer was restarted between two of our looks.
    for (const { exitCode, reason } of unknown.filter((one) => one === end || isNewcomer || !isFirstLook)) {
      if (ledger.due.length < MAX_RUNS_FOR_ONE_PEER) this.add(ledger, { name, exitCode, reason });
      else this.log('warn', `--on-peer-exit is too far behind to run for ${name}`);
    }
    this.save(ledger);
    this.notebook?.commit();
  }

  /** Ends those that are under way, and drops those that wait their turn. */
  cancel(which: 'pre-stop' | 'all'): void {
    this.isDraining ||= which === 'all';
    for (const [abort, hook] of this.underWay) if (which === 'all' || which === hook) abort.abort();
    for (const ledger of this.ledgers.values()) {
      if ((which !== 'all' && which !== ledger.hook) || ledger.due.length === 0) continue;
      ledger.due = [];
      this.save(ledger);
    }
  }

  /** Takes no more news of peers, and resolves when no hook is under way. */
  async drain(): Promise<void> {
    this.isDraining = true;
    await Promise.all([this.ownHooks.drained(), this.peerHooks.drained()]);
  }

  private ledgerOf(hook: Hook, key: string): Ledger {
    const ledger = this.ledgers.get(key) ?? { hook, key, known: [], due: [] };
    this.ledgers.set(key, ledger);
    return ledger;
  }

  private save(ledger: Ledger): void {
    this.notebook?.note('hook', ledger.key, ledger);
  }

  private add(ledger: Ledger, event: HookEvent): void {
    const run = { event, begun: 0 };
    ledger.due.push(run);
    this.schedule(ledger, run);
  }

  private schedule(ledger: Ledger, run: Run): void {
    const limiter = ledger.hook === 'on-peer-exit' ? this.peerHooks : this.ownHooks;
    // An action may send the machine an event, which must not come before `resumed`.
    limiter.add(() => Promise.resolve().then(() => this.perform(ledger, run)));
  }

  private async perform(ledger: Ledger, run: Run): Promise<void> {
    const { hook } = ledger;
    const abort = new AbortController();
    const env = { ...this.context.env, ...eventVariables(run.event) };
    this.underWay.set(abort, hook);
    for (const action of this.settings[hook].slice(run.begun)) {
      if (!ledger.due.includes(run)) break;
      run.begun++;
      this.save(ledger);
      const untrack = this.track(hook === 'on-peer-exit' ? `--${hook} for ${run.event.name}` : `--${hook}`);
      const result = await runAction(action, { ...this.context, env, abort: abort.signal });
      if (result.ok) this.log('info', `ran --${hook} ${action.label}`);
      else this.log('warn', `--${hook} ${action.label} failed: ${result.error}`);
      if (result.ok && action.kind === 'http') {
        ledger.isAccepted = true;
        this.save(ledger);
      }
      untrack();
    }
    this.underWay.delete(abort);
    ledger.due = ledger.due.filter((other) => other !== run);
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
