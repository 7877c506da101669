import { type Data, isMapping } from './data.js';

/** Items to add to a list, which is made if it is missing. */
export interface Addition {
  /** From the root of the document. All but the last step exist. */
  path: readonly (string | number)[];
  at: 'start' | 'end';
  items: Data[];
}

/** Those that lie under one key or index, with their paths counted from there. */
export function below(additions: readonly Addition[], step: string | number): Addition[] {
  return additions.filter(({ path }) => path[0] === step).map((one) => ({ ...one, path: one.path.slice(1) }));
}

export function keysOf(additions: readonly Addition[]): string[] {
  return [...new Set(additions.map(({ path }) => String(path[0])))];
}

export function withAdditions(data: Data | undefined, additions: readonly Addition[]): Data {
  if (data !== undefined && additions.length === 0) return data;
  if (isMapping(data)) {
    const changed = keysOf(additions).map((key) => [key, withAdditions(data[key], below(additions, key))] as const);
    return { ...data, ...Object.fromEntries(changed) };
  }
  const items = Array.isArray(data) ? data.map((item, index) => withAdditions(item, below(additions, index))) : [];
  return [...itemsAt('start', additions), ...items, ...itemsAt('end', additions)];
}

export function itemsAt(end: Addition['at'], additions: readonly Addition[]): Data[] {
  return additions.filter(({ path, at }) => path.length === 0 && at === end).flatMap(({ items }) => items);
}
