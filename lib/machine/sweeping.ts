// The child's exit, and the `sweeping` phase, which deals with the processes that the child left behind.
import type { Leftover } from '../process/child.js';
import { explainRefusal, signalName, SIGNALS } from '../values/signals.js';
import type { Event } from './events.js';
import { resumeResync } from './observations.js';
import { overdueCause } from './outcome.js';
import { advanceRestart, afterChild, decideRestart } from './restart.js';
import { isStopping, type LeftoverStatus, type Origin, type Running, type State, type Sweeping } from './state.js';
import { ABANDON_AFTER_MS, earliest, isRecent, type Transition } from './transition.js';

const { SIGCHLD, SIGCONT, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGURG, SIGWINCH } = SIGNALS;
const HARMLESS_UNLESS_CAUGHT = [SIGCHLD, SIGCONT, SIGURG, SIGWINCH];
/** How long the first TERM waits for leftovers that are still starting, and so may yet turn out to be filters. */
const SETTLE_MS = 500;
/** The time from TERM to KILL when the child ended by itself. A filter gets at least this long to finish, too. */
const ESCALATE_AFTER_MS = 2000;
const MAX_NAMED = 5;

type ChildExit = Pick<Event & { type: 'child-exited' }, 'code' | 'leftovers' | 'at'>;

export function noteChildExit(t: Transition, phase: Running, exit: ChildExit): void {
  const isFailure = exit.code !== 0 && !phase.ending.stopDelivered;
  t.log(isFailure && !t.state.policy.isQuiet ? 'info' : 'debug', `the child exited with ${exit.code}`);
  const isOver = phase.ending.stopDelivered || (isStopping(phase) && !exit.leftovers);
  if (t.state.policy.leftovers !== 'wait' || isOver) return beginSweeping(t, phase, exit);
  phase.childExitCode = exit.code;
  // These signals did not reach the child, so its successors get them.
  phase.inFlight = phase.inFlight.filter(({ purpose }) => purpose === 'other' || purpose === 'pre-stop');
  resendToSuccessors(t, phase);
}

export function resendToSuccessors(t: Transition, { childExitCode, inFlight }: Running): void {
  if (childExitCode !== undefined) for (const { signal } of inFlight) t.emit({ type: 'signal-successors', signal });
}

/** Successors are stopped like any other leftovers, so a filter among them still finishes. */
export function stopSuccessors(t: Transition, phase: Running): void {
  const isDue = phase.stage.is === 'killed' || (phase.stage.is === 'signalled' && t.state.policy.stopSignal !== 'none');
  if (phase.childExitCode === undefined || !isDue) return;
  // rule: a stop that reaches the successors counts
  phase.ending = { ...phase.ending, stopDelivered: true };
  beginSweeping(t, phase, { code: phase.childExitCode, leftovers: true });
}

/** With `--leftovers wait`, the wrapper keeps running until the last of the child's successors has ended. */
export function noteSuccessorsEnd(t: Transition, phase: Running, event: Event & { type: 'leftovers' }): void {
  if (phase.childExitCode === undefined || event.processes.length > 0) return;
  beginSweeping(t, phase, { code: phase.childExitCode || (event.lastCode ?? 0), leftovers: false });
}

