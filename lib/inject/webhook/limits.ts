// One thread plans every pod, and whoever may create a pod chooses its size. So a pod that would hold up the others is
// denied.
import type { Field } from '../../documents/field.js';
import { now } from '../../io/time.js';
import { expandInProbe, readVariables } from '../kubernetes/variables.js';
import { ourAnnotations, type Workload } from '../kubernetes/workloads.js';

const MAX_ITEMS = 10_000;
const MAX_SETTINGS_LENGTH = 16 * 1024;
const MAX_COMMANDS_LENGTH = 64 * 1024;
/** Kubernetes' own limit, which the API server checks only after we have answered. */
const MAX_NAME_LENGTH = 63;
/** A usual pod takes about a millisecond. The limit is on processor time, which a busy node does not stretch. */
const MAX_PROCESSOR_MS = 1000;
/** Reading the processor time is a system call, so it starts only after planning has taken this long. */
const SUSPICIOUS_MS = 50;
const READS_PER_CHECK = 16;

const HANDLERS = [['startupProbe'], ['readinessProbe'], ['livenessProbe'], ['lifecycle', 'preStop']];

const TOO_LARGE = 'make it smaller, or put it through epitaph inject';

export function checkSize(workload: Workload): void {
  checkNameLengths(workload);
  checkSettingsLength(workload);
  checkCommandsLength(workload);
}

/** Options are parsed in one go, which `limitReads` cannot interrupt. */
function checkSettingsLength({ template, wrappable }: Workload): void {
  let length = 0;
  const count = (where: Field, name: string, text = ''): void => {
    length += name.length + text.length;
    if (length > MAX_SETTINGS_LENGTH) where.refuse(`the pod's settings for epitaph are over 16 KiB: ${TOO_LARGE}`);
  };
  for (const annotation of ourAnnotations(template)) count(annotation, String(annotation.step), annotation.text());
  for (const { value } of wrappable) {
    for (const { where, name, text } of readVariables(value).values()) count(where, name, text);
  }
}

/**
 * These commands become options, and a few `$(NAME)` in a small pod can make them long enough to fill the webhook's
 * memory.
 */
function checkCommandsLength({ wrappable }: Workload): void {
  let length = 0;
  for (const { value } of wrappable) {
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

/** A misspelt annotation is compared with every name, which `limitReads` cannot interrupt either. */
function checkNameLengths({ wrappable }: Workload): void {
  const long = wrappable.find(({ name }) => name.length > MAX_NAME_LENGTH);
  long?.value.get('name').refuse(`this has more than ${MAX_NAME_LENGTH} characters: shorten it`);
}

/**
 * Returns a check for each field that the planner reads of one pod. It refuses a long list, and planning that takes too
 * long.
 */
export function limitReads(): (field: Field) => void {
  let reads = 0;
  /** A stretch of planning in which nothing else runs. It ends when the planner awaits something. */
  let stretch: { start: number; usage?: NodeJS.CpuUsage } | undefined;
  return (field) => {
    if (Array.isArray(field.data) && field.data.length > MAX_ITEMS) {
      field.refuse(`this has more than ${MAX_ITEMS} items: ${TOO_LARGE}`);
    }
    if (++reads % READS_PER_CHECK !== 0) return;
    if (!stretch) queueMicrotask(() => (stretch = undefined));
    stretch ??= { start: now() };
    if (now() - stretch.start < SUSPICIOUS_MS) return;
    if (process.cpuUsage((stretch.usage ??= process.cpuUsage())).user > MAX_PROCESSOR_MS * 1000) {
      field.refuse(`the pod takes over a second to plan: ${TOO_LARGE}`);
    }
  };
}
