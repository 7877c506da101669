// What we add to a pod must not take from what the app was given, nor change the pod's QoS class.
import type { Mapping } from '../../documents/data.js';
import type { Edit } from '../../documents/edits.js';
import type { Field } from '../../documents/field.js';
import type { Container, Workload } from './workloads.js';

const MIB = 2 ** 20;
const WRAPPER_BYTES = 32 * MIB;
const EXECUTABLE_BYTES = 96 * MIB;
/** What our init containers ask for. */
const SMALL = { cpu: { text: '100m', amount: 0.1 }, memory: { text: '64Mi', amount: 64 * MIB } };
const PREFIXES = 'KMGTPE';

/** Raises the memory of the containers in which our executable will run. */
export function growMemory(containers: readonly Container[], { spec }: Workload): Edit[] {
  const forPod = ['requests', 'limits'].map((kind) => spec.get('resources', kind, 'memory'));
  return [
    ...containers.flatMap(({ value }) => growLimit(value, 'memory', WRAPPER_BYTES)),
    // The pod's own request may not be less than the sum of its containers'.
    ...(containers.length > 0 ? forPod.flatMap((amount) => grow(amount, containers.length * WRAPPER_BYTES)) : []),
  ];
}

/** The kubelet evicts a pod whose emptyDirs outgrow the sum of its containers' limits, so one limit is raised. */
export function growStorage({ wrappable }: Workload): Edit[] {
  const growths = wrappable.map(({ value }) => growLimit(value, 'ephemeral-storage', EXECUTABLE_BYTES));
  return growths.find((edits) => edits.length > 0) ?? [];
}

/**
 * Our init containers set the same kinds of amount as the given container, so they pass a quota that demands those.
 * Their limits equal their requests where that container's do, which keeps a pod Guaranteed.
 */
export function smallResources({ value }: Container): Mapping {
  const resources = { requests: {} as Mapping, limits: {} as Mapping };
  for (const [name, small] of Object.entries(SMALL)) {
    const [request, limit] = [value.get('resources', 'requests', name), value.get('resources', 'limits', name)];
    const asked = request.isEmpty ? limit : request;
    if (asked.isEmpty) continue;
    const isFixed = amountOf(asked) === amountOf(limit);
    // Too little processor time only slows the init container, but too little memory kills it.
    const least = name === 'memory' ? small.amount : 0;
    const isSmaller = amountOf(asked) < small.amount && !(isFixed && least > 0);
    resources.requests[name] = isSmaller ? asked.data : small.text;
    if (isFixed) resources.limits[name] = resources.requests[name];
    else if (!limit.isEmpty) resources.limits[name] = amountOf(limit) < least ? small.text : limit.data;
  }
  return Object.fromEntries(Object.entries(resources).filter(([, amounts]) => Object.keys(amounts).length > 0));
}

function growLimit(owner: Field, resource: string, bytes: number): Edit[] {
  const [request, limit] = [owner.get('resources', 'requests', resource), owner.get('resources', 'limits', resource)];
  return [...grow(limit, bytes), ...(amountOf(request) === amountOf(limit) ? grow(request, bytes) : [])];
}

/** Kubernetes takes a limit of 0 for none. */
function grow(quantity: Field, bytes: number): Edit[] {
  if (!(amountOf(quantity) > 0)) return [];
  const sum = Math.ceil(amountOf(quantity)) + bytes;
  return [{ op: 'set', path: quantity.path, value: sum % MIB === 0 ? `${sum / MIB}Mi` : `${Math.ceil(sum / 1024)}Ki` }];
}

/** NaN unless the field is a Kubernetes quantity, such as 64Mi or 100m. */
function amountOf(quantity: Field): number {
  const [, number, prefix, binary] = /^(\+?[\d.]+)([mkKMGTPE])(i?)$/.exec(quantity.text()) ?? [];
  if (prefix === undefined) return quantity.number() ?? NaN;
  if (prefix === 'm') return Number(number) / 1000;
  return Number(number) * (binary ? 1024 : 1000) ** (PREFIXES.indexOf(prefix.toUpperCase()) + 1);
}
