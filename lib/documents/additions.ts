import { type Data, isMapping } from './data.js';

/** Items to add to a list, which is made if it is missing. */
export interface Addition {
  /** From the root of the document. All but the last step exist. */
  path: readonly (string | number)[];
  at: 'start' | 'end';
  items: Data[];
}

/** By the key or index that they lie under, with their paths counted from there. */
export function byStep(additions: readonly Addition[]): Map<string, Addition[]> {
  const groups = new Map<string, Addition[]>();
  for (const { path, ...rest } of additions) {
    if (path.length === 0) continue;
    const step = String(path[0]);
    groups.set(step, groups.get(step) ?? []);
    groups.get(step)?.push({ ...rest, path: path.slice(1) });
  }
  return groups;
}

export function withAdditions(data: Data | undefined, additions: readonly Addition[]): Data {
  if (data !== undefined && additions.length === 0) return data;
  const below = byStep(additions);
  if (isMapping(data)) {
    const changed = [...below].map(([key, deeper]) => [key, withAdditions(data[key], deeper)] as const);
    return { ...data, ...Object.fromEntries(changed) };
  }
  const items = Array.isArray(data) ? data.map((item, index) => withAdditions(item, below.get(`${index}`) ?? [])) : [];
  return [...itemsAt('start', additions), ...items, ...itemsAt('end', additions)];
}

export function itemsAt(end: Addition['at'], additions: readonly Addition[]): Data[] {
  return additions.filter(({ path, at }) => path.length === 0 && at === end).flatMap(({ items }) => items);
}
