import { type Data, isMapping } from './data.js';

export type Path = readonly (string | number)[];

/**
 * A change to a document. Every path counts from the root of the document as it was before any edit,
 * and mappings that are missing on the way are made.
 */
export type Edit =
  /** Adds to a list, which is made if it is missing. */
  | { op: 'insert'; path: Path; at: 'start' | 'end'; items: Data[] }
  | { op: 'set'; path: Path; value: Data }
  /** `order` holds the list's indexes, as they are to follow each other. */
  | { op: 'reorder'; path: Path; order: number[] };

/** By the key or index that they lie under, with their paths counted from there. */
export function byStep(edits: readonly Edit[]): Map<string, Edit[]> {
  const groups = new Map<string, Edit[]>();
  for (const edit of edits) {
    if (edit.path.length === 0) continue;
    const step = String(edit.path[0]);
    groups.set(step, groups.get(step) ?? []);
    groups.get(step)?.push({ ...edit, path: edit.path.slice(1) });
  }
  return groups;
}

/** The edits of one kind that are to the value itself, not to something in it. */
export function ownEdits<Op extends Edit['op']>(op: Op, edits: readonly Edit[]): (Edit & { op: Op })[] {
  return edits.filter((edit): edit is Edit & { op: Op } => edit.op === op && edit.path.length === 0);
}

export function itemsAt(end: 'start' | 'end', edits: readonly Edit[]): Data[] {
  return ownEdits('insert', edits).flatMap(({ at, items }) => (at === end ? items : []));
}

export function withEdits(data: Data | undefined, edits: readonly Edit[]): Data {
  if (data !== undefined && edits.length === 0) return data;
  const [set] = ownEdits('set', edits);
  if (set) return set.value;
  const below = byStep(edits);
  if (!Array.isArray(data) && below.size > 0) {
    const mapping = isMapping(data) ? data : {};
    const changed = [...below].map(([key, deeper]) => [key, withEdits(mapping[key], deeper)] as const);
    return { ...mapping, ...Object.fromEntries(changed) };
  }
  const items = Array.isArray(data) ? data.map((item, index) => withEdits(item, below.get(`${index}`) ?? [])) : [];
  const ordered = ownEdits('reorder', edits)[0]?.order.flatMap((index) => items.slice(index, index + 1)) ?? items;
  return [...itemsAt('start', edits), ...ordered, ...itemsAt('end', edits)];
}
