// Answers an AdmissionReview of admission.k8s.io/v1 with what the planner of `inject` makes of its object.
import * as v from 'valibot';
import { Field } from '../../documents/field.js';
import { Failure } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';
import { printable } from '../../log/text.js';
import { splitList } from '../../values/basic.js';
import { readJson } from '../json.js';
import { type EarlierPass, findEarlierPass } from '../kubernetes/earlier.js';
import { planPod } from '../kubernetes/pod.js';
import { requestFor } from '../kubernetes/request.js';
import {
  ADVICE_FOR_WEBHOOK,
  findWorkloads,
  ourAnnotations,
  PREFIX,
  type Warn,
  type Workload,
} from '../kubernetes/workloads.js';
import type { ImageLookup, InjectSettings } from '../settings.js';
import { checkSize, limitReads } from './limits.js';
import { jsonPatch } from './patch.js';

const TYPE = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview' } as const;
/** If the warnings of all webhooks pass 4096 characters, the API server cuts each to 256, which would lose our fix. */
const WARNINGS_LENGTH = 3000;
const MESSAGE_LENGTH = 2000;

const text = v.nullish(v.string(), '');
const ReviewJson = v.object({
  apiVersion: v.literal(TYPE.apiVersion),
  kind: v.literal(TYPE.kind),
  request: v.object({
    uid: v.string(),
    kind: v.object({ kind: v.string() }),
    operation: v.string(),
    subResource: text,
    namespace: text,
    dryRun: v.nullish(v.boolean()),
    object: v.nullish(
      v.looseObject({
        metadata: v.nullish(v.looseObject({ name: v.nullish(v.string()), generateName: v.nullish(v.string()) })),
      }),
    ),
  }),
});

export type Review = v.InferOutput<typeof ReviewJson>['request'];

/** Throws an error that says what is wrong without quoting the body. */
export function readReview(body: Uint8Array): Review {
  return readJson(`the AdmissionReview of ${TYPE.apiVersion}`, ReviewJson, body).request;
}

type Result = 'denied' | 'injected' | 'unchanged';

export async function answerReview(
  review: Review,
  planner: Planner,
  log: Log,
): Promise<{ answer: string; result: Result }> {
  const { uid, kind, operation, subResource, object } = review;
  // A pod's containers cannot be changed once it exists, while a template's can.
  const isOurs = subResource === '' && (operation === 'CREATE' || (operation === 'UPDATE' && kind.kind !== 'Pod'));
  const verdict: Verdict = isOurs ? await judge(kind.kind, object, planner) : { warnings: [] };
  logVerdict(review, verdict, log);
  const { patch, refusal, warnings } = verdict;
  const response = {
    uid,
    allowed: refusal === undefined,
    ...(refusal !== undefined && { status: { code: 400, message: oneLine(refusal) } }),
    ...(patch && { patchType: 'JSONPatch', patch: Buffer.from(patch).toString('base64') }),
    ...(warnings.length > 0 && { warnings: fitWarnings(warnings) }),
  };
  return { answer: JSON.stringify({ ...TYPE, response }), result: resultOf(verdict) };
}

function resultOf({ patch, refusal }: Verdict): Result {
  return refusal !== undefined ? 'denied' : patch ? 'injected' : 'unchanged';
}

function fitWarnings(warnings: readonly string[]): string[] {
  const shown: string[] = [];
  let length = 0;
  for (const warning of warnings) {
    const line = `epitaph: ${oneLine(warning)}`;
    length += line.length;
    if (length > WARNINGS_LENGTH) {
      return [...shown, `epitaph: and ${warnings.length - shown.length} more: to see all, run epitaph inject on it`];
    }
    shown.push(line);
  }
  return shown;
}

/** The API server drops a warning that holds a control character. */
function oneLine(message: string): string {
  const line = printable(message.slice(0, MESSAGE_LENGTH + 1));
  return line.length > MESSAGE_LENGTH ? `${line.slice(0, MESSAGE_LENGTH)}...` : line;
}

/** The messages stay out of the log, since they may quote a pod's variables and commands. */
function logVerdict({ kind, namespace, object, dryRun }: Review, verdict: Verdict, log: Log): void {
  const { warnings } = verdict;
  const { name, generateName } = object?.metadata ?? {};
  const subject = `${kind.kind} ${namespace}/${name || `${generateName ?? ''}*`}`.slice(0, 400);
  const result = resultOf(verdict);
  const [level, action] = result === 'unchanged' ? (['debug', 'did not change'] as const) : (['info', result] as const);
  const notes = [
    ...(warnings.length > 0 ? [`with ${warnings.length} warning${warnings.length > 1 ? 's' : ''}`] : []),
    ...(dryRun ? ['in a dry run'] : []),
  ];
  log(level, [`${action} ${subject}`, ...notes].join(', '));
}

/** The kubelet puts this on the API server's copy of a static pod. */
const MIRROR_ANNOTATION = 'kubernetes.io/config.mirror';

export interface Planner {
  settings: InjectSettings;
  images: ImageLookup | undefined;
}

/** Each message starts with the path of the field that it is about. */
interface Verdict {
  patch?: string;
  refusal?: string;
  warnings: string[];
}

/**
 * A Pod is patched or refused. A Job or another workload only gets the warnings that its pods will get, since a pod's
 * warnings go to its controller and not to its author. A workload is never refused, since another injector may yet add
 * what its template lacks.
 */
export async function judge(kind: string, object: unknown, { settings, images }: Planner): Promise<Verdict> {
  const root = Field.of(object, limitReads());
  const isPod = kind === 'Pod';
  const warnings = new Set<string>();
  const warn: Warn = (where, message) => void warnings.add(`${where.place}: ${message}`);
  const onConflict = (where: Field): void =>
    warn(where, 'the settings changed after this was injected, and the first ones stay');
  try {
    // A pod with no annotation of ours must never be denied by one of our limits.
    if (isPod && ourAnnotations(root).length === 0) return { warnings: [] };
    const [workload] = findWorkloads({ value: root, kind }, [], ADVICE_FOR_WEBHOOK);
    if (!workload || !needsPlanning(workload, warn)) return { warnings: [...warnings] };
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

function needsPlanning(workload: Workload, warn: Warn): boolean {
  const { template, owners } = workload;
  if ([template, ...owners].flatMap(ourAnnotations).length === 0) return false;
  const earlier = findEarlierPass(workload);
  if (earlier && cameInjected(workload, earlier)) {
    warnOfUnwrapped(workload, earlier, warn);
    return false;
  }
  const mirror = template.get('metadata', 'annotations', MIRROR_ANNOTATION);
  if (!mirror.isEmpty) warn(mirror, 'the kubelet runs a static pod from its file: put that through epitaph inject');
  return mirror.isEmpty;
}

/**
 * Whether the object was injected before its creator sent it. We leave such an object alone, since `inject` may have
 * had flags that we do not know. A pod that we patched ourselves looks the same when the API server calls us again, but
 * its `managedFields`, which list what the creator sent, lack our graveyard.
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
  for (const { name } of containers.filter(({ name }) => named.includes(name) && !earlier.wrappers.has(name))) {
    const fix = 'if it has none, make it a native sidecar, or take the other wrappers out';
    warn(annotation, `no wrapper was seen on ${name}, and a pod that comes with wrappers is left as it is: ${fix}`);
  }
}
