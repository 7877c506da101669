// What the kubelet is left to do, and the waits that we add. test/system/e2e/inject-parity.test.ts runs such pods.
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { expand } from '../../../lib/inject/kubernetes/variables.js';
import {
  containersOf,
  IMAGE,
  inject,
  injectPod,
  injectWrapped,
  objectsOf,
  podSpec,
  podYaml,
  variables,
  LABELS,
} from '../../support/manifests.js';
import { createPod } from '../../support/pod.js';

const exec = (...command) => ({ exec: { command } });
const tcp = { tcpSocket: { port: 80 } };
const namesIn = ({ spec }) => containersOf(spec).map(({ name }) => name);
const native = (name, more) => ({ name, restartPolicy: 'Always', ...more });
const GIVES_UP = ['--timeout=30s', '--on-timeout=pass'];

t.test('with roles alone, a sidecar becomes native, the pod is labelled, and nothing else changes', async (t) => {
  const proxy = { command: undefined, livenessProbe: tcp, lifecycle: { preStop: exec('flush') } };
  for (const restartPolicy of ['Never', 'OnFailure', 'Always']) {
    const [job, sidecar] = JSON.parse(JSON.stringify(podSpec({ proxy }).containers));
    const { spec, metadata, warnings } = await injectPod({ proxy, restartPolicy }, { image: [] });
    const expected = { restartPolicy, initContainers: [native('proxy', sidecar)], containers: [job] };
    t.strictSame([spec, metadata, warnings], [expected, { name: 'p', labels: LABELS }, []], restartPolicy);
  }
});

t.test("sidecars start in their order, after the pod's init containers or before them", async (t) => {
  const parts = { more: [{ name: 'logs', readinessProbe: tcp }], initContainers: [{ name: 'migrate' }] };
  const sidecars = ['logs', 'proxy'];
  t.strictSame(namesIn(await injectPod(parts, { sidecars })), ['migrate', 'logs', 'epitaph-wait', 'proxy', 'job']);
  const first = await injectWrapped({ ...parts, annotations: { 'epitaph/sidecars-first': 'true' } }, { sidecars });
  t.strictSame(namesIn(first), ['epitaph', 'logs', 'epitaph-wait', 'proxy', 'migrate', 'job']);
});

t.test('each wait follows its sidecar, or the later one that this waits for', async (t) => {
  const parts = {
    proxy: { readinessProbe: tcp },
    more: [{ name: 'agent', command: ['renew'], readinessProbe: { tcpSocket: { port: 81 } } }],
  };
  const settings = { sidecars: ['agent', 'proxy'] };
  const orderOf = async (annotations) => {
    const { text } = await inject(podYaml({ ...parts, annotations }), settings);
    t.equal((await inject(text, settings)).text, text, 'a second pass changes nothing');
    const { spec } = await injectPod({ ...parts, annotations }, settings);
    return spec.initContainers.map(({ name, args }) => (args?.[0] === 'wait' ? `${name} ${args[1]}` : name));
  };
  t.strictSame(await orderOf({}), [
    'agent',
    'epitaph-wait tcp://localhost:81',
    'proxy',
    'epitaph-wait-2 tcp://localhost:80',
  ]);
  t.strictSame(await orderOf({ 'epitaph/vital-deps.job': 'agent,proxy' }), [
    'epitaph',
    'agent',
    'epitaph-wait agent',
    'proxy',
    'epitaph-wait-2 proxy',
  ]);
  t.strictSame(await orderOf({ 'epitaph/birth-deps.agent': 'proxy' }), [
    'epitaph',
    'agent',
    'proxy',
    'epitaph-wait-2 proxy',
    'epitaph-wait agent',
  ]);
  t.strictSame(await orderOf({ 'epitaph/birth-deps.agent': 'localhost:80' }), [
    'epitaph',
    'agent',
    'proxy',
    'epitaph-wait-2 tcp://localhost:80',
    'epitaph-wait agent',
  ]);
  const across = {
    ...parts,
    more: [...parts.more, { name: 'db', command: ['db'] }],
    annotations: { 'epitaph/birth-deps.agent': 'db' },
  };
  t.strictSame(namesIn(await injectPod(across, { sidecars: ['agent', 'proxy', 'db'] })).slice(1, 4), [
    'agent',
    'proxy',
    'db',
  ]);
});

