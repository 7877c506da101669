// Finds the pod templates in Kubernetes objects, with their containers and our annotations.
import { readValue } from '../../config/settings.js';
import type { Field } from '../../documents/field.js';
import { quoted } from '../../log/text.js';

export type Warn = (where: Field, message: string) => void;

export function nameOf(item: Field): string {
  return item.get('name').text();
}

/** Parses the text of a field, and refuses a bad value at the field's place. */
export function readField<Result>(field: Field, text: string, parse: (text: string) => Result): Result {
  return readValue(
    String(field.step),
    text,
    () => parse(text),
    (message) => field.refuse(message),
  );
}

export const PREFIX = 'epitaph/';

export function ourAnnotations(object: Field): Field[] {
  const annotations = object.get('metadata', 'annotations');
  const keys = annotations.keys().filter((key) => key.startsWith(PREFIX));
  return keys.map((key) => annotations.get(key));
}

/**
 * The fixes that messages suggest. Whoever runs `inject` can give flags, while the owner of a pod can only annotate it.
 */
export interface Advice {
  skip(container: string): string;
  command(container: string): string;
  leaveOut(title: string): string;
  preset: string;
  resolveImages: string;
  noPin: string;
}

export const ADVICE_FOR_INJECT: Advice = {
  skip: (container) => `give --skip ${container}`,
  command: (container) => `give --command '${container}=PROGRAM ARG...'`,
  leaveOut: (title) => `leave ${title} out`,
  preset: '--preset',
  resolveImages: 'give --resolve-images',
  noPin: 'give --no-pin',
};

export const ADVICE_FOR_WEBHOOK: Advice = {
  skip: (container) => `annotate ${PREFIX}skip: ${container}`,
  command: (container) => `annotate ${PREFIX}command.${container}: PROGRAM ARG...`,
  leaveOut: (title) => `remove the ${PREFIX} annotations of ${title}`,
  preset: `${PREFIX}preset`,
  resolveImages: "give the webhook --resolve-images (its chart's registries.allow)",
  noPin: "give the webhook --no-pin (its chart's registries.pin)",
};

export interface Container {
  name: string;
  value: Field;
  /** Whether the manifest lists it among the init containers. */
  isInit: boolean;
}

export interface Workload {
  /** Such as `Job "report"`. */
  title: string;
  kind: string;
  /** Whether its kind is a custom resource, whose controller may add to the pod. */
  isCustom: boolean;
  /**
   * For a built-in kind, the object and any template between it and the pod template. Annotations there have no effect.
   */
  owners: Field[];
  /** The mapping that holds the pod's `metadata` and `spec`. */
  template: Field;
  spec: Field;
  containers: Container[];
  initContainers: Field[];
  /** The init containers that keep running beside the ordinary containers. */
  nativeSidecars: Container[];
  /** The ordinary containers and then the native sidecars, which are all that can have a wrapper. */
  wrappable: Container[];
  advice: Advice;
}

const TEMPLATE = ['spec', 'template'];
/** For each built-in kind, the steps from the object to its pod template. */
const TEMPLATES = new Map([
  ['Pod', []],
  ['CronJob', [['spec', 'jobTemplate'], TEMPLATE]],
  ...['Job', 'Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'ReplicationController'].map(
    (kind): [string, string[][]] => [kind, [TEMPLATE]],
  ),
]);
/** The apiVersions of the built-in kinds. A custom resource may have the name of such a kind, with other fields. */
const BUILT_IN = /^((apps|batch|extensions)\/)?[^/]*$/;

export interface KubernetesObject {
  value: Field;
  kind: string;
}

/**
 * Yields the object itself, or the items if it is a List. The items of a JobList carry no kind, hence `impliedKind`.
 */
export function* objectsIn(value: Field, impliedKind = ''): Generator<KubernetesObject> {
  if (!value.isMapping) value.refuse('this is not a Kubernetes object: it needs apiVersion and kind');
  const kind = value.get('kind').optionalText() ?? impliedKind;
  if (kind.endsWith('List') && (isBuiltIn(value) || isResourceList(value))) {
    for (const item of value.get('items').items()) yield* objectsIn(item, kind.slice(0, -'List'.length));
  } else yield { value, kind };
}

/** kustomize and kpt give a ResourceList to each function that they run. */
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
  const containerAt = (value: Field): Container => ({
    name: nameOf(value),
    value,
    isInit: value.parent?.step === 'initContainers',
  });
  const containers = spec.get('containers').items().map(containerAt);
  const initContainers = spec.get('initContainers').items();
  const nativeSidecars = initContainers.filter((one) => one.get('restartPolicy').text() === 'Always').map(containerAt);
  const lists = { containers, initContainers, nativeSidecars, wrappable: [...containers, ...nativeSidecars] };
  const title = name === undefined ? kind : `${kind} ${quoted(name)}`;
  return { title, kind, isCustom: false, owners: [], template, spec, ...lists, advice };
}

/**
 * Finds every value, however deep, that is meant as an annotation of ours. epitaph/keystones counts even among labels.
 */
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

/** Refuses a kind that differs from a built-in one only in case or punctuation, since its pod would be passed over. */
function templateSteps({ value, kind }: KubernetesObject): string[][] | undefined {
  const steps = TEMPLATES.get(kind);
  if (steps) return steps;
  const letters = kind.normalize('NFKC').replace(/\W/g, '').toLowerCase();
  const meant = [...TEMPLATES.keys()].find((known) => known.toLowerCase() === letters);
  return meant ? value.get('kind').refuse(`Kubernetes has no kind ${quoted(kind)}: write ${meant}`) : undefined;
}

/** Refuses an option or a dependency that names an ordinary init container, which can have no wrapper. */
export function refuseInitContainer(name: string, where: Field, { initContainers, nativeSidecars }: Workload): void {
  const isInit = initContainers.map(nameOf).includes(name);
  if (isInit && !nativeSidecars.some((sidecar) => sidecar.name === name))
    where.refuse(
      `${name} is an init container, which succeeds before the others start and is never wrapped: leave it out`,
    );
}

/** The container's `command` and `args`, as written. */
export function wordsOf({ value }: Container): string[] {
  return [...value.get('command').texts(), ...value.get('args').texts()];
}

export function hasCommand({ value }: Container): boolean {
  return value.get('command').items().length > 0;
}

export function hasPostStart({ value }: Container): boolean {
  return !value.get('lifecycle', 'postStart').isEmpty;
}
