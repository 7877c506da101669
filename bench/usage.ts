import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import type { Subject } from './subjects.js';

export interface Usage {
  /** RssAnon + RssShmem: what no other process shares, and the kernel cannot drop. */
  privateMiB: number;
  residentMiB: number;
  wakeUps: number;
  cpuMs: number;
}

/** Summed over the wrapper's processes and their threads. The child runs another program, and is left out. */
export function usageOf({ process: { pid = 0 } }: Subject): Usage {
  const read = (path: string): string => readFileSync(`/proc/${path}`, 'utf8');
  const program = (id: string | number): string => readlinkSync(`/proc/${id}/exe`);
  const children = read(`${pid}/task/${pid}/children`).split(' ').filter(Boolean);
  const processes = [String(pid), ...children.filter((child) => program(child) === program(pid))];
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
