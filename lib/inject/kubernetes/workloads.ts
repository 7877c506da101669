import { quoted } from '../../log/text.js';
import type { Advice } from './advice.js';
import { PREFIX } from './annotations.js';
import { type Field, nameOf } from './field.js';

export interface Container {
  name: string;
  value: Field;
  /** It stands among the init containers. */
  isInit: boolean;
}

export interface Workload {
  /** Such as `Job "report"`. */
  title: string;
  kind: string;
  /** Whether its kind is a custom resource, whose controller may add to the pod. */
  isCustom: boolean;
  /** Of a built-in kind: the object, and each template on the way down to the pod's. */
  owners: Field[];
  /** What holds the pod's `metadata` and `spec`. */
  template: Field;
  spec: Field;
  containers: Container[];
  /** The init containers that run beside the others. */
  nativeSidecars: Container[];
  advice: Advice;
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

export interface KubernetesObject {
  value: Field;
  kind: string;
}

/** The object itself, or else those that it lists. The items of a JobList carry no kind, hence `impliedKind`. */
export function* objectsIn(value: Field, impliedKind = ''): Generator<KubernetesObject> {
  if (!value.isMapping) value.refuse('this is not a Kubernetes object: it needs apiVersion and kind');
  const kind = value.get('kind').optionalText() ?? impliedKind;
  if (kind.endsWith('List') && (isBuiltIn(value) || isResourceList(value))) {
    for (const item of value.get('items').eachItem()) yield* objectsIn(item, kind.slice(0, -'List'.length));
  } else yield { value, kind };
}

/** What kustomize and kpt give to a function. */
export function isResourceList(value: Field): boolean {
  return (
    value.isMapping &&
    value.get('kind').text() === 'ResourceList' &&
    value.get('apiVersion').text().startsWith('config.kubernetes.io/')
  );
}

/** The pod template of a built-in workload, or the annotated ones of any other kind. */
export function findWorkloads(object: KubernetesObject, annotations: readonly Field[], advice: Advice): Workload[] {
  const { value } = object;
  const steps = isBuiltIn(value) ? templateSteps(object) : undefined;
  if (steps) {
    const owners = steps.map((_, depth) => value.get(...steps.slice(0, depth).flat()));
    return [{ ...workloadAt(value.get(...steps.flat()), object, advice), owners }];
  }
  const templates = new Set(annotations.flatMap((annotation) => templateOf(annotation) ?? []));
  return [...templates].map((template) => ({ ...workloadAt(template, object, advice), isCustom: true }));
}

function workloadAt(template: Field, { value: object, kind }: KubernetesObject, advice: Advice): Workload {
  const spec = template.get('spec');
  const name = object.get('metadata', 'name').optionalText() ?? object.get('metadata', 'generateName').optionalText();
  const read = (key: string): Container[] =>
    spec
      .get(key)
      .items()
      .map((value) => ({ name: nameOf(value), value, isInit: key === 'initContainers' }));
  const containers = read('containers');
  const nativeSidecars = read('initContainers').filter(({ value }) => value.get('restartPolicy').text() === 'Always');
  const title = name === undefined ? kind : `${kind} ${quoted(name)}`;
  return { title, kind, isCustom: false, owners: [], template, spec, containers, nativeSidecars, advice };
}

/** Every value, however deep, that is meant as an annotation of ours. Roles count even among labels. */
export function findAnnotations(value: Field, found: Field[] = []): Field[] {
  if (value.isList) for (const item of value.items()) findAnnotations(item, found);
  if (!value.isMapping) return found;
  const holdsAnnotations = /annotations$/i.test(String(value.step));
  for (const child of value.values()) {
    const key = String(child.step);
    if (holdsAnnotations ? key.startsWith(PREFIX) : key === `${PREFIX}keystones`) found.push(child);
    else findAnnotations(child, found);
  }
  return found;
}

/** The pod template that an annotation is on, if it is on one. */
export function templateOf({ parent: annotations }: Field): Field | undefined {
  const metadata = annotations?.parent;
  if (annotations?.step !== 'annotations' || metadata?.step !== 'metadata') return undefined;
  const spec = metadata.parent?.get('spec');
  return spec?.isMapping && spec.get('containers').isList ? metadata.parent : undefined;
}

function isBuiltIn(object: Field): boolean {
  return BUILT_IN.test(object.get('apiVersion').text());
}

function templateSteps({ value, kind }: KubernetesObject): string[][] | undefined {
  const steps = TEMPLATES.get(kind);
  if (steps) return steps;
  const letters = kind.normalize('NFKC').replace(/\W/g, '').toLowerCase();
  const meant = [...TEMPLATES.keys()].find((known) => known.toLowerCase() === letters);
  return meant ? value.get('kind').refuse(`Kubernetes has no kind ${quoted(kind)}: write ${meant}`) : undefined;
}

/** For an option or a dependency that names a container which can have no wrapper. */
export function refuseInitContainer(name: string, where: Field, { spec, nativeSidecars }: Workload): void {
  const isInit = spec.get('initContainers').items().map(nameOf).includes(name);
  if (isInit && !nativeSidecars.some((sidecar) => sidecar.name === name))
    where.refuse(
      `${name} is an init container, which succeeds before the others start and is never wrapped: leave it out`,
    );
}
