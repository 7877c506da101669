import t from 'tap';
import { injectPod, optionOf, variables } from '../fixtures/manifests.js';

t.test('release-on follows restartPolicy', async (t) => {
  const releaseOn = async (restartPolicy, settings) =>
    optionOf((await injectPod({ restartPolicy }, settings)).proxy, 'release-on');
  t.equal(await releaseOn('Never'), undefined);
  t.equal(await releaseOn('OnFailure'), 'success');
  t.equal(await releaseOn('Always'), 'never');
  t.equal(await releaseOn(undefined), 'never');
  t.equal(await releaseOn('OnFailure', { 'release-on': ['exit'] }), 'exit');
});

t.test('a sidecar holds TERM for a little less than the grace period', async (t) => {
  for (const [grace, hold] of [
    [undefined, undefined],
    [30, undefined],
    [120, '115s'],
    [10, '8s'],
    [1, '0.8s'],
    [0, '0s'],
  ]) {
    const { job, proxy } = await injectPod({ terminationGracePeriodSeconds: grace });
    t.equal(optionOf(proxy, 'hold-timeout'), hold, `grace period ${grace}`);
    t.equal(optionOf(job, 'hold-timeout'), undefined);
  }
});

t.test('the wait for sidecars lasts as long as their startup probes allow', async (t) => {
  const startupProbe = { tcpSocket: { port: 1 }, initialDelaySeconds: 5, failureThreshold: 10 };
  const more = [{ name: 'logs', command: ['ship'], startupProbe }];
  const { job, proxy, logs } = await injectPod({ proxy: { startupProbe }, more }, { sidecars: ['logs', 'proxy'] });
  t.same(
    [logs, proxy, job].map((container) => optionOf(container, 'birth-timeout')),
    [undefined, '105s', '210s'],
  );
});

t.test("nothing is derived for an option that the container's env sets", async (t) => {
  const env = [...variables({ EPITAPH_READY: 'file:///up' }), { name: 'EPITAPH_RELEASE_ON', valueFrom: { x: 1 } }];
  const { proxy } = await injectPod({
    restartPolicy: 'Always',
    proxy: { env, readinessProbe: { tcpSocket: { port: 1 } } },
  });
  t.same(proxy.command, [
    '/.epitaph/epitaph',
    '--name=proxy',
    '--keystones=job',
    '--sidecars=proxy',
    '--platform-restart=always',
    '--',
    'serve',
  ]);
  t.same(proxy.env, env);
});

t.test('all wait for a mesh, and only the keystones tell it to quit', async (t) => {
  const { job, proxy } = await injectPod({}, { preset: ['istio'] });
  t.equal(optionOf(job, 'preset'), 'istio');
  t.equal(optionOf(proxy, 'preset'), undefined);
  t.equal(optionOf(proxy, 'birth-deps'), 'http://localhost:15021/healthz/ready');
});

t.test("birth-deps that take the place of a preset's wait are warned of", async (t) => {
  const warningsFor = async (value) =>
    (await injectPod({ proxy: { env: [{ name: 'EPITAPH_BIRTH_DEPS', value }] } }, { preset: ['istio'] })).warnings;
  t.match(await warningsFor('db:5432'), [/proxy has birth-deps of its own.*add http:..localhost:15021/]);
  t.strictSame(await warningsFor('db:5432,http://localhost:15021/healthz/ready'), []);
});

t.test('a misspelt name in --skip or --command is warned of', async (t) => {
  const parts = { more: [{ name: 'logs', command: ['tail'] }] };
  const { warnings } = await injectPod(parts, { skip: ['lgos'], commands: new Map([['web', ['serve']]]) });
  t.match(warnings, [/^--skip has no effect: .*"lgos".*logs/, /^--command has no effect: .*"web"/]);
  t.strictSame((await injectPod(parts, { skip: ['logs'] })).warnings, []);
});

t.test('an unlisted container is wrapped; a skipped one and a native sidecar are not', async (t) => {
  const native = { name: 'native', restartPolicy: 'Always' };
  const parts = { more: [{ name: 'other', command: ['x'] }, { name: 'sql' }], initContainers: [native] };
  const { other, sql, spec } = await injectPod(parts, { skip: ['sql'] });
  t.equal(optionOf(other, 'name'), 'other');
  t.strictSame(sql, { name: 'sql' });
  t.strictSame(spec.initContainers[0], native);
});

