// What `inject` does with a pod that it has seen before, and that others may have changed since.
import t from 'tap';
import { CASES, podOf } from '../fixtures/inject-cases.js';
import { inject, optionOf, podSpec, settingsWith } from '../fixtures/manifests.js';

const settings = settingsWith({ keystones: [], sidecars: [] });
const annotations = { 'epitaph/keystones': 'job', 'epitaph/sidecars': 'proxy' };
const podWith = (parts, more) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { generateName: 'p-', annotations: { ...annotations, ...more } },
  spec: podSpec(parts),
});
const namesIn = ({ spec }) => spec.containers.map(({ name }) => name);

const injected = async (pod) => JSON.parse((await inject(JSON.stringify(pod), settings)).text);

for (const [title, details] of Object.entries(CASES)) {
  t.test(title, async (t) => {
    const once = JSON.stringify(await injected(podOf(details, 'p', 'busybox')));
    t.equal((await inject(once, settings)).text, once, 'a second pass changes nothing');
  });
}

t.test('a container that another injector adds later gets what it would have got at first', async (t) => {
  const startupProbe = { tcpSocket: { port: 1 }, failureThreshold: 10 };
  const parts = { proxy: { startupProbe }, more: [{ name: 'logs', command: ['ship'], startupProbe }] };
  const pod = podWith(parts, { 'epitaph/sidecars': 'logs,proxy', 'epitaph/preset': 'istio' });
  const added = [
    { name: 'istio-proxy' },
    { name: 'agent', command: ['watch'], livenessProbe: { tcpSocket: { port: 2 } } },
  ];
  const withAdded = ({ spec, ...rest }) => ({ ...rest, spec: { ...spec, containers: [...added, ...spec.containers] } });
  const late = await injected(withAdded(await injected(pod)));
  t.strictSame(late, await injected(withAdded(pod)));
  t.strictSame(late.spec.containers[0], { name: 'istio-proxy' });
  t.equal(optionOf(late.spec.containers[1], 'birth-timeout'), '200s');
});

t.test('containers that were moved are put in order again', async (t) => {
  const once = await injected(podWith({ job: { lifecycle: { postStart: { exec: { command: ['x'] } } } } }));
  t.strictSame(namesIn(once), ['proxy', 'job']);
  t.strictSame(
    await injected({ ...once, spec: { ...once.spec, containers: once.spec.containers.toReversed() } }),
    once,
  );
});

t.test("another injector's changes to a wrapped container stay", async (t) => {
  const pod = await injected(podWith({ proxy: { readinessProbe: { httpGet: { port: 80 } } } }));
  const [job, proxy] = pod.spec.containers;
  Object.assign(job, { command: ['/launcher'], args: job.command });
  proxy.readinessProbe.httpGet = { port: 15020, path: '/app-health/proxy/readyz' };
  t.strictSame(await injected(pod), pod);
});

t.test('a second pass with another --executable is refused', async (t) => {
  const at = (path) => ({ ...settings, executable: [path] });
  const { text } = await inject(JSON.stringify(podWith()), at('/bin/epitaph'));
  t.equal((await inject(text, at('/bin/epitaph'))).text, text);
  for (const other of [at('/opt/epitaph'), settings]) await t.rejects(inject(text, other), /already injected/);
});

t.test('a skipped container that was wrapped by hand is no sign of an earlier pass', async (t) => {
  const logs = {
    name: 'logs',
    command: ['/bin/epitaph', '--name=logs', '--keystones=logs', '--', 'ship'],
    volumeMounts: [{ name: 'graveyard', mountPath: '/graveyard' }],
  };
  const pod = podWith({ more: [logs], volumes: [{ name: 'graveyard', emptyDir: {} }] }, { 'epitaph/skip': 'logs' });
  const once = await injected(pod);
  t.strictSame([optionOf(once.spec.containers[0], 'name'), once.spec.containers[2]], ['job', logs]);
  t.strictSame(await injected(once), once);
});

t.test('a pod that would take all memory or time does not', async (t) => {
  const env = Array.from({ length: 60 }, (_, n) => ({ name: `V${n + 1}`, value: n > 0 ? `$(V${n})$(V${n})` : 'x' }));
  t.equal(optionOf((await injected(podWith({ job: { env } }))).spec.containers[0], 'name'), 'job');
  const more = Array.from({ length: 127 }, (_, n) => ({ name: `c${n}`, command: ['x'] }));
  await t.rejects(injected(podWith({ more })), /more than 128 containers/);
});