function beginSweeping(t: Transition, running: Running, { code, leftovers, at = t.state.now }: ChildExit): void {
  const { state } = t;
  const { ending, groupSignal } = running;
  const { gracePeriod, leftovers: choice } = state.policy;
  const isStop = ending.stopDelivered || isRecent(state, running.interruptedAt);
  if (!isStop && running.term.is === 'none') state.stopSignals = { count: 0, at: 0 };
  const graceEnd = gracePeriod === 'never' ? undefined : t.after(Math.max(gracePeriod, ESCALATE_AFTER_MS));
  // A filter is part of the work, and so has to keep to the run timeout.
  const cutOffAt = isStop ? undefined : earliest(graceEnd, state.runBy && Math.max(state.runBy, state.now + SETTLE_MS));
  state.exitedAt = at;
  const { next, hasWorked } = decideRestart(t, running, code, at - running.since);
  const isPlainSuccess = code === 0 && next === 'finish' && !isStop && running.term.is === 'none';
  const phase = t.enter<Sweeping>({
    is: 'sweeping',
    childExitCode: code,
    ending,
    next,
    hasWorked,
    isStop,
    areSuccessors: running.childExitCode !== undefined,
    keepsLeftovers: choice ? choice === 'leave' : isPlainSuccess && mayBeOutlived(state),
    groupSignal: ending.stopDelivered || isRecent(state, groupSignal?.at) ? groupSignal?.signal : undefined,
    leftovers: undefined,
    statuses: {},
    settleBy: t.after(SETTLE_MS),
    cutOffAt,
    escalateAt: undefined,
    killAt: earliest(running.killAt, isStop ? t.after(gracePeriod) : cutOffAt && cutOffAt + ESCALATE_AFTER_MS),
    abandonAt: undefined,
  });
  // The rest of a --pre-stop, such as a request to quit, would reach the next child.
  if (phase.next === 'restart' && running.stage.is === 'pre-stop')
    t.emit({ type: 'cancel-actions', which: 'pre-stop' });
  state.hasKeptLeftovers = leftovers && choice === 'leave' && !state.origin.isLastProcess;
  // rule: leftovers are waited for
  if (!leftovers || state.hasKeptLeftovers) return afterChild(t, phase);
  if (phase.next === 'finish') t.stamp('stopping');
}

function mayBeOutlived({ origin, policy }: State): boolean {
  // rule: a helper keeps nothing
  if (policy.isHelper) return false;
  // rule: only PID 1 must sweep
  return !origin.isLastProcess;
}

/** The previous supervisor may have died before it sent a KILL, so it is sent again. A second KILL does no harm. */
export function resumeSweeping(t: Transition, phase: Sweeping): void {
  resumeResync(t);
  const again = (status: LeftoverStatus): LeftoverStatus => (status === 'killed' ? 'terminated' : status);
  phase.statuses = Object.fromEntries(Object.entries(phase.statuses).map(([pid, status]) => [pid, again(status)]));
  phase.leftovers = undefined;
}

export function observeLeftovers(t: Transition, phase: Sweeping, event: Event & { type: 'leftovers' }): void {
  if (event.processes.length > 0) return void (phase.leftovers = event.processes);
  if (phase.areSuccessors) phase.childExitCode ||= event.lastCode ?? 0;
  afterChild(t, phase);
}

export function logLeftoverSignal(
  t: Transition,
  phase: Sweeping,
  event: Event & { type: 'leftovers-signalled' },
): void {
  const { signal, reached, refused } = event;
  const name = signalName(signal);
  // The stop of an `npm run` always leaves its server behind.
  const level = signal === SIGKILL ? 'warn' : phase.ending.stopDelivered ? 'debug' : 'info';
  if (reached.length > 0) t.log(level, `sent ${name} to what the child left behind: ${listed(reached)}`);
  if (refused.length > 0) t.log('error', `${name} could not be sent to ${listed(refused)} ${explainRefusal('EPERM')}`);
}

export function advanceSweeping(t: Transition, phase: Sweeping): void {
  advanceRestart(t, phase);
  const { leftovers } = phase;
  if (!leftovers) return;
  const statuses = statusesOf(phase, leftovers, t.state.origin);
  const isOver = t.isDue(phase.cutOffAt) || t.isDue(phase.killAt);
  // A shell may have forked a filter that has not yet run far enough to take its end of the pipe.
  const isForking = leftovers.some(({ readsPipe }) => readsPipe === 'soon');
  // A busy worker may look like such a fork for ever, so the wait is bounded. A missed filter is only left running.
  const mayBeFilter = isForking && phase.settleBy !== undefined && !t.isDue(phase.settleBy);
  if (phase.keepsLeftovers && !mayBeFilter && finiteFilters(leftovers, statuses).length === 0)
    return keepLeftovers(t, phase, leftovers);
  const isUnclear = leftovers.some(({ isRunnable, readsPipe }) => isRunnable || readsPipe === 'unknown');
  if (phase.settleBy !== undefined && !isOver && (isForking || (isUnclear && !t.isDue(phase.settleBy)))) return;
  phase.settleBy = undefined;
  phase.statuses = statuses;
  if (!phase.keepsLeftovers || isOver) stopLeftovers(t, phase, leftovers);
}