t.test('one that is native already keeps its place', async (t) => {
  const initContainers = [native('db'), { name: 'migrate' }];
  const order = async (...sidecars) => namesIn(await injectPod({ initContainers }, { sidecars }));
  t.strictSame(await order('proxy', 'db'), ['proxy', 'db', 'migrate', 'job']);
  t.strictSame(await order('db', 'proxy'), ['db', 'migrate', 'proxy', 'job']);
  const first = { sidecars: ['db'], skip: ['proxy'], 'sidecars-first': ['true'] };
  t.matchStrict((await injectPod({ initContainers: initContainers.toReversed() }, first)).warnings, [
    /db .*keeps its place/,
  ]);
});

t.test('a Job waits for a readiness probe, and gives up when that does', async (t) => {
  const waitOf = async (parts, settings) => (await injectPod(parts, settings))['epitaph-wait']?.args;
  const proxy = { readinessProbe: tcp };
  t.strictSame(await waitOf({ proxy }), ['wait', 'tcp://localhost:80', ...GIVES_UP]);
  t.equal((await waitOf({ proxy: { readinessProbe: { ...tcp, initialDelaySeconds: 60 } } }))[2], '--timeout=90s');
  t.equal((await waitOf({ proxy }, { 'birth-timeout': ['5s'] }))[2], '--timeout=5s');
  t.equal((await waitOf({ proxy, annotations: { 'epitaph/birth-timeout.job': '2m' } }))[2], '--timeout=120s');
  t.equal(
    (await waitOf({ proxy: { readinessProbe: { httpGet: { port: 80, path: '/a,b' } } } }))[1],
    'http://localhost:80/a%2Cb#follow',
  );
  for (const [parts, why] of [
    [{ proxy, restartPolicy: 'Always' }, 'outside a Job'],
    [{ proxy: { ...proxy, startupProbe: tcp } }, 'the kubelet waits'],
    [{ proxy, annotations: { 'epitaph/ready.proxy': '' } }, 'turned off'],
    [{ proxy, annotations: { 'epitaph/birth-deps.proxy': 'job:started' } }, 'it waits for the job'],
  ]) {
    t.equal(await waitOf(parts), undefined, why);
  }
});

t.test('a probe that the user gives is waited for anywhere, by a wrapper only if it must be', async (t) => {
  const given = (probe) => injectPod({ restartPolicy: 'Always', annotations: { 'epitaph/ready.proxy': probe } });
  const remote = await given('redis://:sesame@localhost\nlocalhost:80');
  t.strictSame(
    [remote['epitaph-wait'].args, remote.proxy.command],
    [['wait', 'localhost:80', '--env=PROBES', ...GIVES_UP], ['serve']],
  );
  t.strictSame(remote['epitaph-wait'].env, variables({ PROBES: 'redis://:sesame@localhost' }));
  const local = await given('file:///tmp/up');
  t.strictSame(local['epitaph-wait'].args, ['wait', 'proxy', ...GIVES_UP]);
  t.strictSame(local['epitaph-wait'].volumeMounts, [{ name: 'graveyard', mountPath: '/graveyard' }]);
  t.strictSame([local.proxy.command[2], local.job.command], ['--ready=file:///tmp/up', ['work']]);
});

t.test('an exec probe becomes a startup probe that passes when the probe does, or when its time is over', async (t) => {
  const { dir } = createPod(t);
  const probeOf = async (name, ...command) => {
    const proxy = { command: ['sh', '-c', 'serve'], readinessProbe: { ...exec(...command), timeoutSeconds: 4 } };
    const pod = await injectPod({ proxy }, { image: [], 'birth-timeout': ['10m'] });
    const { exec: probe, ...timing } = pod.proxy.startupProbe;
    t.strictSame(
      [timing, namesIn(pod)],
      [{ periodSeconds: 1, failureThreshold: 610, timeoutSeconds: 4 }, ['proxy', 'job']],
    );
    const [shell, ...args] = probe.command.map((word) =>
      expand(word, () => undefined).replace(/^\/dev\/shm\/.*/, join(dir, name)),
    );
    return () => spawnSync(shell, args).status;
  };
  const never = await probeOf('never', 'test', '; exit 0', '=', 'b');
  t.strictSame([never(), never()], [1, 1]);
  writeFileSync(join(dir, 'never'), `${readFileSync(join(dir, 'never')) - 600}\n`);
  t.equal(never(), 0);
  t.equal((await probeOf('at-once', 'test', 'a b', '=', 'a b'))(), 0);
  t.equal((await probeOf('no/such/directory', 'false'))(), 0);
});

