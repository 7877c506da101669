import t from 'tap';
import { Namespace, readExample } from '../../support/e2e/cluster.js';
import { attempt, eventually } from '../../support/e2e/engines.js';
import { needsCluster } from '../../support/e2e/prepare.js';

t.setTimeout(0);
const { skip } = await needsCluster('epitaph', 'nginx');

t.test('nginx is reloaded once for each change of its ConfigMap, and outlives a bad one', { skip }, async (t) => {
  const [configMap, deployment] = readExample('reload/nginx.yaml');
  const namespace = await Namespace.create(t);
  await namespace.apply([configMap, deployment]);
  const pod = await eventually('the pod', async () => (await namespace.pods('app=web'))[0]?.metadata.name);

  const wget = ['exec', pod, '--container=nginx', '--', 'wget', '-qO-', 'http://127.0.0.1:8080/'];
  const page = async () => (await attempt('kubectl', [...namespace.scope, ...wget])).stdout;
  const serves = (text) => eventually(text, async () => (await page()) === text);
  const log = () => namespace.logs(pod, 'nginx');
  let edits = 0;
  const edit = async (from, to) => {
    await namespace.apply([{ ...configMap, data: { 'nginx.conf': configMap.data['nginx.conf'].replace(from, to) } }]);
    // A change to the pod makes the kubelet refresh its volumes now, and not at its next round.
    await namespace.kubectl('annotate', 'pod', pod, '--overwrite', `example.com/edit=${++edits}`);
  };

  await serves('version 1');
  await edit('version 1', 'version 2');
  await serves('version 2');

  await edit('listen', 'lisen');
  await eventually('nginx to refuse the file', async () => (await log()).includes('unknown directive "lisen"'));
  t.equal(await page(), 'version 2');

  await edit('version 1', 'version 3');
  await serves('version 3');
  // The line is written after the signal, and has further to go than nginx's answer.
  const reloads = async () => (await log()).split('changed: ran signal:HUP').length - 1;
  await eventually('the third reload to be logged', async () => (await reloads()) >= 3);
  t.equal(await reloads(), 3);
  t.matchStrict(await namespace.pods('app=web'), [{ status: { containerStatuses: [{ restartCount: 0 }] } }]);
});
