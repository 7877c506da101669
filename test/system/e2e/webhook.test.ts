// One installation serves every test. E2E_KUBE_NETNS is a command that runs another in the node's network.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { inject, Namespace } from '../../support/e2e/cluster.js';
import { eventually, kubeContext, run } from '../../support/e2e/engines.js';
import { tagOf } from '../../support/e2e/images.js';
import { wrappedIn } from '../../support/e2e/outcome.js';
import { needsCluster } from '../../support/e2e/prepare.js';
import { CASES, podOf, withWrappers } from '../../support/inject-cases.js';
import { createPod, needsProgram, root } from '../../support/pod.js';
import { createCertificate } from '../../support/servers.js';
import { findHelm } from '../../support/webhook/chart.js';
import { create, DRY_RUN, install, onNode, startRegistry } from '../../support/webhook/installation.js';

t.setTimeout(0);
const skip =
  (await needsCluster('epitaph', 'busybox')).skip ||
  (onNode.length === 0 && "set E2E_KUBE_NETNS to a command that runs another in the node's network") ||
  needsProgram('docker-registry').skip ||
  needsProgram('openssl').skip;
const helm = findHelm(3);

const WRAPPER = '/.epitaph/epitaph';
const ROLES = { 'epitaph/keystones': 'job', 'epitaph/sidecars': 'proxy' };
const VITAL = { ...ROLES, 'epitaph/vital-deps.job': 'proxy' };
/** The registry does not have the cluster's busybox, so nothing is to be read from there. */
const NO_SIGNALS = { 'epitaph/stop-signal.job': '', 'epitaph/stop-signal.proxy': '' };
const busybox = (name, command, more) => ({ name, image: tagOf('busybox'), command, ...more });
const readinessProbe = { tcpSocket: { port: 8080 } };
const CONTAINERS = [
  busybox('job', ['wget', '-qO-', 'localhost:8080/hostname']),
  busybox('proxy', ['sh', '-c', 'trap "exit 0" TERM; /bin/busybox httpd -f -p 8080 -h /etc & wait'], {
    readinessProbe,
  }),
];
const templateOf = (annotations, containers = CONTAINERS) => ({
  metadata: { annotations },
  spec: { restartPolicy: 'Never', containers },
});
const podWith = (annotations = { ...VITAL, ...NO_SIGNALS }, containers) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { generateName: 'pod-', annotations },
  spec: templateOf(annotations, containers).spec,
});
const jobOf = (name, template, annotations) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name, annotations },
  spec: { backoffLimit: 0, template },
});
const listOf = (items) => ({ apiVersion: 'v1', kind: 'List', items });