t.test('a wrapper that a second pass adds shares the installer and the volume of a wait', async (t) => {
  const rules = [{ action: 'RestartAllContainers', exitCodes: { operator: 'In', values: [42] } }];
  const job = { restartPolicy: 'Never', restartPolicyRules: rules };
  const { spec, metadata } = await injectPod({ job, proxy: { readinessProbe: exec('sh', '-c', 'true') } });
  const containers = [...spec.containers, { name: 'agent', command: ['collect'] }];
  const { text } = await inject(
    JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata, spec: { ...spec, containers } }),
  );
  const again = JSON.parse(text);
  t.strictSame([namesIn(again), again.spec.volumes], [['epitaph', 'proxy', 'job', 'agent'], spec.volumes]);
});

t.test('with no shell, our executable makes that probe', async (t) => {
  const resources = { limits: { memory: '64Mi' } };
  const pod = await injectPod({ proxy: { command: undefined, readinessProbe: exec('pg_isready', '-q'), resources } });
  t.strictSame(pod.proxy.startupProbe.exec.command, [
    '/.epitaph/epitaph',
    'wait',
    'exec:pg_isready -q',
    '--since=/.epitaph-wait/.proxy.waited',
    ...GIVES_UP,
  ]);
  t.strictSame([pod.proxy.command, pod.proxy.resources.limits.memory, pod.epitaph.image], [undefined, '96Mi', IMAGE]);
  t.strictSame(pod.spec.volumes, [
    { name: 'epitaph', emptyDir: {} },
    { name: 'graveyard', emptyDir: { medium: 'Memory' } },
  ]);
  t.strictSame(pod.proxy.volumeMounts[1], { name: 'graveyard', mountPath: '/.epitaph-wait' });
});

t.test("with images that hold the executable, the wait runs in the keystone's", async (t) => {
  const job = { image: 'app:1', securityContext: { runAsUser: 0 } };
  const pod = await injectPod({ job, proxy: { readinessProbe: tcp } }, { image: [], executable: ['/bin/epitaph'] });
  t.hasStrict(pod['epitaph-wait'], { ...job, command: ['/bin/epitaph'] });
});

t.test('the ports that only an ordinary container can serve move to the keystone', async (t) => {
  const ports = [{ containerPort: 1 }, { containerPort: 2, name: 'web' }, { containerPort: 3, hostPort: 3 }];
  t.strictSame((await injectPod({ proxy: { ports } })).job.ports, [ports[2]]);
  const parts = { proxy: { ports, livenessProbe: { httpGet: { port: 'web' } } }, restartPolicy: 'Always' };
  const { job, proxy } = await injectPod(parts);
  t.strictSame([job.ports, proxy.ports, proxy.livenessProbe.httpGet.port], [ports.slice(1), [ports[0]], 2]);
  const own = [{ containerPort: 2 }, { containerPort: 3 }];
  const clash = await injectPod({ ...parts, job: { ports: own } });
  t.strictSame([clash.job.ports, clash.proxy.ports], [own, ports], 'no port is declared twice in one container');
});

t.test('a second pass brings the wait up to date', async (t) => {
  const input = podYaml({ proxy: { readinessProbe: tcp } });
  const longer = { 'birth-timeout': ['5m'] };
  const [twice, once] = await Promise.all([(await inject(input)).text, input].map((text) => inject(text, longer)));
  t.strictSame(objectsOf(twice.text), objectsOf(once.text));
});

t.test("a preset's container that is in the pod is left to the kubelet", async (t) => {
  const sql = { name: 'db', image: 'gcr.io/cloud-sql-connectors/cloud-sql-proxy:2', args: ['--health-check'] };
  const preset = ['cloudsql'];
  const moved = await injectPod({ more: [sql] }, { preset });
  t.strictSame(
    [namesIn(moved), moved.job.command, moved.warnings],
    [['db', 'epitaph-wait', 'proxy', 'job'], ['work'], []],
  );
  t.equal(moved['epitaph-wait'].args[1], 'http://localhost:9090/startup');
  t.strictSame(namesIn(await injectPod({ more: [sql] }, { preset, sidecars: ['proxy', 'db'] })).slice(0, 2), [
    'proxy',
    'db',
  ]);
  t.matchStrict((await injectPod({ more: [{ ...sql, args: [] }] }, { preset })).warnings, [/needs --health-check/]);

  const initContainers = [native('istio-proxy', { startupProbe: tcp })];
  for (const [parts, settings] of [
    [{}, { preset: ['istio'] }],
    [{ annotations: { 'epitaph/preset.job': 'istio' } }],
    [{ job: { env: variables({ EPITAPH_PRESET: 'istio' }) } }],
  ]) {
    const pod = await injectPod({ initContainers, ...parts }, settings);
    t.strictSame([namesIn(pod), pod.job.command], [['istio-proxy', 'proxy', 'job'], ['work']]);
  }
});
