import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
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

const read = (path: string): string => readFileSync(`/proc/${path}`, 'utf8');

/** The released version's has another name, and is known by running the same file as its init. */
export function supervisorOf({ process: { pid = 0 } }: Subject): number | undefined {
  const program = (id: number): string => readlinkSync(`/proc/${id}/exe`);
  const children = read(`${pid}/task/${pid}/children`).split(' ').filter(Boolean).map(Number);
  return children.find((child) => read(`${child}/comm`) === 'supervisor\n' || program(child) === program(pid));
}

/** Summed over the wrapper's own processes and their threads, and not over the child's. */
export function usageOf(subject: Subject): Usage {
  const processes = [subject.process.pid, supervisorOf(subject)].filter((id) => id !== undefined).map(String);
  const threads = processes.flatMap((id) => readdirSync(`/proc/${id}/task`).map((thread) => `${id}/task/${thread}`));
  const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
  const field = (paths: string[], name: string): number =>
    sum(paths.map((path) => Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(read(`${path}/status`))?.[1])));
  return {
    privateMiB: (field(processes, 'RssAnon') + field(processes, 'RssShmem')) / 1024,
    residentMiB: field(processes, 'VmRSS') / 1024,
    wakeUps: field(threads, 'voluntary_ctxt_switches'),
    cpuMs: sum(threads.map((thread) => parseInt(read(`${thread}/schedstat`)))) / 1e6,
  };
}
