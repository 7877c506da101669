import type { Data } from '../../documents/data.js';
import { byStep, type Edit, itemsAt, ownEdits, withEdits, withListsSet } from '../../documents/edits.js';
import type { Field } from '../kubernetes/field.js';

interface Operation {
  op: 'add';
  path: string;
  value: Data;
}

/** The text of a JSON Patch (RFC 6902) that makes these edits. */
export function jsonPatch(root: Field, edits: readonly Edit[]): string {
  return JSON.stringify(operationsAt(root, '', edits));
}

/** What lies within a list's items comes first, while the indexes are still the original ones. */
function operationsAt(field: Field, path: string, edits: readonly Edit[]): Operation[] {
  const add = (at: string, value: Data): Operation => ({ op: 'add', path: at, value });
  // To add a member that exists is to replace it.
  if (field.isEmpty || ownEdits('set', edits).length > 0) return [add(path, withEdits(undefined, edits))];
  const items = field.isList ? field.items() : undefined;
  return [
    ...[...byStep(withListsSet(edits, (key) => field.get(key).toData()))].flatMap(([step, deeper]) => {
      const escaped = step.replaceAll('~', '~0').replaceAll('/', '~1');
      return operationsAt(items?.[Number(step)] ?? field.get(step), `${path}/${escaped}`, deeper);
    }),
    ...itemsAt('start', edits).map((item, index) => add(`${path}/${index}`, item)),
    ...itemsAt('end', edits).map((item) => add(`${path}/-`, item)),
  ];
}
