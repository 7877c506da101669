// The AdmissionReview of admission.k8s.io/v1: the API server's question, and our answer.
import * as v from 'valibot';
import type { Log } from '../../log/logger.js';
import { printable } from '../../log/text.js';
import { readJson } from '../json.js';
import { judge, type Planner, type Verdict } from './verdict.js';

const TYPE = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview' } as const;
/** Past 4096 characters in all, others' included, the API server cuts every warning to 256, which loses its fix. */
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

/** Throws an error that says what is wrong, and quotes nothing. */
export function readReview(body: Uint8Array): Review {
  return readJson(`the AdmissionReview of ${TYPE.apiVersion}`, ReviewJson, body).request;
}

export async function answerReview(review: Review, planner: Planner, log: Log): Promise<string> {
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
  return JSON.stringify({ ...TYPE, response });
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
function logVerdict(
  { kind, namespace, object, dryRun }: Review,
  { patch, refusal, warnings }: Verdict,
  log: Log,
): void {
  const { name, generateName } = object?.metadata ?? {};
  const subject = `${kind.kind} ${namespace}/${name || `${generateName ?? ''}*`}`.slice(0, 400);
  const action = refusal !== undefined ? 'denied' : patch ? 'injected' : 'did not change';
  const notes = [
    ...(warnings.length > 0 ? [`with ${warnings.length} warning${warnings.length > 1 ? 's' : ''}`] : []),
    ...(dryRun ? ['in a dry run'] : []),
  ];
  log(refusal !== undefined || patch ? 'info' : 'debug', [`${action} ${subject}`, ...notes].join(', '));
}
