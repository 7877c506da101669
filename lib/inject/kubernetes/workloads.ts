import type { Value } from '../../documents/value.js';
import { quoted } from '../../log/text.js';

export type Path = readonly (string | number)[];
export type Warn = (where: Value, message: string) => void;

export interface Container {
  name: string;
  value: Value;
  path: Path;
}

export interface Workload {
  /** Such as `Job "report"`. */
  title: string;
  /** The object, and each template on the way down to the pod's. */
  owners: Value[];
  /** What holds the pod's `metadata` and `spec`. */
  template: Value;
  spec: Value;
  specPath: Path;
  containers: Container[];
}

const TEMPLATE = ['spec', 'template'];
/** Kind -> the steps from the object to its pod template. */
const TEMPLATES = new Map([
  ['Pod', []],
  ['CronJob', [['spec', 'jobTemplate'], TEMPLATE]],
  ...['Job', 'Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'ReplicationController'].map(
    (kind): [string, string[][]] => [kind, [TEMPLATE]],
  ),
]);
/** Custom resources reuse these kinds, with other fields. */
const BUILT_IN = /^((apps|batch|extensions)\/)?[^/]*$/;

/** The items of a JobList carry no kind of their own, hence `impliedKind`. */
export function findWorkloads(object: Value, path: Path = [], impliedKind = ''): Workload[] {
  if (!object.isMapping) object.refuse('this is not a Kubernetes object: it needs apiVersion and kind');
  if (!BUILT_IN.test(field(object, 'apiVersion').text())) return [];
  const kind = field(object, 'kind').optionalText() ?? impliedKind;
  if (kind.endsWith('List')) {
    const items = field(object, 'items').items();
    return items.flatMap((item, index) => findWorkloads(item, [...path, 'items', index], kind.slice(0, -4)));
  }
  const steps = TEMPLATES.get(kind);
  if (!steps) {
    const letters = kind.normalize('NFKC').replace(/\W/g, '').toLowerCase();
    const meant = [...TEMPLATES.keys()].find((known) => known.toLowerCase() === letters);
    return meant ? field(object, 'kind').refuse(`Kubernetes has no kind ${quoted(kind)}: write ${meant}`) : [];
  }

  const owners = steps.map((_, depth) => field(object, ...steps.slice(0, depth).flat()));
  const template = field(object, ...steps.flat());
  const spec = field(template, 'spec');
  const specPath = [...path, ...steps.flat(), 'spec'];
  const name = field(object, 'metadata', 'name').optionalText();
  const containers = field(spec, 'containers')
    .items()
    .map((value, index) => ({ name: nameOf(value), value, path: [...specPath, 'containers', index] }));
  return [
    { title: name === undefined ? kind : `${kind} ${quoted(name)}`, owners, template, spec, specPath, containers },
  ];
}

/** Like `Value.get`, but refuses a key that kubectl and the YAML standard would read differently. */
export function field(value: Value, ...path: string[]): Value {
  return path.reduce((parent, name) => {
    const entry = parent.allEntries().get(name);
    if (entry?.contested) {
      entry.key.refuse(`kubectl lets the << after ${quoted(name)} override it: move << above the other keys`);
    }
    return parent.get(name);
  }, value);
}

export function nameOf(item: Value): string {
  return field(item, 'name').text();
}
