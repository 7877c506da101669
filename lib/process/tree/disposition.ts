// The kernel gives PID 1 a signal only if it has a handler, or its first thread blocks the signal or waits for it.
import { readlinkSync } from 'node:fs';
import { now, pause } from '../../io/time.js';
import { attempt } from '../../log/errors.js';
import type { Disposition } from '../child.js';
import { hasOwnProcfs, readProc } from './procfs.js';

/** This is long because a container that has used up its processor quota is frozen for up to 100 ms at a time. */
const TIMEOUT_MS = 500;
/** A busy server sleeps only for moments, so it takes many samples to find it asleep. */
const SAMPLE_EVERY_MS = 1;
/**
 * Matches a wchan that says nothing. It is 0 for a thread that is awake or belongs to another user, and some kernels
 * name only the scheduler.
 */
const UNKNOWN_WCHAN = /^(0?$|_*(schedule|switch_to))/;

interface Sample {
  isCaught: boolean;
  isBlocked: boolean;
  isAsleep: boolean;
  /** How often the thread has gone to sleep. */
  sleeps: string | undefined;
}

/**
 * One sample of the signal mask may mislead. sigtimedwait unblocks its signals until the thread runs again, and a shell
 * blocks all signals while it forks. So the mask counts only if the thread has stayed in one sleep, or has worked
 * without sleeping.
 */
export async function dispositionOf(pid: number, signal: number): Promise<Disposition> {
  if (!hasOwnProcfs()) return 'unknown';
  const read = (file: string): string => readProc(`/proc/${pid}/task/${pid}/${file}`);
  let last: { sample: Sample; ticks: number } | undefined;
  for (const deadline = now() + TIMEOUT_MS; now() < deadline; await pause(SAMPLE_EVERY_MS)) {
    const [stat = '', first = '', wchan = '', second = ''] = ['stat', 'status', 'wchan', 'status'].map(read);
    const [before, sample] = [parseStatus(first, signal), parseStatus(second, signal)];
    if (!before || !sample) break;
    if (sample.isCaught && isNode(pid)) return 'raised-again';
    if (sample.isCaught || wchan.includes('sigtimedwait')) return 'handled';
    const hasSlept = isUnchanged(before, sample) && (sample.isBlocked ? sample.isAsleep : !UNKNOWN_WCHAN.test(wchan));
    const hasWorked = last && isUnchanged(last.sample, sample) && ticksIn(stat) > last.ticks;
    if (hasSlept || hasWorked) return sample.isBlocked ? 'handled' : 'unhandled';
    last = { sample, ticks: ticksIn(read('stat')) };
  }
  return 'unknown';
}

/** Node has a handler even if its script has none. */
function isNode(pid: number): boolean {
  return /\/node(js|\d*)( \(deleted\))?$/.test(attempt(() => readlinkSync(`/proc/${pid}/exe`)) ?? '');
}

function isUnchanged(before: Sample, after: Sample): boolean {
  return before.sleeps === after.sleeps && before.isBlocked === after.isBlocked;
}

/** Returns undefined if the thread has gone, or if /proc shows no masks. */
function parseStatus(status: string, signal: number): Sample | undefined {
  const field = (name: string): string | undefined => new RegExp(`^${name}:\\s*(\\w+)`, 'm').exec(status)?.[1];
  const [caught, blocked] = [field('SigCgt'), field('SigBlk')];
  if (caught === undefined || blocked === undefined) return undefined;
  const has = (mask: string): boolean => ((BigInt(`0x${mask}`) >> BigInt(signal - 1)) & 1n) === 1n;
  return {
    isCaught: has(caught),
    isBlocked: has(blocked),
    isAsleep: field('State') === 'S',
    sleeps: field('voluntary_ctxt_switches'),
  };
}

/** The processor time that the thread has had. */
function ticksIn(stat: string): number {
  const [user, system] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(12, 14);
  return Number(user) + Number(system);
}
