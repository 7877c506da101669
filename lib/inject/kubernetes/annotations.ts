import type { Field } from './field.js';

export const PREFIX = 'epitaph/';

export function ourAnnotations(object: Field): Field[] {
  const annotations = object.get('metadata', 'annotations');
  const keys = annotations.keys().filter((key) => key.startsWith(PREFIX));
  return keys.map((key) => annotations.get(key));
}
