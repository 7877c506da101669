// Writes an override as short YAML: what services share is said once, under an anchor.
import { isDeepStrictEqual } from 'node:util';
import { Document, isCollection, isScalar, visit } from 'yaml';
import { printable } from '../../log/text.js';
import type { Override } from './plan.js';

type Keys = Record<string, unknown>;

const ON_ONE_LINE = ['entrypoint', 'command', 'profiles', 'healthcheck', 'deploy', 'build'];

export function formatOverride({ services, volumes }: Override): string {
  // The trip through JSON drops what is undefined, and leaves no two parts that are the same object.
  const all = JSON.parse(JSON.stringify(services)) as Record<string, Keys>;
  const names = Object.keys(all);
  const list = Object.values(all);
  const anchors = new Map<string, unknown>();
  for (const keys of list.filter((one) => one.volumes)) {
    const text = JSON.stringify(keys.volumes);
    keys.volumes = anchors.get(text) ?? keys.volumes;
    anchors.set(text, keys.volumes);
  }
  const wrapped = list.filter((keys) => keys.environment);
  const variables = factorOut(wrapped.map((keys) => keys.environment as Keys));
  wrapped.forEach((keys, place) => (keys.environment = variables[place]));
  const own = names.filter((name) => all[name]?.attach === false);
  factorOut(own.map((name) => all[name] ?? {})).forEach((keys, place) => (all[own[place] ?? ''] = keys));

  // YAML 1.1 has merge keys, and puts quotes round `no` and `1:30`, which some readers would not take for text.
  const document = new Document({ services: all, volumes }, { version: '1.1', anchorPrefix: 'shared' });
  visit(document, {
    Collection(_, node, path) {
      const keys = path.flatMap((step) => ('key' in step && isScalar(step.key) ? String(step.key.value) : []));
      const [key = '', parent = ''] = keys.filter((one, place) => place > 1 && one !== '<<').reverse();
      const isMount = key === 'volumes' && isCollection(path.at(-1));
      if (ON_ONE_LINE.includes(key) || parent === 'depends_on' || isMount) node.flow = true;
    },
    Scalar(_, scalar) {
      if (typeof scalar.value === 'string' && printable(scalar.value) !== scalar.value) scalar.type = 'QUOTE_DOUBLE';
    },
  });
  const text = document.toString({ lineWidth: 0, flowCollectionPadding: false, doubleQuotedAsJSON: true });
  return text.split('\n').map(printable).join('\n');
}

/** Gives each mapping again, with the entries that all of them have under one merge key. */
function factorOut(mappings: readonly Keys[]): readonly Keys[] {
  const isShared = ([key, value]: [string, unknown]): boolean =>
    key !== 'volumes' && mappings.every((other) => isDeepStrictEqual(other[key], value));
  const shared = Object.fromEntries(Object.entries(mappings[0] ?? {}).filter(isShared));
  if (mappings.length < 2 || Object.keys(shared).length < 2) return mappings;
  return mappings.map((keys) => ({
    '<<': shared,
    ...Object.fromEntries(Object.entries(keys).filter((entry) => !isShared(entry))),
  }));
}
