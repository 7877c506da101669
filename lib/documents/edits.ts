import { type Data, isMapping, type Mapping } from './data.js';

export type Path = readonly (string | number)[];

/**
 * A change to a document. Every path counts from the root of the document as it was before any edit,
 * and mappings that are missing on the way are made.
 */
export type Edit =
  /** Adds items to a list, and makes the list if it is missing. */
  | { op: 'insert'; path: Path; at: 'start' | 'end'; items: Data[] }
  | { op: 'set'; path: Path; value: Data }
  /** Fills some lists of a mapping anew, with their own edited items and with new items. */
  | { op: 'arrange'; path: Path; lists: Arrangement };

/** One place in an arranged list. It holds an existing item of one of the lists, or a new item. */
export type Slot = { list: string; index: number } | { item: Data };
/** The slots of each list, by its key. Every list that a slot takes an item from has to be included. */
export type Arrangement = Readonly<Record<string, readonly Slot[]>>;

/** Groups edits by the first step of their paths, and removes that step. */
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

/** The edits of one kind that change the value itself, and not something inside it. */
export function ownEdits<Op extends Edit['op']>(op: Op, edits: readonly Edit[]): (Edit & { op: Op })[] {
  return edits.filter((edit): edit is Edit & { op: Op } => edit.op === op && edit.path.length === 0);
}

export function itemsAt(end: 'start' | 'end', edits: readonly Edit[]): Data[] {
  return ownEdits('insert', edits).flatMap(({ at, items }) => (at === end ? items : []));
}

/** The data after the edits. The original is not changed, and shares its unedited parts with the result. */
export function withEdits(data: Data, edits: readonly Edit[]): Data {
  if (edits.length === 0) return data;
  const [set] = ownEdits('set', edits);
  if (set) return set.value;
  const below = byStep(edits);
  const [arrange] = ownEdits('arrange', edits);
  if (!Array.isArray(data) && (below.size > 0 || arrange)) {
    const mapping = isMapping(data) ? data : {};
    const changed = [...below].map(([key, deeper]) => [key, withEdits(mapping[key] ?? null, deeper)] as const);
    const edited = { ...mapping, ...Object.fromEntries(changed) };
    const itemIn = (slot: Slot): Data[] =>
      'item' in slot ? [slot.item] : (edited[slot.list] as Data[]).slice(slot.index, slot.index + 1);
    const lists = Object.entries(arrange?.lists ?? {}).map(([key, slots]) => [key, slots.flatMap(itemIn)] as const);
    return { ...edited, ...Object.fromEntries(lists) };
  }
  const items = Array.isArray(data) ? data.map((item, index) => withEdits(item, below.get(`${index}`) ?? [])) : [];
  return [...itemsAt('start', edits), ...items, ...itemsAt('end', edits)];
}

/** Replaces a mapping's `arrange` edit with a `set` for each of its lists. `read` gives the present value of a key. */
export function withListsSet(edits: readonly Edit[], read: (key: string) => Data): readonly Edit[] {
  const [arrange] = ownEdits('arrange', edits);
  if (!arrange) return edits;
  const keys = Object.keys(arrange.lists);
  const isOfLists = (edit: Edit): boolean => edit === arrange || keys.includes(String(edit.path[0]));
  const lists = withEdits(Object.fromEntries(keys.map((key) => [key, read(key)])), edits.filter(isOfLists));
  return [
    ...edits.filter((edit) => !isOfLists(edit)),
    ...Object.entries(lists as Mapping).map(([key, value]): Edit => ({ op: 'set', path: [key], value })),
  ];
}
