import t from 'tap';
import { injectPod, injectWrapped, optionOf, variables } from '../../support/manifests.js';

t.test("nothing is derived for an option that the container's env sets", async (t) => {
  const env = [...variables({ EPITAPH_READY: 'file:///up' }), { name: 'EPITAPH_UNCAUGHT_TERM', valueFrom: { x: 1 } }];
  const { proxy } = await injectPod({ proxy: { env, readinessProbe: { tcpSocket: { port: 1 } } } });
  t.strictSame(proxy.command, ['/.epitaph/epitaph', '--name=proxy', '--platform-restart=always', '--', 'serve']);
  t.strictSame(proxy.env, env);
});

t.test('an option with no container is for every wrapper that does not set it', async (t) => {
  const annotations = { 'epitaph/log-level': 'debug', 'epitaph/log-level.job': 'warn' };
  const more = [{ name: 'other', command: ['x'], env: variables({ EPITAPH_LOG_LEVEL: 'error' }) }];
  const { job, proxy, other } = await injectWrapped({ annotations, more });
  t.strictSame(
    [job, proxy, other].map((container) => optionOf(container, 'log-level')),
    ['warn', 'debug', undefined],
  );
});

t.test("birth-deps that take the place of a preset's wait are warned of", async (t) => {
  const warningsFor = async (value) => {
    const more = [{ name: 'other', command: ['x'], env: variables({ EPITAPH_BIRTH_DEPS: value }) }];
    return (await injectPod({ more }, { preset: ['istio'] })).warnings;
  };
  t.matchStrict(await warningsFor('db:5432'), [/other has birth-deps of its own.*add http:..localhost:15021/]);
  t.strictSame(await warningsFor('db:5432,http://localhost:15021/healthz/ready'), []);
});

t.test('a misspelt name in --skip or --command is warned of', async (t) => {
  const parts = { more: [{ name: 'logs', command: ['tail'] }] };
  const { warnings } = await injectPod(parts, { skip: ['lgos'], commands: new Map([['web', ['serve']]]) });
  t.matchStrict(warnings, [/^--skip has no effect: .*"lgos".*logs/, /^--command has no effect: .*"web"/]);
  t.strictSame((await injectPod(parts, { skip: ['logs'] })).warnings, []);
});

t.test('a skipped container is noted for the webhook, which plans an annotated pod again', async (t) => {
  const { sql, metadata } = await injectPod(
    { more: [{ name: 'sql' }], annotations: { 'epitaph/keystones': 'job,proxy' } },
    { skip: ['sql'] },
  );
  t.strictSame([sql, metadata.annotations['epitaph/skip']], [{ name: 'sql' }, 'sql']);
});

t.test('a given ENTRYPOINT goes before args, and the kubelet expands nothing in it', async (t) => {
  const parts = { proxy: { command: undefined, args: ['$(PORT)'] } };
  const annotated = await injectWrapped({
    ...parts,
    annotations: { 'epitaph/command.proxy': "sh -c 'echo $$ $(id)'" },
  });
  t.strictSame(annotated.proxy.command.slice(-4), ['--', 'sh', '-c', 'echo $$$$ $$(id)']);
  t.strictSame(annotated.proxy.args, ['$(PORT)']);
  t.strictSame((await injectWrapped({}, { commands: new Map([['proxy', ['other']]]) })).proxy.command.slice(-2), [
    '--',
    'serve',
  ]);
});

t.test('annotations win over flags', async (t) => {
  const { job, spec } = await injectWrapped({
    annotations: { 'epitaph/keystones': 'proxy, job', 'epitaph/image': 'mine:2' },
  });
  t.equal(optionOf(job, 'keystones'), 'job,proxy');
  t.equal(spec.initContainers[0].image, 'mine:2');
  t.equal(
    (await injectPod({ annotations: { 'epitaph/keystones': '' } })).spec.initContainers,
    undefined,
    'empty opts out',
  );
});

t.test('names that are taken are avoided', async (t) => {
  const mount = { name: 'graveyard', mountPath: '/graveyard' };
  const { spec, job } = await injectWrapped({
    job: { volumeMounts: [mount], env: variables({ BASE: '/run', EPITAPH_GRAVEYARD: '$(BASE)/graves' }) },
    volumes: [{ name: 'epitaph' }, { name: 'graveyard' }],
    initContainers: [{ name: 'epitaph' }],
  });
  t.strictSame(spec.volumes.slice(2), [
    { name: 'epitaph-2', emptyDir: {} },
    { name: 'graveyard-2', emptyDir: { medium: 'Memory' } },
  ]);
  t.matchStrict(spec.initContainers[0], { name: 'epitaph-2', volumeMounts: [{ name: 'epitaph-2' }] });
  t.strictSame(job.volumeMounts, [
    mount,
    { name: 'epitaph-2', mountPath: '/.epitaph', readOnly: true },
    { name: 'graveyard-2', mountPath: '/run/graves' },
  ]);
});

t.test('what Airflow and Argo add to collect results stays unwrapped, unless it is named', async (t) => {
  const xcom = { name: 'airflow-xcom-sidecar', command: ['sh'] };
  const more = [xcom, { name: 'wait', command: ['argoexec', 'wait'] }, { name: 'supervisor', command: ['mine'] }];
  const wrappedIn = ({ spec }) => spec.containers.flatMap((container) => optionOf(container, 'name') ?? []);
  t.strictSame(wrappedIn(await injectPod({ more })), ['job', 'supervisor']);
  const named = await injectPod({ more, annotations: { 'epitaph/stop-signal.wait': 'INT' } });
  t.strictSame(wrappedIn(named), ['job', 'wait', 'supervisor']);
});
