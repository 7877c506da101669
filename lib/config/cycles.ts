/** A cycle of waits, with its first name repeated at the end. */
export function findCycle(waitsFor: ReadonlyMap<string, readonly string[]>): string[] | undefined {
  const cleared = new Set<string>();
  const search = (names: Iterable<string>, path: readonly string[]): string[] | undefined => {
    for (const name of names) {
      if (path.includes(name)) return [...path.slice(path.indexOf(name)), name];
      if (cleared.has(name)) continue;
      const cycle = search(waitsFor.get(name) ?? [], [...path, name]);
      if (cycle) return cycle;
      cleared.add(name);
    }
    return undefined;
  };
  return search(waitsFor.keys(), []);
}

/** Returns these names and every name that can be reached from them. */
export function reachableFrom(graph: ReadonlyMap<string, readonly string[]>, names: readonly string[]): Set<string> {
  const found = new Set(names);
  // A loop over a Set also visits what is added during the loop.
  for (const name of found) for (const next of graph.get(name) ?? []) found.add(next);
  return found;
}
