// One thread plans every pod, and whoever may create a pod chooses its size. So a monstrous one is refused.
import { ourAnnotations } from '../kubernetes/annotations.js';
import type { Field } from '../kubernetes/field.js';
import { readVariables } from '../kubernetes/variables.js';
import type { Workload } from '../kubernetes/workloads.js';

export const MAX_ITEMS = 10_000;
const MAX_SETTINGS_LENGTH = 16 * 1024;
/** A usual pod takes about a millisecond. Processor time does not grow when the node is busy. */
const MAX_PROCESSOR_MS = 1000;
/** Asking for the processor time is a system call, which a usual pod is spared. */
const SUSPICIOUS_MS = 50;
const READS_PER_LOOK = 16;

export const TOO_LARGE = 'make it smaller, or put it through epitaph inject';

/** Options are parsed in one go, which a `Stopwatch` cannot interrupt. */
export function checkSettingsLength({ template, containers }: Workload): void {
  let length = 0;
  const count = (where: Field, name: string, text = ''): void => {
    length += name.length + text.length;
    if (length > MAX_SETTINGS_LENGTH) where.refuse(`the pod's settings for epitaph are over 16 KiB: ${TOO_LARGE}`);
  };
  for (const annotation of ourAnnotations(template)) count(annotation, String(annotation.step), annotation.text());
  for (const { value } of containers) {
    for (const { where, name, text } of readVariables(value).values()) count(where, name, text);
  }
}

/** Times each stretch in which the planner reads one pod and nothing else runs. */
export class Stopwatch {
  #reads = 0;
  #stretch: { start: number; usage?: NodeJS.CpuUsage } | undefined;

  countRead(where: Field): void {
    if (++this.#reads % READS_PER_LOOK !== 0) return;
    if (!this.#stretch) queueMicrotask(() => (this.#stretch = undefined));
    const stretch = (this.#stretch ??= { start: performance.now() });
    if (performance.now() - stretch.start < SUSPICIOUS_MS) return;
    if (process.cpuUsage((stretch.usage ??= process.cpuUsage())).user > MAX_PROCESSOR_MS * 1000) {
      where.refuse(`the pod takes over a second to plan: ${TOO_LARGE}`);
    }
  }
}
