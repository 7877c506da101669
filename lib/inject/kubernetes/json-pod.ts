// The planner, for one Pod that an admission webhook is given.
import { type Data, jsonText } from '../../documents/data.js';
import { byStep, type Edit, itemsAt, ownEdits, withEdits } from '../../documents/edits.js';
import { Failure } from '../../log/errors.js';
import { type Field, JsonField, type Warn } from './field.js';
import type { ImageLookup } from './images.js';
import { planPod } from './pod.js';
import { ourAnnotations, requestFor } from './request.js';
import type { InjectSettings } from './settings.js';
import { workloadAt } from './workloads.js';

/** An operation of RFC 6902. */
export type PatchOperation = { op: 'add'; path: string; value: unknown } | { op: 'move'; from: string; path: string };

/** Each message starts with the path of the field that it is about. A refused pod has an empty patch. */
export interface PodPlan {
  patch: PatchOperation[];
  warnings: string[];
  refusal?: string;
}

/**
 * A pod with no annotation of ours is left alone. One that is already injected keeps its wrappers, whatever the
 * settings are now: containers that were added since are wrapped, and the order is put right again.
 */
export async function planJsonPod(pod: unknown, settings: InjectSettings, images?: ImageLookup): Promise<PodPlan> {
  const root = new JsonField(pod);
  const warnings = new Set<string>();
  const warn: Warn = (where, message) => void warnings.add(`${where.place}: ${message}`);
  try {
    if (ourAnnotations(root).length === 0) return { patch: [], warnings: [] };
    const workload = workloadAt(root, { value: root, kind: 'Pod' });
    const request = requestFor(workload, settings, warn);
    const edits = request ? await planPod(workload, request, { images, warn, onConflict: warn }) : [];
    return { patch: toPatch(root, '', edits), warnings: [...warnings] };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return { patch: [], warnings: [...warnings], refusal: error.message };
  }
}

/** What lies within a list's items comes first, while the indexes are still the original ones. */
function toPatch(field: Field, path: string, edits: readonly Edit[]): PatchOperation[] {
  const add = (at: string, data: Data): PatchOperation => ({
    op: 'add',
    path: at,
    value: JSON.parse(jsonText(data, '')),
  });
  // To add a member that exists is to replace it.
  if (field.isEmpty || ownEdits('set', edits).length > 0) return [add(path, withEdits(undefined, edits))];
  const items = field.isList ? field.items() : undefined;
  return [
    ...[...byStep(edits)].flatMap(([step, deeper]) => {
      const escaped = step.replaceAll('~', '~0').replaceAll('/', '~1');
      return toPatch(items?.[Number(step)] ?? field.get(step), `${path}/${escaped}`, deeper);
    }),
    ...ownEdits('reorder', edits).flatMap(({ order }) => toMoves(path, order)),
    ...itemsAt('start', edits).map((item, index) => add(`${path}/${index}`, item)),
    ...itemsAt('end', edits).map((item) => add(`${path}/-`, item)),
  ];
}

function toMoves(path: string, order: readonly number[]): PatchOperation[] {
  const current = order.map((_, index) => index);
  return order.flatMap((wanted, to) => {
    const from = current.indexOf(wanted);
    current.splice(to, 0, ...current.splice(from, 1));
    return from === to ? [] : [{ op: 'move', from: `${path}/${from}`, path: `${path}/${to}` }];
  });
}
