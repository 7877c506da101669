// What the planner of `inject` makes of one object that the API server is about to store.
import { splitList } from '../../config/values.js';
import { Failure } from '../../log/errors.js';
import { ADVICE_FOR_WEBHOOK } from '../kubernetes/advice.js';
import { ourAnnotations, PREFIX } from '../kubernetes/annotations.js';
import { type EarlierPass, findEarlierPass } from '../kubernetes/earlier.js';
import type { Field, Warn } from '../kubernetes/field.js';
import { planPod } from '../kubernetes/pod.js';
import { requestFor } from '../kubernetes/request.js';
import { findWorkloads, type Workload } from '../kubernetes/workloads.js';
import type { ImageLookup } from '../options.js';
import type { InjectSettings } from '../settings.js';
import { JsonField } from './json-field.js';
import { checkSize } from './limits.js';
import { jsonPatch } from './patch.js';

const MIRROR = 'kubernetes.io/config.mirror';

export interface Planner {
  settings: InjectSettings;
  images: ImageLookup | undefined;
}

/** Each message starts with the path of the field that it is about. */
export interface Verdict {
  patch?: string;
  refusal?: string;
  warnings: string[];
}

/**
 * A Pod is patched or refused. A Job or another workload only gets the warnings that its pods will get, since those go
 * to its controller and not to its author. It is never refused: another injector may yet add what its template lacks.
 */
export async function judge(kind: string, object: unknown, { settings, images }: Planner): Promise<Verdict> {
  const root = new JsonField(object);
  const isPod = kind === 'Pod';
  const warnings = new Set<string>();
  const warn: Warn = (where, message) => void warnings.add(`${where.place}: ${message}`);
  const onConflict = (where: Field): void =>
    warn(where, 'the settings changed after this was injected, and the first ones stay');
  try {
    // Planning has limits that a pod which did not ask must never meet.
    if (isPod && ourAnnotations(root).length === 0) return { warnings: [] };
    const [workload] = findWorkloads({ value: root, kind }, [], ADVICE_FOR_WEBHOOK);
    if (!workload || !asks(workload, warn)) return { warnings: [...warnings] };
    checkSize(workload);
    const request = requestFor(workload, settings, warn);
    const edits = request ? await planPod(workload, request, { images, warn, onConflict }) : [];
    return { warnings: [...warnings], ...(isPod && edits.length > 0 && { patch: jsonPatch(root, edits) }) };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (isPod) return { warnings: [...warnings], refusal: error.message };
    return { warnings: [`as it stands, its pods cannot be injected: ${error.message}`, ...warnings] };
  }
}

function asks(workload: Workload, warn: Warn): boolean {
  const { template, owners } = workload;
  if ([template, ...owners].flatMap(ourAnnotations).length === 0) return false;
  const earlier = findEarlierPass(workload);
  if (earlier && cameInjected(workload, earlier)) {
    warnOfUnwrapped(workload, earlier, warn);
    return false;
  }
  const mirror = template.get('metadata', 'annotations', MIRROR);
  if (!mirror.isEmpty) warn(mirror, 'the kubelet runs a static pod from its file: put that through epitaph inject');
  return mirror.isEmpty;
}

/**
 * `inject` may have been given flags that we do not know, such as --skip, so what it made is left alone. A pod that we
 * are shown a second time looks the same, but `managedFields`, which lists what its creator sent, lacks our graveyard.
 */
function cameInjected(workload: Workload, earlier: EarlierPass): boolean {
  if (workload.kind !== 'Pod') return true;
  const graveyard = `k:${JSON.stringify({ name: earlier.graveyard })}`;
  const managers = workload.template.get('metadata', 'managedFields').items();
  return managers.some((manager) => !manager.get('fieldsV1', 'f:spec', 'f:volumes', graveyard).isEmpty);
}

/** A pod in which one container was wrapped by hand can look injected, while its sidecar would never leave. */
function warnOfUnwrapped({ template, containers }: Workload, earlier: EarlierPass, warn: Warn): void {
  const annotation = template.get('metadata', 'annotations', `${PREFIX}sidecars`);
  const named = splitList(annotation.text());
  for (const { name } of containers.filter(({ name }) => named.includes(name) && !earlier.flags.has(name))) {
    const fix = 'if it has none, make it a native sidecar, or take the other wrappers out';
    warn(annotation, `no wrapper was seen on ${name}, and a pod that comes with wrappers is left as it is: ${fix}`);
  }
}
