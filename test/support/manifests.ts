// Manifests for the tests of inject, and a way to inject them with no process in between.
import { deepStrictEqual } from 'node:assert';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { decodeSource } from '../../lib/documents/source.js';
import { injectManifest } from '../../lib/inject/kubernetes/manifest.js';
import { noSettings } from '../../lib/inject/settings.js';
import { judge } from '../../lib/inject/webhook/review.js';
import { root } from './pod.js';

export const IMAGE = 'registry.example/epitaph:1';
export const ROLES = ['--image', IMAGE, '--keystones', 'job', '--sidecars', 'proxy'];
/** With this annotation, both `job` and `proxy` get a wrapper. */
export const WRAPPED = { 'epitaph/vital-deps.job': 'proxy' };
export const VERSION = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')).version;
/** What an injected pod is labelled with. */
export const LABELS = { 'epitaph/version': VERSION };
export const labelled = (pod) => ({ ...pod, metadata: { ...pod.metadata, labels: LABELS } });
export const exampleJob = readFileSync(join(root, 'examples/inject/job.yaml'), 'utf8');
export const chart = readFileSync(join(root, 'test/support/samples/chart.yaml'), 'utf8');

/** YAML 1.1, as kubectl reads it. */
export const objectsOf = (text) =>
  parseAllDocuments(text, { version: '1.1', uniqueKeys: false })
    .map((document) => {
      if (document.errors.length > 0) throw document.errors[0];
      return document.toJS();
    })
    .filter(Boolean);

export function podSpec({ job = {}, proxy = {}, more = [], ...spec } = {}) {
  const containers = [
    { name: 'job', command: ['work'], ...job },
    { name: 'proxy', command: ['serve'], ...proxy },
    ...more,
  ];
  return { restartPolicy: 'Never', containers, ...spec };
}

export function podYaml({ annotations, ...parts } = {}) {
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p', annotations }, spec: podSpec(parts) };
  return stringify(pod, { version: '1.1' });
}

export const variables = (values) => Object.entries(values).map(([name, value]) => ({ name, value }));

export const settingsWith = (settings) => ({
  ...noSettings(),
  image: [IMAGE],
  keystones: ['job'],
  sidecars: ['proxy'],
  ...settings,
});

export async function inject(text, settings = {}) {
  const options = { settings: settingsWith(settings), resolveImages: false, pin: true, mirrors: [] };
  return injectManifest(decodeSource('in.yaml', Buffer.from(text)), options, {});
}

/** The injected pod's spec, its containers by name, and the warnings. The pod is also compared with what the webhook makes of it. */
export async function injectPod(parts, settings) {
  const { text, warnings } = await inject(podYaml(parts), settings);
  await compareWithWebhook(podYaml(parts), settings);
  const { metadata, spec } = parse(text, { version: '1.1' });
  return {
    metadata,
    spec,
    warnings,
    ...Object.fromEntries(containersOf(spec).map((container) => [container.name, container])),
  };
}

/** The same, with wrappers on `job` and `proxy`. */
export const injectWrapped = (parts = {}, settings = {}) =>
  injectPod({ ...parts, annotations: { ...WRAPPED, ...parts.annotations } }, settings);

/** All of a pod's containers, in the order in which they start. */
export const containersOf = (spec) => [...(spec.initContainers ?? []), ...spec.containers];
export const containerIn = (spec, name) => containersOf(spec).find((container) => container.name === name);

export const optionOf = ({ command = [] }, option) =>
  command.find((word) => word.startsWith(`--${option}=`))?.slice(option.length + 3);

/** The line of `text` that a message of the form FILE:LINE: points at. */
export const lineNamedBy = (message, text) => text.split('\n')[Number(/:(\d+): /.exec(message)?.[1]) - 1];

/** A copy of the JSON, with the `add`, `replace`, `move` and `remove` operations of RFC 6902 applied. */
export function applyPatch(json, patch) {
  // Unlike structuredClone, this makes separate copies of an object that is shared.
  const result = JSON.parse(JSON.stringify(json));
  const locate = (pointer) => {
    const steps = pointer
      .split('/')
      .slice(1)
      .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
    return [steps.slice(0, -1).reduce((parent, step) => parent[step], result), steps.at(-1)];
  };
  const take = ([list, index]) => list.splice(Number(index), 1)[0];
  for (const { op, from, path, value } of patch) {
    const taken = op === 'add' ? undefined : take(locate(from ?? path));
    const added = op === 'move' ? taken : value;
    if (op === 'remove') continue;
    const [parent, step] = locate(path);
    if (Array.isArray(parent)) parent.splice(step === '-' ? parent.length : Number(step), 0, added);
    else parent[step] = added;
  }
  return result;
}

/** Throws unless the webhook makes of this pod what inject does, with as many warnings. */
async function compareWithWebhook(yaml, settings) {
  const pod = parse(yaml, { version: '1.1' });
  // The webhook looks only at a pod that has an annotation, and an empty one sets nothing.
  pod.metadata.annotations = { 'epitaph/delivery': '', ...pod.metadata.annotations };
  const { text, warnings } = await inject(JSON.stringify(pod), settings);
  const verdict = await judge('Pod', pod, { settings: settingsWith(settings) });
  deepStrictEqual(
    {
      refusal: verdict.refusal,
      pod: applyPatch(pod, JSON.parse(verdict.patch ?? '[]')),
      warnings: verdict.warnings.length,
    },
    {
      refusal: undefined,
      pod: JSON.parse(text),
      warnings: warnings.filter((line) => line.startsWith('in.yaml:')).length,
    },
  );
}
