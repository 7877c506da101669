import { type Data, toJson } from '../../documents/data.js';
import { type Arrangement, byStep, type Edit, itemsAt, ownEdits, withEdits } from '../../documents/edits.js';
import type { Field } from '../../documents/field.js';

type Operation =
  | { op: 'add' | 'replace'; path: string; value: Data }
  | { op: 'move'; from: string; path: string }
  | { op: 'remove'; path: string };

/** The text of a JSON Patch (RFC 6902) that makes these edits. */
export function jsonPatch(root: Field, edits: readonly Edit[]): string {
  return toJson(operationsAt(root, '', edits));
}

/** The edits inside a list's items come first, while the indexes are still the original ones. */
function operationsAt(field: Field, path: string, edits: readonly Edit[]): Operation[] {
  const add = (at: string, value: Data): Operation => ({ op: 'add', path: at, value });
  if (field.isEmpty || ownEdits('set', edits).length > 0) {
    // `add` replaces the value of a key, but it would push a list's item aside.
    return [{ op: field.parent?.isList ? 'replace' : 'add', path, value: withEdits(null, edits) }];
  }
  const items = field.isList ? field.items() : undefined;
  return [
    ...[...byStep(edits)].flatMap(([step, deeper]) => {
      const escaped = step.replaceAll('~', '~0').replaceAll('/', '~1');
      return operationsAt(items?.[Number(step)] ?? field.get(step), `${path}/${escaped}`, deeper);
    }),
    ...ownEdits('arrange', edits).flatMap(({ lists }) => movesOf(field, path, lists)),
    ...itemsAt('start', edits).map((item, index) => add(`${path}/${index}`, item)),
    ...itemsAt('end', edits).map((item) => add(`${path}/-`, item)),
  ];
}

/** Fills each list from its start, and then removes the items that are left over at its end. */
function movesOf(mapping: Field, path: string, lists: Arrangement): Operation[] {
  const keys = Object.keys(lists);
  const current = new Map(
    keys.map((key) => [
      key,
      mapping
        .get(key)
        .items()
        .map((_, index) => `${key}/${index}`),
    ]),
  );
  const operations = keys
    .filter((key) => mapping.get(key).isEmpty)
    .map((key): Operation => ({ op: 'add', path: `${path}/${key}`, value: [] }));
  for (const [key, items] of current) {
    lists[key]?.forEach((slot, index) => {
      const to = `${path}/${key}/${index}`;
      if ('item' in slot) operations.push({ op: 'add', path: to, value: slot.item });
      else {
        const source = current.get(slot.list) ?? [];
        const place = source.indexOf(`${slot.list}/${slot.index}`);
        const from = `${path}/${slot.list}/${place}`;
        source.splice(place, 1);
        if (from !== to) operations.push({ op: 'move', from, path: to });
      }
      items.splice(index, 0, 'placed');
    });
  }
  for (const [key, items] of current) {
    const length = lists[key]?.length ?? 0;
    operations.push(...items.slice(length).map((): Operation => ({ op: 'remove', path: `${path}/${key}/${length}` })));
  }
  return operations;
}
