import { readFileSync } from 'node:fs';
import t from 'tap';
import { stringify } from 'yaml';
import { start } from '../../support/e2e/background.js';
import { inject, Namespace, statusesOf } from '../../support/e2e/cluster.js';
import { eventually, example } from '../../support/e2e/engines.js';
import { loadImageWithExecutable, tagOf } from '../../support/e2e/images.js';
import { wrappedIn } from '../../support/e2e/outcome.js';
import { needsCluster } from '../../support/e2e/prepare.js';

t.setTimeout(0);
t.jobs = 8;
const { skip } = await needsCluster('epitaph', 'busybox');
const ROLES = ['--keystones=job', '--sidecars=proxy'];
const VITAL = { 'epitaph/vital-deps.job': 'proxy' };
const serving = (command) => ['sh', '-c', `trap "exit 0" TERM; ${command} & wait`];

function jobOf(job, proxy, spec, annotations = VITAL) {
  const shared = {
    image: tagOf('busybox'),
    resources: { limits: { cpu: '500m', memory: '32Mi' } },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 1000,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
    volumeMounts: [{ name: 'work', mountPath: '/work' }],
  };
  const containers = [
    { name: 'job', ...shared, ...job },
    { name: 'proxy', ...shared, ...proxy },
  ];
  const template = {
    metadata: { annotations },
    spec: { restartPolicy: 'Never', containers, volumes: [{ name: 'work', emptyDir: {} }], ...spec },
  };
  // What the containers share comes out as anchors and aliases.
  return stringify(
    { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'job' }, spec: { backoffLimit: 2, template } },
    { version: '1.1' },
  );
}

t.test('the example Job completes', { skip }, async (t) => {
  const namespace = await Namespace.create(t, 'baseline');
  await namespace.apply(await inject(readFileSync(example('inject/job.yaml')), ...ROLES));
  const { outcome, codes, logs, pod } = await namespace.job('report');
  t.equal(outcome, 'Complete');
  t.strictSame(codes, { job: 0, proxy: 0 });
  t.matchStrict(logs.job, pod.metadata.name);
  t.strictSame(wrappedIn(pod), []);
});

t.test('a restricted namespace with a quota admits it, and a failed keystone is retried', { skip }, async (t) => {
  const namespace = await Namespace.create(t, 'restricted');
  // This is what the two containers ask for, and 32Mi for each wrapper.
  const hard = { 'limits.cpu': '1', 'limits.memory': '128Mi', 'requests.cpu': '1', 'requests.memory': '128Mi' };
  await namespace.apply([{ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'tight' }, spec: { hard } }]);
  const job = {
    command: ['sh', '-c', 'test -e /work/tried || { touch /work/tried; exit 1; }; wget -qO- localhost:8080/hostname'],
  };
  const proxy = {
    args: serving('httpd -f -p 8080 -h /etc').slice(1),
    startupProbe: { tcpSocket: { port: 8080 }, periodSeconds: 2, failureThreshold: 30 },
  };
  await namespace.apply(
    await inject(jobOf(job, proxy, { restartPolicy: 'OnFailure' }), ...ROLES, '--command=proxy=sh'),
  );
  const { outcome, pod } = await namespace.job('job');
  t.equal(outcome, 'Complete');
  t.matchStrict(statusesOf(pod), [
    { name: 'proxy', restartCount: 0 },
    { name: 'job', restartCount: 1 },
  ]);
  t.equal(pod.status.qosClass, 'Guaranteed');
});

