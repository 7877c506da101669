import { explainRefusal, signalName, SIGNALS } from '../config/signals.js';
import type { Leftover } from '../process/child.js';
import type { Event } from './events.js';
import { fatesOf, untouched } from './fates.js';
import { ABANDON_AFTER_MS } from './patience.js';
import { advanceRestart, afterChild, decideRestart } from './restart.js';
import { type Deadline, type Fate, isStopped, type Running, type Sweeping } from './state.js';
import { earliest, type Transition } from './transition.js';

const { SIGKILL, SIGTERM } = SIGNALS;
const SETTLE_MS = 500;
const IDLE_AFTER_MS = 800;
/** From TERM to KILL, where the child ended by itself. */
const STUBBORN_AFTER_MS = 2000;
const DAEMONIZES_WITHIN_MS = 10_000;
const MAX_NAMED = 5;

export function beginSweeping(t: Transition, running: Running, event: Event & { type: 'child-exited' }): void {
  const { code, leftovers } = event;
  t.logRoutine(`the child exited with ${code}`);
  const life = t.enter<Sweeping>({
    phase: 'sweeping',
    childExitCode: code,
    ending: running.ending,
    next: decideRestart(t, running, code),
    mayHaveDaemonized: code === 0 && !isStopped(running.ending) && t.state.now - running.since < DAEMONIZES_WITHIN_MS,
    groupSignal: recentGroupSignal(t, running),
    leftovers: undefined,
    fates: {},
    settleBy: t.after(SETTLE_MS),
    idleAt: undefined,
    stubbornAt: undefined,
    killAt: earliest(running.killAt, lastMoment(t, running)),
    abandonAt: undefined,
    isHurried: false,
  });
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
  life.fates = fatesOf(life, leftovers);
  warnOfDaemon(t, life, leftovers);

  const having = (...fates: Fate[]): Leftover[] =>
    leftovers.filter(({ pid }) => fates.some((fate) => life.fates[pid] === fate));
  const filters = having('filter');
  const isDraining = filters.some(({ isAtWork, isFed }) => isAtWork || isFed);
  life.idleAt = isDraining || filters.length === 0 ? undefined : (life.idleAt ?? t.after(IDLE_AFTER_MS));
  if ((life.isHurried || t.isDue(life.killAt)) && !t.isDue(life.idleAt)) reportCut(t, life, filters);

  if (t.isDue(life.killAt)) return killAll(t, life, leftovers);
  const due = life.isHurried ? having('filter', 'stopping') : t.isDue(life.idleAt) ? filters : [];
  const targets = [...untouched(life, leftovers), ...due];
  if (targets.length > 0 && !isStopped(life.ending) && (due.length > 0 || life.stubbornAt === undefined)) {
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

/** After a stop it is the grace period. Otherwise it is long enough for an idle process to get TERM and its 2 s too. */
function lastMoment(t: Transition, { ending }: Running): Deadline {
  const { gracePeriod } = t.state.policy;
  if (gracePeriod === 'never' || isStopped(ending)) return t.after(gracePeriod);
  return t.after(Math.max(gracePeriod, IDLE_AFTER_MS + STUBBORN_AFTER_MS));
}

/** A Ctrl-C that an interactive program answered an hour ago is not what its descendants are busy with now. */
function recentGroupSignal(t: Transition, { groupSignal, ending }: Running): number | undefined {
  const isStale = !ending.stopDelivered && t.isDue(t.after(t.state.policy.gracePeriod, groupSignal?.at));
  return isStale ? undefined : groupSignal?.signal;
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
  // What outlives this KILL must not be waited for until a grace period of `never` is over.
  if (signal === SIGKILL && !Object.values(life.fates).includes('filter'))
    life.killAt = earliest(life.killAt, t.state.now);
  if (t.isDue(life.killAt)) life.abandonAt ??= t.after(ABANDON_AFTER_MS);
  t.emit({ type: 'signal-leftovers', leftovers, signal });
}

/** A script that exited 0 has not succeeded if the gzip behind it is stopped half way. */
function reportCut(t: Transition, life: Sweeping, filters: readonly Leftover[]): void {
  if (filters.length === 0) return;
  const advice = life.isHurried ? '' : ': raise --grace-period, or if it is a server, give it </dev/null';
  const why = `${listed(filters.map(({ name }) => name))} had not finished with its output${advice}`;
  const looksSuccessful = life.childExitCode === 0 && life.next === 'finish' && !isStopped(life.ending);
  if (!looksSuccessful || !filters.some(({ readsPipe }) => readsPipe !== 'unknown'))
    return t.log('warn', `the child has ended, but ${why}`);
  life.ending = { ...life.ending, causes: [{ kind: 'failure', why }], stopDelivered: true, termCameFirst: false };
  life.stubbornAt = t.after(STUBBORN_AFTER_MS);
}

function warnOfDaemon(t: Transition, life: Sweeping, leftovers: readonly Leftover[]): void {
  const daemon = life.mayHaveDaemonized && leftovers.find(({ isDetached }) => isDetached);
  if (!daemon) return;
  life.mayHaveDaemonized = false;
  t.log(
    'warn',
    `${daemon.name} went to the background, and is stopped because the command has ended: to keep it, run it in the ` +
      `foreground, as with nginx -g 'daemon off;'`,
  );
}

function listed(names: readonly string[]): string {
  const more = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