/** The specs that the API server would store, less the token's volume, whose name is random. */
async function specsIn(namespace, pods) {
  const { stdout, stderr, failed } = await create(namespace, listOf(pods), DRY_RUN);
  if (failed) throw new Error(stderr);
  const isToken = (item) => item?.name?.startsWith('kube-api-access-');
  const withoutToken = (_, value) => (Array.isArray(value) ? value.filter((item) => !isToken(item)) : value);
  return stdout.split(/^(?=\{)/m).map((text) => JSON.parse(text, withoutToken).spec);
}

const registry = skip || (await startRegistry(t));
const webhook = skip || (await install(t, registry));
const [namespace, outside] = skip ? [] : await Promise.all([webhook.namespace(t), Namespace.create(t, 'baseline')]);

t.test('pods', { skip }, async (t) => {
  t.jobs = 7;

  t.test('a Job whose images have only an ENTRYPOINT completes', async (t) => {
    const containers = [
      { name: 'job', image: await registry.publish('job', { Entrypoint: ['/bin/busybox', ...CONTAINERS[0].command] }) },
      {
        name: 'proxy',
        image: await registry.publish('proxy', { Entrypoint: ['/bin/busybox', ...CONTAINERS[1].command] }),
        readinessProbe,
      },
    ];
    const complete = async (name, annotations) => {
      t.hasStrict(await create(namespace, jobOf(name, templateOf(annotations, containers))), {
        failed: false,
        stderr: '',
      });
      const { outcome, codes, logs, pod } = await namespace.job(name);
      t.strictSame([outcome, codes], ['Complete', { job: 0, proxy: 0 }]);
      t.matchStrict(logs.job, new RegExp(`^${pod.metadata.name}$`, 'm'));
      return pod;
    };
    const [plain, wrapped] = await Promise.all([complete('plain', ROLES), complete('wrapped', VITAL)]);
    t.strictSame([wrappedIn(plain), wrappedIn(wrapped)], [[], ['job', 'proxy']]);
    t.equal(plain.spec.containers[0].image, containers[0].image);
    t.matchStrict(wrapped.spec.containers[0].image, /job:1@sha256:/);
  });

  t.test('a Helm 3 hook completes', { skip: !helm && 'neither helm3 nor helm is Helm 3' }, async (t) => {
    const { dir } = createPod(t);
    mkdirSync(join(dir, 'templates'));
    writeFileSync(join(dir, 'Chart.yaml'), 'apiVersion: v2\nname: shop\nversion: 1.0.0\n');
    const hook = jobOf('migrate', templateOf(ROLES), { 'helm.sh/hook': 'pre-install' });
    writeFileSync(join(dir, 'templates/hook.yaml'), JSON.stringify(hook));
    const scope = ['--kube-context', kubeContext, '--namespace', namespace.name];
    const [file, ...args] = [...onNode, helm, 'install', 'shop', dir, '--timeout=2m', ...scope];
    t.matchStrict((await run(file, args)).stdout, 'STATUS: deployed');
    t.hasStrict(await namespace.job('migrate'), { outcome: 'Complete', codes: { job: 0, proxy: 0 } });
  });

  t.test('each case of inject is stored as inject would have it', async (t) => {
    const pods = Object.values(CASES)
      .flatMap((details) => [details, withWrappers(details)])
      .map((details, index) => podOf(details, `case-${index}`, tagOf('busybox')));
    const { items } = JSON.parse(await inject(JSON.stringify(listOf(pods))));
    const [admitted, injected] = [await specsIn(namespace, pods), await specsIn(outside, items)];
    t.equal(admitted.length, pods.length);
    t.strictSame(admitted, injected);
    t.notMatch(await namespace.kubectl('get', 'pods', '--output=name'), 'case-', 'and a dry run stores nothing');
  });

  t.test('a pod that did not ask is unchanged, as is one in a namespace that did not', async (t) => {
    const [plain, annotated] = await specsIn(outside, [podWith({ note: 'a' }), podWith()]);
    t.strictSame(annotated, plain);
    t.strictSame(await specsIn(namespace, [podWith({ note: 'a' })]), [plain]);
  });

  t.test('what inject has wrapped is left alone', async (t) => {
    const pod = podWith(undefined, [...CONTAINERS, { name: 'logs', image: 'elsewhere.example/logs' }]);
    const done = JSON.parse(await inject(JSON.stringify(pod), '--skip=logs', '--executable=/bin/epitaph'));
    t.strictSame(await specsIn(namespace, [done]), await specsIn(outside, [done]));
  });

  t.test('kubectl shows warnings and denials, for a workload too', async (t) => {
    const securityContext = { capabilities: { drop: ['ALL'], add: ['SETUID'] } };
    const noKill = [CONTAINERS[0], { ...CONTAINERS[1], securityContext }];
    const misspelt = { ...ROLES, 'epitaph/sidecars': 'prxy' };
    const jobTemplate = { spec: { template: templateOf(misspelt) } };
    const cronJob = { ...jobOf('nightly'), kind: 'CronJob', spec: { schedule: '0 0 * * *', jobTemplate } };
    for (const [object, failed, stderr] of [
      [podWith(undefined, noKill), false, /^Warning: epitaph: spec.containers\[1\].*KILL.*$/],
      [podWith(misspelt), true, /denied the request: metadata.annotations.epitaph\/sidecars: .*did you mean proxy\?/],
      [jobOf('no-kill', templateOf(VITAL, noKill)), false, /^Warning: epitaph: spec.template.spec.*KILL/m],
      [cronJob, false, /^Warning: epitaph: as it stands, .*did you mean proxy\?/],
    ]) {
      t.matchStrict(await create(namespace, object, DRY_RUN), { failed, stderr });
    }
  });

  t.test('a container that a later injector adds is wrapped on the second call', async (t) => {
    const [shared, pod] = [await webhook.namespace(t), createPod(t)];
    const { cert } = createCertificate(pod.dir, 'other');
    const script = [join(root, 'test/support/webhook/other-injector.mjs'), 'other.key', 'other.crt', tagOf('busybox')];
    const other = pod.spawn([...onNode, process.execPath, ...script]);
    await other.prints('\n');
    const url = `https://127.0.0.1:${/\d+/.exec(other.stdout)}`;
    const name = `zzz-${shared.name}`;
    t.teardown(() => shared.kubectl('delete', 'mutatingwebhookconfiguration', name));
    const hook = {
      name: 'other.example.com',
      admissionReviewVersions: ['v1'],
      clientConfig: { url, caBundle: cert.toString('base64') },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }],
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': shared.name } },
      sideEffects: 'None',
    };
    const type = { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'MutatingWebhookConfiguration' };
    await shared.apply([{ ...type, metadata: { name }, webhooks: [hook] }]);
    await eventually('the other injector', async () => (await specsIn(shared, [podWith()]))[0].containers.length === 2);
    await other.prints(`first saw ${WRAPPER}`);

    const jobs = [jobOf('plain', templateOf(ROLES)), jobOf('wrapped', templateOf({ ...VITAL, ...NO_SIGNALS }))];
    await shared.apply(jobs);
    for (const { metadata } of jobs) {
      t.hasStrict(await shared.job(metadata.name), { outcome: 'Complete', codes: { agent: 0, job: 0, proxy: 0 } });
    }
  });
});

