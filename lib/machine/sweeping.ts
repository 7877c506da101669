import { leavesOf } from '../config/conditions.js';
import { explainRefusal, signalName, SIGNALS } from '../config/signals.js';
import type { Leftover } from '../process/child.js';
import type { Event } from './events.js';
import { areDraining, fatesOf, untouched } from './fates.js';
import { ABANDON_AFTER_MS, isRecent } from './patience.js';
import { advanceRestart, afterChild, decideRestart } from './restart.js';
import { type Fate, type Running, type Sweeping } from './state.js';
import { earliest, type Transition } from './transition.js';

const { SIGKILL, SIGTERM } = SIGNALS;
const SETTLE_MS = 500;
const IDLE_AFTER_MS = 800;
/** From TERM to KILL, where the child ended by itself. */
const STUBBORN_AFTER_MS = 2000;
const DAEMONIZES_WITHIN_MS = 10_000;
const MAX_NAMED = 5;

export function beginSweeping(t: Transition, running: Running, event: Event & { type: 'child-exited' }): void {
  const { state } = t;
  const { code, leftovers } = event;
  const { ending, groupSignal } = running;
  const { gracePeriod } = state.policy;
  t.logRoutine(`the child exited with ${code}`);
  const isStop = ending.stopDelivered || isRecent(state, running.interruptedAt);
  if (!isStop && running.term.is === 'none') state.stopSignals = { count: 0, at: 0 };
  // Where the child ended by itself, all get TERM and their 2 s before KILL, even with a grace period of 0.
  const hurryAt =
    isStop || gracePeriod === 'never' ? undefined : t.after(Math.max(gracePeriod, SETTLE_MS + IDLE_AFTER_MS));
  const life = t.enter<Sweeping>({
    phase: 'sweeping',
    childExitCode: code,
    ending,
    next: decideRestart(t, running, code),
    isStop,
    mayHaveDaemonized: code === 0 && !isStop && state.now - running.since < DAEMONIZES_WITHIN_MS,
    groupSignal: ending.stopDelivered || isRecent(state, groupSignal?.at) ? groupSignal?.signal : undefined,
    leftovers: undefined,
    fates: {},
    settleBy: t.after(SETTLE_MS),
    idleAt: undefined,
    hurryAt,
    stubbornAt: undefined,
    killAt: earliest(running.killAt, isStop ? t.after(gracePeriod) : hurryAt && hurryAt + STUBBORN_AFTER_MS),
    abandonAt: undefined,
  });
  // The rest of a --pre-stop, such as a request to quit, would reach the next child.
  if (life.next === 'restart' && running.stage.is === 'pre-stop') t.emit({ type: 'cancel-actions', which: 'pre-stop' });
  if (!leftovers) return afterChild(t, life);
  if (life.next === 'finish') t.stamp('stopping');
}

export function observeLeftovers(t: Transition, life: Sweeping, { processes }: Event & { type: 'leftovers' }): void {
  if (processes.length === 0) return afterChild(t, life);
  life.leftovers = processes;
}

export function logLeftoverSignal(t: Transition, _life: unknown, event: Event & { type: 'leftovers-signalled' }): void {
  const { signal, reached, refused } = event;
  const name = signalName(signal);
  if (reached.length > 0)
    t.log(signal === SIGKILL ? 'warn' : 'info', `sent ${name} to what the child left behind: ${listed(reached)}`);
  if (refused.length > 0) t.log('error', `${name} could not be sent to ${listed(refused)} ${explainRefusal('EPERM')}`);
}