function keepLeftovers(t: Transition, phase: Sweeping, leftovers: readonly Leftover[]): void {
  t.state.hasKeptLeftovers = true;
  t.logUnlessQuiet(`the child has left ${listed(leftovers.map(({ name }) => name))} running`);
  afterChild(t, phase);
}

function stopLeftovers(t: Transition, phase: Sweeping, leftovers: readonly Leftover[]): void {
  const having = (...statuses: LeftoverStatus[]): Leftover[] =>
    leftovers.filter(({ pid }) => statuses.some((status) => phase.statuses[pid] === status));
  const isCutOff = t.isDue(phase.cutOffAt);
  phase.keepsLeftovers = false;
  if (isCutOff || t.isDue(phase.killAt)) reportCutFilters(t, phase, having('filter'));
  if (t.isDue(phase.killAt)) return killAll(t, phase, leftovers);

  const due = isCutOff ? having('filter', 'stopping') : [];
  const targets = [...needingTerm(phase, leftovers), ...due];
  if (phase.escalateAt === undefined) explainDaemon(t, phase, targets);
  if (targets.length > 0 && !phase.isStop && (due.length > 0 || phase.escalateAt === undefined)) {
    phase.escalateAt = t.after(ESCALATE_AFTER_MS);
  }
  const { stopSignal } = t.state.policy;
  signalLeftovers(t, phase, targets, phase.areSuccessors && stopSignal !== 'none' ? stopSignal : SIGTERM);
  const survivors = t.isDue(phase.escalateAt) ? leftovers.filter(({ pid }) => phase.statuses[pid] !== 'filter') : [];
  signalLeftovers(t, phase, survivors, SIGKILL);
}

function killAll(t: Transition, phase: Sweeping, leftovers: readonly Leftover[]): void {
  if (phase.abandonAt === undefined) t.emit({ type: 'cancel-actions', which: 'pre-stop' });
  phase.abandonAt ??= t.after(ABANDON_AFTER_MS);
  signalLeftovers(t, phase, leftovers, SIGKILL);
  if (!t.isDue(phase.abandonAt)) return;
  t.log('warn', `${listed(leftovers.map(({ name }) => name))} outlived KILL, and will not be waited for`);
  afterChild(t, phase);
}

function signalLeftovers(t: Transition, phase: Sweeping, candidates: readonly Leftover[], signal: number): void {
  const leftovers = candidates.filter(({ pid }) => phase.statuses[pid] !== 'killed');
  if (leftovers.length === 0) return;
  const status: LeftoverStatus = signal === SIGKILL ? 'killed' : 'terminated';
  phase.statuses = { ...phase.statuses, ...Object.fromEntries(leftovers.map(({ pid }) => [pid, status])) };
  // Every leftover has had KILL, so the wait before giving up begins, even with `--grace-period never`.
  if (signal === SIGKILL && !Object.values(phase.statuses).includes('filter'))
    phase.killAt = earliest(phase.killAt, t.state.now);
  if (t.isDue(phase.killAt)) phase.abandonAt ??= t.after(ABANDON_AFTER_MS);
  // rule: a KILL of leftovers is no stop
  t.emit({ type: 'signal-leftovers', leftovers, signal });
}

/** A script that exited 0 has not succeeded if the gzip that reads its output is stopped half way. */
function reportCutFilters(t: Transition, phase: Sweeping, filters: readonly Leftover[]): void {
  if (filters.length === 0) return;
  const advice =
    t.state.stopSignals.count > 0 ? '' : ': raise --grace-period, or if it is a server, give it </dev/null';
  const why = `${listed(filters.map(({ name }) => name))} had not finished with its output${advice}`;
  const wasStoppedByUs = phase.ending.stopDelivered && !phase.ending.termCameFirst && phase.ending.causes.length > 0;
  // rule: cutting off a filter is a failure
  const looksSuccessful = phase.childExitCode === 0 && phase.next === 'finish' && !wasStoppedByUs;
  if (!looksSuccessful) return t.log('warn', `the child has ended, but ${why}`);
  phase.ending = {
    ...phase.ending,
    causes: [overdueCause(t) ?? { kind: 'cut-off', why }],
    stopDelivered: true,
    termCameFirst: false,
  };
}

