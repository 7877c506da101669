import type { Mapping } from '../../documents/data.js';
import type { Field, Warn } from './field.js';
import type { Container, Workload } from './workloads.js';

const MIB = 2 ** 20;
const WRAPPER_MIB = 20;
const SMALLEST_MEMORY_MIB = 32;
/** Below this the wrapper takes over a quarter of the limit, which was chosen for the app alone. */
const AMPLE_MEMORY_MIB = 4 * WRAPPER_MIB;
const SMALLEST_STORAGE_MIB = 160;
const PREFIXES = 'KMGTPE';

export function warnOfMemoryLimits(wrapped: readonly Container[], { spec }: Workload, warn: Warn): void {
  const check = (owner: Field, whose: string, wrappers: number): void => {
    const limit = owner.get('resources', 'limits', 'memory');
    if (!(bytesOf(limit) < wrappers * AMPLE_MEMORY_MIB * MIB)) return;
    const verdict = bytesOf(limit) < wrappers * SMALLEST_MEMORY_MIB * MIB ? 'is too small' : 'leaves little room';
    warn(
      limit,
      `the memory limit of ${whose}, ${limit.text()}, ${verdict}: ${wrappers > 1 ? 'each' : 'the'} wrapper takes about ${WRAPPER_MIB}Mi of it. Add ${wrappers * SMALLEST_MEMORY_MIB}Mi to what the app needs`,
    );
  };
  for (const { name, value } of wrapped) check(value, name, 1);
  check(spec, 'the pod', wrapped.length);
}

/** The kubelet evicts a pod whose emptyDirs outgrow the sum of its containers' limits. */
export function warnOfStorageLimits({ containers }: Workload, warn: Warn): void {
  const storage = containers
    .map(({ value }) => value.get('resources', 'limits', 'ephemeral-storage'))
    .filter(({ isEmpty }) => !isEmpty);
  if (storage[0] && storage.reduce((sum, limit) => sum + bytesOf(limit), 0) < SMALLEST_STORAGE_MIB * MIB) {
    warn(
      storage[0],
      `the pod's ephemeral-storage limits are too small for a copy of the executable: raise their sum to ${SMALLEST_STORAGE_MIB}Mi or more`,
    );
  }
}

/**
 * The init container takes the CPU and memory of a keystone. Whatever a ResourceQuota or a LimitRange asks, those
 * already meet it, and they change neither what the pod reserves nor its QoS class.
 */
export function installerResources(keystone: Container): Mapping {
  const resources: Mapping = {};
  for (const kind of ['requests', 'limits']) {
    const amounts = ['cpu', 'memory'].flatMap((name) => {
      const amount = keystone.value.get('resources', kind, name).optionalText();
      return amount === undefined ? [] : [[name, amount] as const];
    });
    if (amounts.length > 0) resources[kind] = Object.fromEntries(amounts);
  }
  return resources;
}

/** NaN unless it is a quantity. */
function bytesOf(quantity: Field): number {
  const [, number, prefix, binary] = /^(\+?[\d.]+(?:[eE][+-]?\d+)?)(?:([mkKMGTPE])(i?))?$/.exec(quantity.text()) ?? [];
  if (prefix === undefined) return Number(number);
  if (prefix === 'm') return Number(number) / 1000;
  return Number(number) * (binary ? 1024 : 1000) ** (PREFIXES.indexOf(prefix.toUpperCase()) + 1);
}
