import { explainRefusal, signalName, SIGNALS } from '../config/signals.js';
import type { Leftover } from '../process/child.js';
import type { Event } from './events.js';
import { fatesOf, finiteFilters, untouched } from './fates.js';
import { ABANDON_AFTER_MS, isRecent } from './patience.js';
import { advanceRestart, afterChild, decideRestart } from './restart.js';
import { type Fate, isStopping, type Running, type State, type Sweeping } from './state.js';
import { earliest, type Transition } from './transition.js';

const { SIGKILL, SIGTERM } = SIGNALS;
const SETTLE_MS = 500;
/** From TERM to KILL, where the child ended by itself. It is also the least that a filter gets. */
const STUBBORN_AFTER_MS = 2000;
const MAX_NAMED = 5;

type ChildExit = Pick<Event & { type: 'child-exited' }, 'code' | 'leftovers'>;

export function noteChildExit(t: Transition, life: Running, exit: ChildExit): void {
  t.logRoutine(`the child exited with ${exit.code}`);
  const isOver = life.ending.stopDelivered || (isStopping(life) && !exit.leftovers);
  if (t.state.policy.leftovers !== 'wait' || isOver) return beginSweeping(t, life, exit);
  life.childExitCode = exit.code;
  // The child has missed these, so they are owed to what it left.
  life.inFlight = life.inFlight.filter(({ purpose }) => purpose === 'other' || purpose === 'pre-stop');
  resendToSuccessors(t, life);
}

export function resendToSuccessors(t: Transition, { childExitCode, inFlight }: Running): void {
  if (childExitCode !== undefined) for (const { signal } of inFlight) t.emit({ type: 'signal-successors', signal });
}

/** Successors are stopped as any leftovers are, so a filter among them still finishes. */
export function stopSuccessors(t: Transition, life: Running): void {
  const isDue = life.stage.is === 'killed' || (life.stage.is === 'signalled' && t.state.policy.stopSignal !== 'none');
  if (life.childExitCode === undefined || !isDue) return;
  life.ending = { ...life.ending, stopDelivered: true };
  beginSweeping(t, life, { code: life.childExitCode, leftovers: true });
}

/** With `--leftovers wait`, the wrapper runs on for what the child has left, until the last of that has ended. */
export function noteSuccessorsEnd(t: Transition, life: Running, event: Event & { type: 'leftovers' }): void {
  if (life.childExitCode === undefined || event.processes.length > 0) return;
  beginSweeping(t, life, { code: life.childExitCode || (event.lastCode ?? 0), leftovers: false });
}

function beginSweeping(t: Transition, running: Running, { code, leftovers }: ChildExit): void {
  const { state } = t;
  const { ending, groupSignal } = running;
  const { gracePeriod, leftovers: choice } = state.policy;
  const isStop = ending.stopDelivered || isRecent(state, running.interruptedAt);
  if (!isStop && running.term.is === 'none') state.stopSignals = { count: 0, at: 0 };
  const hurryAt = isStop || gracePeriod === 'never' ? undefined : t.after(Math.max(gracePeriod, STUBBORN_AFTER_MS));
  const next = decideRestart(t, running, code);
  const isPlainSuccess = code === 0 && next === 'finish' && !isStop && running.term.is === 'none';
  const life = t.enter<Sweeping>({
    phase: 'sweeping',
    childExitCode: code,
    ending,
    next,
    isStop,
    areSuccessors: running.childExitCode !== undefined,
    keepsLeftovers: choice ? choice === 'leave' : isPlainSuccess && mayBeOutlived(state),
    groupSignal: ending.stopDelivered || isRecent(state, groupSignal?.at) ? groupSignal?.signal : undefined,
    leftovers: undefined,
    fates: {},
    settleBy: t.after(SETTLE_MS),
    hurryAt,
    stubbornAt: undefined,
    killAt: earliest(running.killAt, isStop ? t.after(gracePeriod) : hurryAt && hurryAt + STUBBORN_AFTER_MS),
    abandonAt: undefined,
  });
  // The rest of a --pre-stop, such as a request to quit, would reach the next child.
  if (life.next === 'restart' && running.stage.is === 'pre-stop') t.emit({ type: 'cancel-actions', which: 'pre-stop' });
  state.hasKeptLeftovers = leftovers && choice === 'leave' && !state.origin.isLastProcess;
  if (!leftovers || state.hasKeptLeftovers) return afterChild(t, life);
  if (life.next === 'finish') t.stamp('stopping');
}