function explainDaemon(t: Transition, phase: Sweeping, targets: readonly Leftover[]): void {
  const { isHelper, ready, leftovers: choice } = t.state.policy;
  const daemon = phase.childExitCode === 0 && !phase.isStop && !choice && targets.find(({ isDetached }) => isDetached);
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

/**
 * Gives a status to the new leftovers, which are listed parents first. A leftover keeps its status, so `sort` is still
 * a filter after it has closed its input.
 */
function statusesOf(phase: Sweeping, leftovers: readonly Leftover[], origin: Origin): Record<number, LeftoverStatus> {
  const statuses: Record<number, LeftoverStatus> = {};
  for (const leftover of leftovers) {
    const { pid, parent, isInGroup, isDetached } = leftover;
    const initial = (): LeftoverStatus | undefined => {
      if (phase.groupSignal !== undefined && isInGroup && wasReachedBy(leftover, phase.groupSignal)) return 'stopping';
      if (statuses[parent] === 'terminated') return undefined;
      return isFilter(leftover, origin) || (statuses[parent] === 'filter' && !isDetached) ? 'filter' : undefined;
    };
    const status = phase.statuses[pid] ?? initial();
    if (status) statuses[pid] = status;
  }
  return statuses;
}

/** The leftovers that still need a TERM. Descendants of a filter or a stopping process do its work, and get none. */
function needingTerm({ statuses }: Sweeping, leftovers: readonly Leftover[]): Leftover[] {
  const covered = new Set<number>();
  for (const { pid, parent } of leftovers) if (statuses[pid] || covered.has(parent)) covered.add(pid);
  return leftovers.filter(({ pid }) => !covered.has(pid));
}

/** The filters that will see the end of their input. A filter that a daemon writes to lives as long as the daemon. */
function finiteFilters(leftovers: readonly Leftover[], statuses: Sweeping['statuses']): Leftover[] {
  const lasting = new Set(leftovers.map(({ pid }) => pid).filter((pid) => statuses[pid] !== 'filter'));
  for (const pid of lasting)
    for (const other of leftovers) if (other.parent === pid || other.writers.includes(pid)) lasting.add(other.pid);
  return leftovers.filter(({ pid }) => !lasting.has(pid));
}

/** The pipe in `echo y | server &` was never the child's output, but the pipe in `mkfifo p; gzip <p &` may be. */
function isFilter(leftover: Leftover, { ignoredSignals }: Origin): boolean {
  // If the wrapper itself ignores INT and QUIT, every descendant inherits that, so it does not mark a background job.
  const canDetectJobs = !(ignoredSignals.includes(SIGINT) && ignoredSignals.includes(SIGQUIT));
  const { readsPipe } = leftover;
  return readsPipe === 'named' || (readsPipe === 'stdin' && !(canDetectJobs && isBackgroundJob(leftover)));
}

/**
 * Whether a signal to the process group had an effect on this leftover. A script's `server &` never gets Ctrl-C. An app
 * that ignores INT but not QUIT did get it, and may be ignoring INT while it cleans up.
 */
function wasReachedBy(leftover: Leftover, signal: number): boolean {
  if (signal === SIGINT || signal === SIGQUIT) return !isBackgroundJob(leftover);
  if (HARMLESS_UNLESS_CAUGHT.includes(signal)) return hasSignal(leftover.caughtSignals, signal);
  return signal === SIGTERM || !hasSignal(leftover.ignoredSignals, signal);
}

/** A shell script starts each `command &` with INT and QUIT ignored. */
function isBackgroundJob({ ignoredSignals }: Leftover): boolean {
  return hasSignal(ignoredSignals, SIGINT) && hasSignal(ignoredSignals, SIGQUIT);
}

function hasSignal(mask: number, signal: number): boolean {
  return signal < 32 && (mask & (1 << (signal - 1))) !== 0;
}
