import type { Mapping } from '../../documents/data.js';
import type { Value } from '../../documents/value.js';
import { type Container, field, type Warn } from './workloads.js';

const MIB = 2 ** 20;
const SMALLEST_MEMORY_MIB = 32;
const SMALLEST_STORAGE_MIB = 160;
const PREFIXES = 'KMGTPE';

export function warnOfLimits(wrapped: readonly Container[], all: readonly Container[], warn: Warn): void {
  for (const { name, value } of wrapped) {
    const limit = field(value, 'resources', 'limits', 'memory');
    if (bytesOf(limit) < SMALLEST_MEMORY_MIB * MIB) {
      warn(
        limit,
        `the memory limit of ${name}, ${limit.text()}, is too small: the wrapper takes about 20Mi of it. Raise it to ${SMALLEST_MEMORY_MIB}Mi or more`,
      );
    }
  }
  // The kubelet evicts a pod whose emptyDirs outgrow the sum of these.
  const storage = all
    .map(({ value }) => field(value, 'resources', 'limits', 'ephemeral-storage'))
    .filter(({ isEmpty }) => !isEmpty);
  if (storage[0] && storage.reduce((sum, limit) => sum + bytesOf(limit), 0) < SMALLEST_STORAGE_MIB * MIB) {
    warn(
      storage[0],
      `the pod's ephemeral-storage limits are too small: the executable takes about 120Mi of them. Raise their sum to ${SMALLEST_STORAGE_MIB}Mi or more`,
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
      const amount = field(keystone.value, 'resources', kind, name).optionalText();
      return amount === undefined ? [] : [[name, amount] as const];
    });
    if (amounts.length > 0) resources[kind] = Object.fromEntries(amounts);
  }
  return resources;
}

/** NaN unless it is a quantity. */
function bytesOf(quantity: Value): number {
  const [, number, prefix, binary] = /^(\+?[\d.]+(?:[eE][+-]?\d+)?)(?:([mkKMGTPE])(i?))?$/.exec(quantity.text()) ?? [];
  if (prefix === undefined) return Number(number);
  if (prefix === 'm') return Number(number) / 1000;
  return Number(number) * (binary ? 1024 : 1000) ** (PREFIXES.indexOf(prefix.toUpperCase()) + 1);
}