t.test('an exec probe gets the same words from the wrapper as from the kubelet', { skip }, async (t) => {
  const namespace = await Namespace.create(t);
  const words = ['$(PLAIN)', '$$(PLAIN)', '$(NESTED)', '$(FIELD)', '$(NONE)', 'it\'s\n\\\\ $$ "x"'];
  // The kubelet's probe comes from outside the container, and so has no parent in it.
  const record =
    'who=wrapper; [ $PPID = 0 ] && who=kubelet; printf "[%s]" "$@" >/work/.$who; mv /work/.$who /work/$who';
  const env = [
    { name: 'PLAIN', value: "a 'b' $$c" },
    { name: 'NESTED', value: '$(PLAIN)' },
    { name: 'FIELD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
  ];
  const proxy = {
    command: serving('sleep 9999'),
    env,
    resources: {},
    readinessProbe: { exec: { command: ['sh', '-c', record, 'sh', ...words] }, periodSeconds: 1, timeoutSeconds: 10 },
  };
  const job = {
    command: [
      'sh',
      '-c',
      'until [ -e /work/kubelet ]; do sleep 1; done; cat /work/wrapper; echo; cmp /work/kubelet /work/wrapper',
    ],
  };
  await namespace.apply(await inject(jobOf(job, proxy), ...ROLES));
  const { outcome, logs } = await namespace.job('job');
  t.equal(outcome, 'Complete', logs.job);
  t.matchStrict(logs.job, "[a 'b' $$c][$(PLAIN)][$(PLAIN)][][$(NONE)]");
});

t.test('in the annotated Deployment, the proxy outlives the draining worker', { skip }, async (t) => {
  const namespace = await Namespace.create(t, 'baseline');
  await namespace.apply(await inject(readFileSync(example('inject/deployment.yaml'))));
  await eventually('the worker', async () => (await namespace.logs('deployment/worker', 'worker')).includes('working'));
  const logs = start('kubectl', [...namespace.scope, 'logs', '--follow', 'deployment/worker', '--container=worker']);
  await logs.prints('working');
  await namespace.kubectl('delete', 'deployment', 'worker', '--wait=false');
  t.matchStrict((await logs.done).output, /^drained$/m);
});

t.test('images that hold the executable need no installer', { skip }, async (t) => {
  const [namespace, image] = await Promise.all([Namespace.create(t), loadImageWithExecutable()]);
  const manifest = jobOf({ image, command: ['true'] }, { image, command: serving('sleep 9999') });
  await namespace.apply(await inject(manifest, ...ROLES, '--executable=/bin/epitaph'));
  const { outcome, pod } = await namespace.job('job');
  t.strictSame([outcome, pod.spec.initContainers.map(({ name }) => name)], ['Complete', ['proxy']]);
  t.equal(pod.spec.containers[0].command[0], '/bin/epitaph');
});

t.test('the API server accepts an image volume', { skip }, async (t) => {
  const namespace = await Namespace.create(t, 'baseline');
  const commands = [{ command: ['true'] }, { command: ['true'] }];
  const trial = jobOf(...commands, { volumes: [{ name: 'work', image: { reference: 'any' } }] });
  if (!(await namespace.keeps(trial, 'reference')))
    return t.pass('accepted', { skip: 'this cluster has no image volumes' });
  t.ok(await namespace.keeps(await inject(jobOf(...commands), ...ROLES, '--delivery=image-volume'), 'reference'));
});

t.test('a keystone that gives up leaves the root cause, wherever its termination message goes', { skip }, async (t) => {
  const namespace = await Namespace.create(t);
  const job = { command: ['true'], terminationMessagePath: '/work/why' };
  const proxy = { command: serving('httpd -f -p 8080'), readinessProbe: { httpGet: { port: 8080, path: '/ready' } } };
  const manifest = jobOf(job, proxy, {}, { 'epitaph/birth-deps.job': 'proxy' });
  await namespace.apply(
    await inject(manifest.replace('backoffLimit: 2', 'backoffLimit: 0'), '--keystones=job', '--birth-timeout=10s'),
  );
  const { codes, pod } = await namespace.job('job');
  t.strictSame(codes, { job: 124, proxy: 0 });
  t.matchStrict(
    pod.status.containerStatuses[0].state.terminated.message,
    /^epitaph: proxy never became ready: .*\/ready.* 404/,
  );
});