t.test('a given ENTRYPOINT goes before args, and the kubelet expands nothing in it', async (t) => {
  const parts = { proxy: { command: undefined, args: ['$(PORT)'] } };
  const annotated = await injectPod({ ...parts, annotations: { 'epitaph/command.proxy': "sh -c 'echo $$ $(id)'" } });
  t.same(annotated.proxy.command.slice(-4), ['--', 'sh', '-c', 'echo $$$$ $$(id)']);
  t.same(annotated.proxy.args, ['$(PORT)']);
  t.same((await injectPod({}, { commands: new Map([['proxy', ['other']]]) })).proxy.command.slice(-2), ['--', 'serve']);
});

t.test('annotations win over flags', async (t) => {
  const { job, spec } = await injectPod({
    annotations: { 'epitaph/keystones': 'proxy, job', 'epitaph/image': 'mine:2' },
  });
  t.same(job.command, [
    '/.epitaph/epitaph',
    '--name=job',
    '--keystones=proxy,job',
    '--platform-restart=no',
    '--',
    'work',
  ]);
  t.equal(spec.initContainers[0].image, 'mine:2');
  t.equal(
    (await injectPod({ annotations: { 'epitaph/keystones': '' } })).spec.initContainers,
    undefined,
    'empty opts out',
  );
});

t.test('names that are taken are avoided', async (t) => {
  const mount = { name: 'graveyard', mountPath: '/graveyard' };
  const { spec, job } = await injectPod({
    job: { volumeMounts: [mount], env: variables({ BASE: '/run', EPITAPH_GRAVEYARD: '$(BASE)/graves' }) },
    volumes: [{ name: 'epitaph' }, { name: 'graveyard' }],
    initContainers: [{ name: 'epitaph' }],
  });
  t.same(spec.volumes.slice(2), [
    { name: 'epitaph-2', emptyDir: {} },
    { name: 'graveyard-2', emptyDir: {} },
  ]);
  t.match(spec.initContainers[1], { name: 'epitaph-2', volumeMounts: [{ name: 'epitaph-2' }] });
  t.strictSame(job.volumeMounts, [
    mount,
    { name: 'epitaph-2', mountPath: '/.epitaph', readOnly: true },
    { name: 'graveyard-2', mountPath: '/run/graves' },
  ]);
});

t.test("the init container has the keystone's CPU, memory and user, but is never root", async (t) => {
  const resources = { requests: { cpu: 0.5 }, limits: { memory: '1Gi', 'vendor.example/gpu': 1 } };
  const [installer] = (await injectPod({ job: { resources }, securityContext: { runAsUser: 1000 } })).spec
    .initContainers;
  t.strictSame(installer.resources, { requests: { cpu: '0.5' }, limits: { memory: '1Gi' } });
  t.equal(installer.securityContext.runAsUser, 1000);
  t.equal(
    (await injectPod({ securityContext: { runAsUser: 0 } })).spec.initContainers[0].securityContext.runAsUser,
    65534,
  );
});

t.test('warnings', async (t) => {
  const warningsOf = async (job) => (await injectPod({ job })).warnings;
  for (const memory of ['16Mi', '31Mi', '32M', '512m', 1e7, '2e7', '20000Ki']) {
    t.match(
      await warningsOf({ resources: { limits: { memory } } }),
      [/^in.yaml:\d+: the memory limit of job.*32Mi/],
      `${memory}`,
    );
  }
  t.match(await warningsOf({ resources: { limits: { memory: '40Mi' } } }), [/40Mi, leaves little room/]);
  for (const memory of ['80Mi', '1G', '0.5Gi', 1e8, '1e8'])
    t.same(await warningsOf({ resources: { limits: { memory } } }), []);
  t.match(await warningsOf({ resources: { limits: { 'ephemeral-storage': '100Mi' } } }), [/ephemeral-storage/]);
  t.match(await warningsOf({ command: ['sleep', 5] }), [/will not read 5 as one/]);
  t.same(await warningsOf({ command: ['sleep', '5', '5s', '1.2.3'] }), []);
  t.match(await warningsOf({ env: variables({ EPITAPH_REDY: 'x' }) }), [/did you mean EPITAPH_READY/]);
});

t.test('what Airflow and Argo add to collect results stays unwrapped, unless it is named', async (t) => {
  const xcom = { name: 'airflow-xcom-sidecar', command: ['sh'] };
  const more = [xcom, { name: 'wait', command: ['argoexec', 'wait'] }, { name: 'supervisor', command: ['mine'] }];
  const wrappedIn = ({ spec }) => spec.containers.flatMap((container) => optionOf(container, 'name') ?? []);
  t.strictSame(wrappedIn(await injectPod({ more })), ['job', 'proxy', 'supervisor']);
  const named = await injectPod(
    { more, annotations: { 'epitaph/stop-signal.wait': 'INT' } },
    { sidecars: [xcom.name] },
  );
  t.equal(wrappedIn(named).length, 5);
});
