import t from 'tap';
import { Namespace, readExample } from '../../support/e2e/cluster.js';
import { eventually } from '../../support/e2e/engines.js';
import { needsCluster } from '../../support/e2e/prepare.js';

t.setTimeout(0);
t.jobs = 2;
const { skip } = await needsCluster('epitaph', 'kubexit', 'busybox', 'redis');

t.test('k8s:// follows a native sidecar and containers that end, in an indexed Job', { skip }, async (t) => {
  const objects = readExample('kubernetes/unwrapped.yaml');
  // Here the hostname is not the pod's name.
  Object.assign(objects.at(-1).spec, { completionMode: 'Indexed', completions: 1 });
  const namespace = await Namespace.create(t);
  await namespace.apply(objects);
  const { outcome, codes, logs } = await namespace.job('unwrapped');
  t.equal(outcome, 'Complete');
  t.strictSame(codes, { cache: 0, seed: 0, job: 0, helper: 0 });
  t.matchStrict(logs.job, /^hello$/m);
});

t.test('with no Role it prints the commands that make one, and they work', { skip }, async (t) => {
  const namespace = await Namespace.create(t);
  await namespace.apply(readExample('kubernetes/unwrapped.yaml').filter(({ kind }) => !kind.startsWith('Role')));
  const [advice] = await eventually('the advice', async () =>
    /kubectl -n .*/.exec(await namespace.logs('job/unwrapped', 'job')),
  );
  for (const command of advice.split(' && ')) {
    const [, , named, ...args] = command.split(' ');
    t.equal(named, namespace.name);
    await namespace.kubectl(...args);
  }
  t.equal((await namespace.job('unwrapped')).outcome, 'Complete');
});

t.test("a manifest written for kubexit runs with only its init container's image changed", { skip }, async (t) => {
  const namespace = await Namespace.create(t, 'baseline');
  await namespace.apply(readExample('kubernetes/kubexit.yaml'));
  const { outcome, codes, logs } = await namespace.job('kubexit');
  t.equal(outcome, 'Complete');
  t.strictSame(codes, { client: 0, server: 0 });
  t.matchStrict(logs.client, 'k8s://server');
  t.matchStrict(logs.client, 'PONG');
});
