// What `inject` does with a pod that it has seen before, and that others may have changed since.
import t from 'tap';
import { CASES, podOf } from '../../support/inject-cases.js';
import { containerIn, inject, optionOf, podSpec, settingsWith, WRAPPED } from '../../support/manifests.js';

const settings = settingsWith({ keystones: [], sidecars: [] });
const annotations = { 'epitaph/keystones': 'job', 'epitaph/sidecars': 'proxy', ...WRAPPED };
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
    for (const more of [{}, { 'epitaph/post-stop.job': 'sleep:0s', 'epitaph/post-stop.proxy': 'sleep:0s' }]) {
      const pod = podOf({ ...details, annotations: { ...more, ...details.annotations } }, 'p', 'busybox');
      const once = JSON.stringify(await injected(pod));
      t.equal((await inject(once, settings)).text, once, 'a second pass changes nothing');
    }
  });
}

t.test('a container that another injector adds later is planned too', async (t) => {
  const startupProbe = { tcpSocket: { port: 1 }, failureThreshold: 10 };
  const parts = { proxy: { startupProbe }, more: [{ name: 'logs', command: ['ship'], startupProbe }] };
  const pod = podWith(parts, { 'epitaph/sidecars': 'logs,proxy', 'epitaph/preset': 'istio' });
  const added = [
    { name: 'istio-proxy' },
    { name: 'agent', command: ['watch'], livenessProbe: { tcpSocket: { port: 2 } } },
  ];
  const withAdded = ({ spec, ...rest }) => ({ ...rest, spec: { ...spec, containers: [...added, ...spec.containers] } });
  const late = await injected(withAdded(await injected(pod)));
  t.strictSame(containerIn(late.spec, 'agent').command.slice(1, 3), ['--name=agent', '--keystones=job']);
  t.strictSame(late.spec.containers[0], { name: 'istio-proxy' }, 'the keystone tells it to quit');
  t.strictSame(await injected(late), late);
});

t.test('containers that were moved are put in order again', async (t) => {
  const parts = { job: { lifecycle: { postStart: { exec: { command: ['x'] } } } } };
  const once = await injected(podWith(parts, { 'epitaph/sidecars': '', 'epitaph/birth-deps.job': 'proxy' }));
  t.strictSame(namesIn(once), ['proxy', 'job']);
  t.strictSame(
    await injected({ ...once, spec: { ...once.spec, containers: once.spec.containers.toReversed() } }),
    once,
  );
});

t.test('a newer image upgrades our containers and our volume, and changes nothing else', async (t) => {
  const pod = JSON.stringify(podWith({ proxy: { readinessProbe: { tcpSocket: { port: 1 } } } }));
  for (const delivery of [[], ['image-volume']]) {
    const withImage = async (text, image) => (await inject(text, { ...settings, delivery, image: [image] })).text;
    const old = await withImage(pod, 'ours:1');
    t.equal(old.split('ours:1').length - 1, 2);
    t.equal(await withImage(old, 'ours:2'), old.replaceAll('ours:1', 'ours:2'));
  }
});

t.test("another injector's changes to a wrapped container stay", async (t) => {
  const pod = await injected(podWith({ proxy: { readinessProbe: { httpGet: { port: 80 } } } }));
  const [job, proxy] = ['job', 'proxy'].map((name) => containerIn(pod.spec, name));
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
  t.strictSame([optionOf(once.spec.containers[0], 'name'), once.spec.containers[1]], ['job', logs]);
  t.strictSame(await injected(once), once);
});

t.test('a pod that would take all memory or time does not', async (t) => {
  const env = Array.from({ length: 60 }, (_, n) => ({ name: `V${n + 1}`, value: n > 0 ? `$(V${n})$(V${n})` : 'x' }));
  t.equal(optionOf((await injected(podWith({ job: { env } }))).spec.containers[0], 'name'), 'job');
  const more = Array.from({ length: 127 }, (_, n) => ({ name: `c${n}`, command: ['x'] }));
  await t.rejects(injected(podWith({ more })), /more than 128 containers/);
});