export function advanceSweeping(t: Transition, life: Sweeping): void {
  advanceRestart(t, life);
  const { leftovers } = life;
  if (!leftovers) return;
  const isSettled = t.isDue(life.settleBy) || !leftovers.some(({ isRunnable }) => isRunnable);
  if (life.settleBy !== undefined && !isSettled && !t.isDue(life.killAt)) return;
  life.settleBy = undefined;
  life.fates = fatesOf(life, leftovers, t.state.origin);
  warnOfDaemon(t, life, leftovers);

  const having = (...fates: Fate[]): Leftover[] =>
    leftovers.filter(({ pid }) => fates.some((fate) => life.fates[pid] === fate));
  const filters = having('filter');
  const isDraining = areDraining(filters);
  life.idleAt = isDraining || filters.length === 0 ? undefined : (life.idleAt ?? t.after(IDLE_AFTER_MS));
  const isHurried = t.isDue(life.hurryAt);
  if (t.isDue(life.idleAt)) warnOfIdle(t, filters);
  else if (isHurried || t.isDue(life.killAt)) reportCut(t, life, filters);

  if (t.isDue(life.killAt)) return killAll(t, life, leftovers);
  const due = isHurried ? having('filter', 'stopping') : t.isDue(life.idleAt) ? filters : [];
  const targets = [...untouched(life, leftovers), ...due];
  if (targets.length > 0 && !life.isStop && (due.length > 0 || life.stubbornAt === undefined)) {
    life.stubbornAt = t.after(STUBBORN_AFTER_MS);
  }
  send(t, life, targets, SIGTERM);
  if (t.isDue(life.stubbornAt))
    send(
      t,
      life,
      leftovers.filter(({ pid }) => life.fates[pid] !== 'filter'),
      SIGKILL,
    );
}

function killAll(t: Transition, life: Sweeping, leftovers: readonly Leftover[]): void {
  if (life.abandonAt === undefined) t.emit({ type: 'cancel-actions', which: 'pre-stop' });
  life.abandonAt ??= t.after(ABANDON_AFTER_MS);
  send(t, life, leftovers, SIGKILL);
  if (!t.isDue(life.abandonAt)) return;
  t.log('warn', `${listed(leftovers.map(({ name }) => name))} outlived KILL, and will not be waited for`);
  afterChild(t, life);
}

function send(t: Transition, life: Sweeping, candidates: readonly Leftover[], signal: number): void {
  const leftovers = candidates.filter(({ pid }) => life.fates[pid] !== 'killed');
  if (leftovers.length === 0) return;
  const fate: Fate = signal === SIGKILL ? 'killed' : 'terminated';
  life.fates = { ...life.fates, ...Object.fromEntries(leftovers.map(({ pid }) => [pid, fate])) };
  // All have had KILL, so the 5 s after which we give up begin. With `--grace-period never` nothing else would begin them.
  if (signal === SIGKILL && !Object.values(life.fates).includes('filter'))
    life.killAt = earliest(life.killAt, t.state.now);
  if (t.isDue(life.killAt)) life.abandonAt ??= t.after(ABANDON_AFTER_MS);
  t.emit({ type: 'signal-leftovers', leftovers, signal });
}

/** A script that exited 0 has not succeeded if the gzip behind it is stopped half way. */
function reportCut(t: Transition, life: Sweeping, filters: readonly Leftover[]): void {
  if (filters.length === 0) return;
  const advice =
    t.state.stopSignals.count > 0 ? '' : ': raise --grace-period, or if it is a server, give it </dev/null';
  const why = `${listed(filters.map(({ name }) => name))} had not finished with its output${advice}`;
  const looksSuccessful = life.childExitCode === 0 && life.next === 'finish' && !life.isStop;
  if (!looksSuccessful || !filters.some(({ readsPipe }) => readsPipe !== 'unknown'))
    return t.log('warn', `the child has ended, but ${why}`);
  life.ending = { ...life.ending, causes: [{ kind: 'cut-off', why }], stopDelivered: true, termCameFirst: false };
}

/** One that sleeps between two lines looks just like a server that was given a pipe for its stdin. */
function warnOfIdle(t: Transition, filters: readonly Leftover[]): void {
  const names = filters.filter(({ readsPipe }) => readsPipe !== 'unknown').map(({ name }) => name);
  if (names.length === 0) return;
  t.log(
    'warn',
    `${listed(names)} reads a pipe but has gone idle, and is stopped: if it had output still to write, make the command wait for it`,
  );
}

function warnOfDaemon(t: Transition, life: Sweeping, leftovers: readonly Leftover[]): void {
  const daemon = life.mayHaveDaemonized && leftovers.find(({ isDetached }) => isDetached);
  if (!daemon) return;
  life.mayHaveDaemonized = false;
  // A script that leaves an ssh-agent behind has done nothing wrong.
  const { ready, death } = t.state.policy;
  t.log(
    ready.length + leavesOf(death).length > 0 ? 'warn' : 'info',
    `${daemon.name} went to the background, and is stopped because the command has ended: to keep it, run it in the ` +
      `foreground, as with nginx -g 'daemon off;'`,
  );
}

function listed(names: readonly string[]): string {
  const more = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
