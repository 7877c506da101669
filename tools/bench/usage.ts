import { readdirSync, readFileSync } from 'node:fs';
import type { Subject } from './stage.js';

/** How long after its child has started a wrapper is measured. */
export const SETTLE_MS = 1000;

export interface Usage {
  /** RssAnon + RssShmem: what no other process shares, and the kernel cannot drop. */
  privateMiB: number;
  residentMiB: number;
  wakeUps: number;
  cpuMs: number;
}

export const readProc = (path: string): string => readFileSync(`/proc/${path}`, 'utf8');
const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

export function childrenOf(pid: number): number[] {
  return readProc(`${pid}/task/${pid}/children`).split(' ').filter(Boolean).map(Number);
}

/** As paths under /proc. */
export function threadsOf(pids: readonly number[]): string[] {
  return pids.flatMap((pid) => readdirSync(`/proc/${pid}/task`).map((thread) => `${pid}/task/${thread}`));
}

export function sumField(paths: readonly (number | string)[], name: string, file = 'status'): number {
  return sum(
    paths.map((path) => Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(readProc(`${path}/${file}`))?.[1])),
  );
}

export function privateMiBOf(pids: readonly number[]): number {
  return (sumField(pids, 'RssAnon') + sumField(pids, 'RssShmem')) / 1024;
}

export function cpuMsOf(pids: readonly number[]): number {
  return sum(threadsOf(pids).map((thread) => parseInt(readProc(`${thread}/schedstat`)))) / 1e6;
}

export function supervisorOf({ process: { pid = 0 } }: Subject): number | undefined {
  return childrenOf(pid).find((it) => readProc(`${it}/comm`) === 'supervisor\n');
}

/** Summed over the wrapper's own processes and their threads, and not over the child's. */
export function usageOf(subject: Subject): Usage {
  const pids = [subject.process.pid, supervisorOf(subject)].filter((id) => id !== undefined);
  return {
    privateMiB: privateMiBOf(pids),
    residentMiB: sumField(pids, 'VmRSS') / 1024,
    wakeUps: sumField(threadsOf(pids), 'voluntary_ctxt_switches'),
    cpuMs: cpuMsOf(pids),
  };
}
