// Each case has to end the same way with a native sidecar written by hand, injected, and injected with wrappers.
import { join } from 'node:path';
import t from 'tap';
import { freePort } from '../../../tools/free-port.js';
import { inject, Namespace } from '../../support/e2e/cluster.js';
import { run } from '../../support/e2e/engines.js';
import { tagOf } from '../../support/e2e/images.js';
import { outcomeOf, runPod, wrappedIn } from '../../support/e2e/outcome.js';
import { needsCluster } from '../../support/e2e/prepare.js';
import { CASES, podOf, withNativeSidecar, withRelease, withWrappers } from '../../support/inject-cases.js';
import { createPod, needs, needsProgram } from '../../support/pod.js';
import { image, index, push, registryCommand } from '../../support/registry.js';

t.setTimeout(0);
t.jobs = 10;
const { skip } = await needsCluster('epitaph', 'busybox');
const namespace = skip ? undefined : await Namespace.create(t, 'baseline');
let count = 0;

/** Resolves with the pod that has wrappers. */
async function compare(t, details, flags = []) {
  const id = count++;
  const named = (way, variant) => podOf(variant, `case-${id}-${way}`, tagOf('busybox'));
  const asked = [named('injected', details), named('wrapped', withWrappers(details))];
  if (details.isAlsoReleased) asked.push(named('released', withRelease(details)));
  const { items } = JSON.parse(
    await inject(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: asked }), ...flags),
  );

  const names = details.containers.map(({ name }) => name).sort();
  const [injected, ...wrapped] = items;
  t.strictSame(wrappedIn(injected), details.alwaysWrapped ?? [], 'who is wrapped');
  for (const pod of wrapped) t.strictSame(wrappedIn(pod), names, 'all are wrapped');

  const pods = [withNativeSidecar(named('native', details)), ...items];
  const expected = { phase: details.phase ?? 'Succeeded', says: details.says };
  for (const pod of await Promise.all(pods.map((pod) => runPod(namespace, pod, details.isDeleted)))) {
    t.strictSame(outcomeOf(pod), expected, pod.metadata.name);
  }
  return wrapped[0];
}

const withRule = JSON.stringify(podOf(CASES['a keystone with a restart rule'], 'trial', tagOf('busybox')));
const noRules =
  !skip && !(await namespace.keeps(withRule, 'restartPolicyRules')) && 'this cluster has no restart rules';
for (const [title, details] of Object.entries(CASES)) {
  t.test(title, { skip: skip || (details.needsRestartRules && noRules) }, (t) => compare(t, details));
}

/** Serves an image under one name both here and on the node, which has a loopback interface of its own. */
async function publish(t, config) {
  const pod = createPod(t);
  const address = `127.0.0.1:${await freePort()}`;
  const command = registryCommand(join(pod.dir, 'registry'), address);
  await Promise.all([command, ['kube-netns', ...command]].map((words) => pod.spawn(words).logs('listening on')));
  const { stdout } = await run('docker', ['create', tagOf('busybox'), 'true']);
  t.teardown(() => run('docker', ['rm', stdout]));
  const { stdout: layer } = await run('docker', ['export', stdout], { encoding: 'buffer', stripFinalNewline: false });
  const platform = `linux/${process.arch === 'x64' ? 'amd64' : process.arch}`;
  await push(`http://${address}`, 'proxy:1', index([image(config, { platform, layers: [Buffer.from(layer)] })]));
  return `${address.replace('127.0.0.1', 'localhost')}/proxy:1`;
}

const hasRegistry = needs({ skip }, needsProgram('docker-registry'), needsProgram('kube-netns'));
t.test("an image's own command and stop signal", hasRegistry, async (t) => {
  const script = `trap 'rm /work/up; echo "$0" "$@" >/dev/termination-log; exit 0' USR1; touch /work/up; while :; do sleep 1; done`;
  const config = {
    Env: ['PATH=/bin'],
    Entrypoint: ['sh', '-c', script, '$(WHO) $$'],
    Cmd: ['no'],
    StopSignal: 'SIGUSR1',
  };
  const proxy = {
    name: 'proxy',
    image: await publish(t, config),
    args: ['$(WHO)'],
    env: [{ name: 'WHO', value: 'me' }],
  };
  const drain = 'sleep 3; [ -e /work/up ] && echo drained >/dev/termination-log; exit';
  const work = `trap '${drain}' TERM; until [ -e /work/up ]; do sleep 1; done; touch /work/working; while :; do sleep 1; done`;
  const containers = [proxy, { name: 'job', command: ['sh', '-c', work] }];
  // The keystone's image is in no registry, and needs no look-up once its signal is known.
  const wrappers = { 'epitaph/vital-deps.job': 'proxy', 'epitaph/stop-signal.job': 'TERM' };
  const says = { proxy: '$(WHO) $$ me', job: 'drained' };
  const { spec } = await compare(t, { containers, wrappers, isDeleted: true, says }, ['--resolve-images']);
  t.matchStrict(spec.initContainers[1].image, /proxy:1@sha256:[\da-f]{64}$/);
});
