// One thread plans every pod, and whoever may create a pod chooses its size. So a monstrous one is refused.
import { now } from '../../io/clock.js';
import { ourAnnotations } from '../kubernetes/annotations.js';
import type { Field } from '../kubernetes/field.js';
import { expandInProbe, readVariables } from '../kubernetes/variables.js';
import type { Workload } from '../kubernetes/workloads.js';

export const MAX_ITEMS = 10_000;
const MAX_SETTINGS_LENGTH = 16 * 1024;
const MAX_COMMANDS_LENGTH = 64 * 1024;
/** Kubernetes' own limit, which the API server checks only after we have answered. */
const MAX_NAME_LENGTH = 63;
/** A usual pod takes about a millisecond. Processor time does not grow when the node is busy. */
const MAX_PROCESSOR_MS = 1000;
/** Asking for the processor time is a system call, which a usual pod is spared. */
const SUSPICIOUS_MS = 50;
const READS_PER_LOOK = 16;

const HANDLERS = [['startupProbe'], ['readinessProbe'], ['livenessProbe'], ['lifecycle', 'preStop']];

export const TOO_LARGE = 'make it smaller, or put it through epitaph inject';

export function checkSize(workload: Workload): void {
  checkNameLengths(workload);
  checkSettingsLength(workload);
  checkCommandsLength(workload);
}

/** Options are parsed in one go, which a `Stopwatch` cannot interrupt. */
function checkSettingsLength({ template, containers, nativeSidecars }: Workload): void {
  let length = 0;
  const count = (where: Field, name: string, text = ''): void => {
    length += name.length + text.length;
    if (length > MAX_SETTINGS_LENGTH) where.refuse(`the pod's settings for epitaph are over 16 KiB: ${TOO_LARGE}`);
  };
  for (const annotation of ourAnnotations(template)) count(annotation, String(annotation.step), annotation.text());
  for (const { value } of [...containers, ...nativeSidecars]) {
    for (const { where, name, text } of readVariables(value).values()) count(where, name, text);
  }
}

/** They become options, and a few `$(NAME)` in a small pod can make them long enough to fill the webhook's memory. */
function checkCommandsLength({ containers, nativeSidecars }: Workload): void {
  let length = 0;
  for (const { value } of [...containers, ...nativeSidecars]) {
    for (const keys of HANDLERS) {
      const handler = value.get(...keys);
      if (handler.isEmpty) continue;
      const words = handler.get('exec', 'command').texts();
      if (words.length > 0) length += expandInProbe(words, value).join(' ').length;
      if (length > MAX_COMMANDS_LENGTH)
        handler.refuse(`the commands of the pod's probes and hooks are over 64 KiB: ${TOO_LARGE}`);
    }
  }
}

/** A misspelt annotation is compared with every name, which a `Stopwatch` cannot interrupt either. */
function checkNameLengths({ containers, nativeSidecars }: Workload): void {
  const long = [...containers, ...nativeSidecars].find(({ name }) => name.length > MAX_NAME_LENGTH);
  long?.value.get('name').refuse(`this has more than ${MAX_NAME_LENGTH} characters: shorten it`);
}

/** Times each stretch in which the planner reads one pod and nothing else runs. */
export class Stopwatch {
  #reads = 0;
  #stretch: { start: number; usage?: NodeJS.CpuUsage } | undefined;

  countRead(where: Field): void {
    if (++this.#reads % READS_PER_LOOK !== 0) return;
    if (!this.#stretch) queueMicrotask(() => (this.#stretch = undefined));
    const stretch = (this.#stretch ??= { start: now() });
    if (now() - stretch.start < SUSPICIOUS_MS) return;
    if (process.cpuUsage((stretch.usage ??= process.cpuUsage())).user > MAX_PROCESSOR_MS * 1000) {
      where.refuse(`the pod takes over a second to plan: ${TOO_LARGE}`);
    }
  }
}
