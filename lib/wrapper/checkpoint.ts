import type { Server } from 'node:net';
import type { Claim } from '../graveyard/write/claim.js';
import { type CommandSessions, sendSignal } from '../io/signals.js';
import { attempt } from '../log/errors.js';
import { flushStderr, type Log } from '../log/logger.js';
import type { Event } from '../machine/events.js';
import { standingOrders } from '../machine/standing-orders.js';
import type { State } from '../machine/state.js';
import type { Absence, Recovery } from '../process/recovery.js';
import { SIGNALS } from '../values/signals.js';

/** This and the notes are all that a new supervisor needs, apart from the options, which it reads again. */
export interface Checkpoint {
  directory: string | undefined;
  claim?: Claim | undefined;
  state?: Omit<State, 'policy'>;
  /** For each `--on-change`, the fingerprint that has been dealt with. */
  changes?: Record<number, string>;
  /** The hooks and notifiers that are under way. */
  actions: string[];
  /** The session of each command that a hook or probe started, and whether the command is still running. */
  sessions: [number, boolean][];
}

/** What grows with the graveyard is kept in notes: the progress of the hooks, and the state's record of each peer. So is
 * what seldom changes: the child's variables. */
type Subject = 'hook' | 'peer' | 'child';

/** Sends the init a new checkpoint whenever a part of it changes. */
export class CheckpointKeeper {
  /** The checkpoint that the previous supervisor left. */
  readonly inherited: Checkpoint | undefined;
  private current: Omit<Checkpoint, 'actions' | 'sessions'>;
  private absence: Absence | undefined;
  private readonly actions = new Set<{ label: string }>();

  constructor(
    private readonly recovery: Recovery,
    private readonly commands: CommandSessions,
    log: Log,
  ) {
    this.inherited = recovery.checkpoint as Checkpoint | undefined;
    const first = (): Checkpoint => ({ directory: attempt(() => process.cwd()), actions: [], sessions: [] });
    const { actions, sessions, ...current } = this.inherited ?? first();
    this.current = current;
    const peers = Object.fromEntries(this.notesOn('peer')) as State['peers'];
    if (this.inherited?.state) this.inherited = { ...this.inherited, state: { ...this.inherited.state, peers } };
    // Relative paths mean what they meant to the first supervisor, even if a deployment has removed its directory since.
    const { directory } = current;
    if (directory !== undefined) process.cwd = (): string => directory;
    if (recovery.warning) log('warn', recovery.warning);
    for (const label of actions)
      log('warn', `${label} failed: it was cut off with the supervisor, and is not run again`);
    // An undo must neither be cut short nor run twice, so its command is left to finish.
    const undoSession = current.state?.undo?.session;
    for (const [session, isRunning] of sessions) {
      if (isRunning && session !== undoSession) sendSignal(-session, SIGNALS.SIGKILL);
      this.commands.known.set(session, false);
    }
    if (undoSession !== undefined) this.commands.known.set(undoSession, true);
    this.commands.onChange = (): void => this.commit();
  }

  keepClaim(claim: Claim | undefined, lifeline?: Server): void {
    this.current = { ...this.current, claim };
    this.commit({ lifeline });
  }

  keepState(state: State, event: Event): void {
    if (event.type === 'peer') this.note('peer', event.peer.name, state.peers[event.peer.name]);
    this.current = { ...this.current, state: { ...state, policy: undefined, peers: {} } as Checkpoint['state'] };
    this.commit({ report: 'report' in event ? event.report : undefined, orders: standingOrders(state) });
  }

  /** The init ends the supervisor at once, so the last log lines are written first. */
  offerLeave(absence: Absence | undefined): void {
    this.absence = absence;
    if (absence) void flushStderr().then(() => this.absence && this.recovery.leave(this.absence));
  }

  keepChange(rule: number, fingerprint: string): void {
    this.current = { ...this.current, changes: { ...this.current.changes, [rule]: fingerprint } };
    if (this.current.state) this.commit();
  }

  /** Returns the function to call when the action is over. */
  keepAction(label: string): () => void {
    const action = { label };
    this.actions.add(action);
    this.commit();
    return () => {
      this.actions.delete(action);
      this.commit();
    };
  }

  notesOn(subject: Subject): [key: string, value: unknown][] {
    const notes = [...this.recovery.notes].filter(([key]) => key.startsWith(`${subject} `));
    return notes.map(([key, value]) => [key.slice(subject.length + 1), value]);
  }

  note(subject: Subject, key: string, value: unknown): void {
    this.recovery.note(`${subject} ${key}`, value);
  }

  commit(options?: Parameters<Recovery['commit']>[1]): void {
    const actions = [...this.actions].map(({ label }) => label);
    this.recovery.commit(
      { ...this.current, actions, sessions: [...this.commands.known] } satisfies Checkpoint,
      options,
    );
  }
}
