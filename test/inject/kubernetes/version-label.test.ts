import t from 'tap';
import { stringify } from 'yaml';
import { judge } from '../../../lib/inject/webhook/review.js';
import {
  applyPatch,
  inject,
  LABELS,
  objectsOf,
  podSpec,
  settingsWith,
  VERSION,
  WRAPPED,
} from '../../support/manifests.js';

const LABEL = 'epitaph/version';
const SPEC = JSON.stringify(podSpec());
const injected = async (object, settings) => JSON.parse((await inject(JSON.stringify(object), settings)).text);
const admitted = async (pod, settings) =>
  applyPatch(pod, JSON.parse((await judge('Pod', pod, { settings: settingsWith(settings) })).patch ?? '[]'));
const podWith = (metadata, parts) => ({
  kind: 'Pod',
  metadata: { annotations: WRAPPED, ...metadata },
  spec: podSpec(parts),
});
const withLabels = (pod, labels) => ({ ...pod, metadata: { ...pod.metadata, labels } });

t.test('inject and the webhook add a valid label to those that the pod has', async (t) => {
  t.matchStrict(VERSION, /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i);
  for (const labels of [undefined, null, {}, { app: 'shop' }, { [LABEL]: 'copied' }]) {
    for (const change of [injected, admitted]) {
      t.strictSame((await change(podWith({ labels }))).metadata.labels, { ...labels, ...LABELS });
    }
  }
});

t.test('a pod that needs no change gets no label', async (t) => {
  const pod = podWith({ annotations: { 'epitaph/keystones': 'job' } }, { containers: [{ name: 'job' }] });
  for (const change of [injected, admitted]) t.strictSame(await change(pod, { keystones: [], sidecars: [] }), pod);
});

t.test('only the pod template gets it, whatever shares its labels', async (t) => {
  const template = (labels) => `  template:\n    metadata:\n      labels: ${labels}\n    spec: ${SPEC}\n`;
  const selector = (labels) => `  selector:\n    matchLabels: ${labels}\n`;
  const app = { app: 'shop' };
  for (const [own, spec] of [
    ['&l { app: shop }', selector('*l') + template('*l')],
    ['{ app: shop }', selector('&l { app: shop }') + template('{ <<: *l }')],
    ['{ app: shop }', template('&l { app: shop }') + selector('*l')],
    ['{ app: shop }', template('&l\n        app: shop') + selector('{ <<: *l }')],
  ]) {
    const { text } = await inject(`kind: Deployment\nmetadata:\n  labels: ${own}\nspec:\n${spec}`);
    const [object] = objectsOf(text);
    t.strictSame(
      [object.metadata.labels, object.spec.selector, object.spec.template.metadata.labels],
      [app, { matchLabels: app }, { ...app, ...LABELS }],
    );
    t.equal((await inject(text)).text, text);
  }
});

t.test('a ReplicationController that selects by all of its labels does not select by ours', async (t) => {
  const labels = { app: 'shop', tier: 'web' };
  for (const selector of [undefined, { app: 'shop' }]) {
    const spec = { selector, template: { metadata: { labels }, spec: podSpec() } };
    const [object] = objectsOf((await inject(stringify({ kind: 'ReplicationController', spec }))).text);
    t.strictSame(
      [object.spec.selector, object.spec.template.metadata.labels],
      [selector ?? labels, { ...labels, ...LABELS }],
    );
  }
});

t.test('a value that a controller may select by stays', async (t) => {
  const labels = { [LABEL]: 'old' };
  const matchExpressions = [{ key: LABEL, operator: 'In', values: ['old'] }];
  for (const selector of [{ matchLabels: labels }, { matchExpressions }]) {
    const { spec } = await injected({ kind: 'Deployment', spec: { selector, template: podWith({ labels }) } });
    t.strictSame(spec.template.metadata.labels, labels);
  }
  const ownerReferences = [{ kind: 'ReplicaSet', name: 'shop' }];
  t.strictSame((await admitted(podWith({ labels, ownerReferences }))).metadata.labels, labels);
  t.strictSame((await admitted(podWith({ ownerReferences }))).metadata.labels, LABELS);
});

t.test('a later pass changes the label only if it upgrades the image', async (t) => {
  const waiting = podWith(
    { annotations: { 'epitaph/keystones': 'job', 'epitaph/sidecars': 'proxy' } },
    { proxy: { readinessProbe: { tcpSocket: { port: 1 } } } },
  );
  const newer = { image: ['registry.example/epitaph:2'] };
  for (const pod of [podWith(), waiting]) {
    const old = withLabels(await injected(pod), { [LABEL]: '0.0.1' });
    t.strictSame(await injected(old), old);
    t.strictSame(await admitted(old, newer), old, 'the webhook upgrades nothing');
    t.strictSame((await injected(old, newer)).metadata.labels, LABELS);
  }

  const grown = withLabels(await injected(podWith()), { [LABEL]: '0.0.1' });
  grown.spec.containers.push({ name: 'agent', command: ['watch'] });
  const { metadata, spec } = await injected(grown);
  t.strictSame([spec.containers.at(-1).command[1], metadata.labels[LABEL]], ['--name=agent', '0.0.1']);
});