function mayBeOutlived({ origin, policy }: State): boolean {
  return !origin.isLastProcess && !policy.isHelper;
}

export function observeLeftovers(t: Transition, life: Sweeping, event: Event & { type: 'leftovers' }): void {
  if (event.processes.length > 0) return void (life.leftovers = event.processes);
  if (life.areSuccessors) life.childExitCode ||= event.lastCode ?? 0;
  afterChild(t, life);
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
  const fates = fatesOf(life, leftovers, t.state.origin);
  const isOver = t.isDue(life.hurryAt) || t.isDue(life.killAt);
  // A shell has forked a filter that has had no turn to take its pipe yet.
  const isForking = leftovers.some(({ readsPipe }) => readsPipe === 'soon');
  // A busy worker may look like that for good, and to keep a filter unawaited harms nothing.
  const mayBeFilter = isForking && life.settleBy !== undefined && !t.isDue(life.settleBy);
  if (life.keepsLeftovers && !mayBeFilter && finiteFilters(leftovers, fates).length === 0)
    return keep(t, life, leftovers);
  const isUnclear = leftovers.some(({ isRunnable, readsPipe }) => isRunnable || readsPipe === 'unknown');
  if (life.settleBy !== undefined && !isOver && (isForking || (isUnclear && !t.isDue(life.settleBy)))) return;
  life.settleBy = undefined;
  life.fates = fates;
  if (!life.keepsLeftovers || isOver) stopLeftovers(t, life, leftovers);
}

function keep(t: Transition, life: Sweeping, leftovers: readonly Leftover[]): void {
  t.state.hasKeptLeftovers = true;
  t.logRoutine(`the child has left ${listed(leftovers.map(({ name }) => name))} running`);
  afterChild(t, life);
}

function stopLeftovers(t: Transition, life: Sweeping, leftovers: readonly Leftover[]): void {
  const having = (...fates: Fate[]): Leftover[] =>
    leftovers.filter(({ pid }) => fates.some((fate) => life.fates[pid] === fate));
  const isHurried = t.isDue(life.hurryAt);
  life.keepsLeftovers = false;
  if (isHurried || t.isDue(life.killAt)) reportCut(t, life, having('filter'));
  if (t.isDue(life.killAt)) return killAll(t, life, leftovers);

  const due = isHurried ? having('filter', 'stopping') : [];
  const targets = [...untouched(life, leftovers), ...due];
  if (life.stubbornAt === undefined) explainDaemon(t, life, targets);
  if (targets.length > 0 && !life.isStop && (due.length > 0 || life.stubbornAt === undefined)) {
    life.stubbornAt = t.after(STUBBORN_AFTER_MS);
  }
  const { stopSignal } = t.state.policy;
  send(t, life, targets, life.areSuccessors && stopSignal !== 'none' ? stopSignal : SIGTERM);
  const stubborn = t.isDue(life.stubbornAt) ? leftovers.filter(({ pid }) => life.fates[pid] !== 'filter') : [];
  send(t, life, stubborn, SIGKILL);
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
  const wasStoppedByUs = life.ending.stopDelivered && !life.ending.termCameFirst && life.ending.causes.length > 0;
  const looksSuccessful = life.childExitCode === 0 && life.next === 'finish' && !wasStoppedByUs;
  if (!looksSuccessful) return t.log('warn', `the child has ended, but ${why}`);
  life.ending = { ...life.ending, causes: [{ kind: 'cut-off', why }], stopDelivered: true, termCameFirst: false };
}

function explainDaemon(t: Transition, life: Sweeping, targets: readonly Leftover[]): void {
  const { isHelper, ready, leftovers: choice } = t.state.policy;
  const daemon = life.childExitCode === 0 && !life.isStop && !choice && targets.find(({ isDetached }) => isDetached);
  if (!daemon) return;
  // A script that leaves an ssh-agent behind has done nothing wrong.
  t.log(
    isHelper || ready.length > 0 ? 'warn' : 'info',
    `${daemon.name} went to the background, and is stopped because the command has ended: to keep it, give ` +
      `--leftovers wait, or run it in the foreground, as with nginx -g 'daemon off;'`,
  );
}

function listed(names: readonly string[]): string {
  const more = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
