// The kernel gives PID 1 a signal only if it has a handler, or its first thread blocks the signal or waits for it.
import { readlinkSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { attempt } from '../../io/attempt.js';
import { now } from '../../io/clock.js';
import type { Disposition } from '../child.js';
import { hasOwnProcfs, readProc } from './procfs.js';

/** A container that has used up its share of the processor stands still for up to 100 ms at a time. */
const PATIENCE_MS = 500;
/** A busy server sleeps only for moments, so it takes many looks to find it asleep. */
const LOOK_EVERY_MS = 1;
/** The kernel says 0 for a thread that is not asleep, and to a reader of another user. Some name only the scheduler. */
const NO_PLACE = /^(0?$|_*(schedule|switch_to))/;

interface Look {
  isCaught: boolean;
  isBlocked: boolean;
  isAsleep: boolean;
  /** How often the thread has gone to sleep. */
  sleeps: string | undefined;
}

/**
 * One look at the mask may mislead. sigtimedwait unblocks its signals until the thread runs again, and a shell blocks all
 * while it forks. So the mask counts only if the thread has stayed in one sleep, or has worked with no sleep.
 */
export async function dispositionOf(pid: number, signal: number): Promise<Disposition> {
  if (!hasOwnProcfs()) return 'unknown';
  const read = (file: string): string => readProc(`/proc/${pid}/task/${pid}/${file}`);
  let last: { look: Look; ticks: number } | undefined;
  for (const deadline = now() + PATIENCE_MS; now() < deadline; await pause(LOOK_EVERY_MS)) {
    const [stat = '', first = '', place = '', second = ''] = ['stat', 'status', 'wchan', 'status'].map(read);
    const [before, look] = [parseStatus(first, signal), parseStatus(second, signal)];
    if (!before || !look) break;
    if (look.isCaught && isNode(pid)) return 'raised-again';
    if (look.isCaught || place.includes('sigtimedwait')) return 'handled';
    const hasSlept = isUnchanged(before, look) && (look.isBlocked ? look.isAsleep : !NO_PLACE.test(place));
    const hasWorked = last && isUnchanged(last.look, look) && ticksIn(stat) > last.ticks;
    if (hasSlept || hasWorked) return look.isBlocked ? 'handled' : 'unhandled';
    last = { look, ticks: ticksIn(read('stat')) };
  }
  return 'unknown';
}

/** Node has a handler even if its script has none. */
function isNode(pid: number): boolean {
  return /\/node(js|\d*)( \(deleted\))?$/.test(attempt(() => readlinkSync(`/proc/${pid}/exe`)) ?? '');
}

function isUnchanged(before: Look, after: Look): boolean {
  return before.sleeps === after.sleeps && before.isBlocked === after.isBlocked;
}

/** Undefined if the thread has gone, or /proc shows no masks. */
function parseStatus(status: string, signal: number): Look | undefined {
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