t.test('under load, a new certificate and a deleted replica cost no admission', { skip }, async (t) => {
  const batch = Array.from({ length: 20 }, () => podWith());
  const counts = { wrapped: 0, failures: [] };
  let isOver = false;
  t.teardown(() => void (isOver = true));
  const load = [1, 2, 3].map(async () => {
    while (!isOver) {
      const specs = await specsIn(namespace, batch).catch((error) => (counts.failures.push(error.message), []));
      for (const { containers } of specs) {
        if (containers[0].command[0] === WRAPPER) counts.wrapped++;
        else counts.failures.push('not wrapped');
      }
    }
  });
  const goesOn = (from = counts.wrapped) => eventually('more admissions', () => counts.wrapped > from + 100);
  const replicas = (await webhook.kubectl('get', 'pods', '--output=name')).split('\n');
  t.equal(replicas.length, 2);
  await goesOn();

  // By a new authority, which is the harder case. A change to a pod makes the kubelet update its Secrets at once.
  await webhook.issueCertificate('second');
  await eventually('the new certificate', async () => {
    await webhook.kubectl('annotate', 'pods', '--all', '--overwrite', `touched=${Date.now()}`);
    const logs = await Promise.all(replicas.map((replica) => webhook.kubectl('logs', replica)));
    return logs.every((log) => log.match(/using the certificate/g).length === 2);
  });
  await goesOn();

  // The one that has the API server's connections, if only one has.
  const admitted = async (replica) => (await webhook.kubectl('logs', replica, '--since=3s')).split('injected').length;
  const [first, second] = await Promise.all(replicas.map(admitted));
  await webhook.kubectl('delete', replicas[first > second ? 0 : 1]);
  await webhook.isRolledOut();
  await goesOn();
  isOver = true;
  await Promise.all(load);
  t.strictSame(counts.failures, [], `none failed of ${counts.wrapped}`);
});

t.test('while it is down, only pods that asked are held up, and never its own', { skip }, async (t) => {
  await webhook.kubectl('label', 'namespace', webhook.name, `epitaph/inject=${webhook.name}`);
  await webhook.kubectl('delete', 'deployment', 'epitaph-webhook', '--cascade=foreground');
  t.matchStrict(await create(namespace, podWith(), DRY_RUN), { failed: true, stderr: 'failed calling webhook' });
  t.hasStrict(await create(namespace, podWith({}), DRY_RUN), { failed: false });
  const own = { scope: ['--context', kubeContext, '--namespace', webhook.name] };
  t.matchStrict(
    (await create(own, podWith(), DRY_RUN)).stderr,
    'violates PodSecurity "restricted',
    'which comes after us',
  );
});
