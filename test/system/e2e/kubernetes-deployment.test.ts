import t from 'tap';
import { start } from '../../support/e2e/background.js';
import { Namespace, readExample } from '../../support/e2e/cluster.js';
import { eventually } from '../../support/e2e/engines.js';
import { needsCluster } from '../../support/e2e/prepare.js';

t.setTimeout(0);
t.jobs = 2;
const { skip } = await needsCluster('epitaph', 'busybox', 'haproxy');

/** Deletes the pod while the app is at work, and resolves with all that the app printed. */
async function drain(t, settings = {}) {
  const objects = readExample('kubernetes/deployment.yaml');
  Object.assign(objects.find(({ metadata }) => metadata.name === 'worker-roles').data, settings);
  const namespace = await Namespace.create(t);
  await namespace.apply(objects);
  await eventually('the app to work', async () => (await namespace.logs('deployment/worker', 'app')).includes('work:'));

  const [{ metadata }] = await namespace.pods('app=worker');
  const log = start('kubectl', [...namespace.scope, 'logs', '--follow', metadata.name, '--container=app']);
  await log.prints('work:');
  await namespace.kubectl('delete', 'pod', metadata.name, '--wait=false');
  return (await log.done).output;
}

t.test('the pod is deleted while the app drains through haproxy, and no request fails', { skip }, async (t) => {
  const output = await drain(t);
  t.matchStrict(output, 'drain 15: sent');
  t.notMatch(output, 'FAILED');
});

t.test('without the hold, the same requests do fail', { skip }, async (t) => {
  t.matchStrict(await drain(t, { EPITAPH_ON_TERM: 'forward' }), 'drain 15: FAILED');
});
