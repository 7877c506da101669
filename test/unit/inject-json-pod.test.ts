import t from 'tap';
import { planJsonPod } from '../../lib/inject/kubernetes/json-pod.js';
import { CASES, podOf } from '../fixtures/inject-cases.js';
import { applyPatch, inject, optionOf, podSpec, settingsWith } from '../fixtures/manifests.js';

const settings = settingsWith({ keystones: [], sidecars: [] });
const annotations = { 'epitaph/keystones': 'job', 'epitaph/sidecars': 'proxy' };
const podWith = (parts, more) => ({
  metadata: { generateName: 'p-', annotations: { ...annotations, ...more } },
  spec: podSpec(parts),
});
const namesIn = ({ spec }) => spec.containers.map(({ name }) => name);

async function admit(pod, given = settings) {
  const { patch, refusal } = await planJsonPod(pod, given);
  if (refusal) throw new Error(refusal);
  return applyPatch(pod, patch);
}

for (const [title, details] of Object.entries(CASES)) {
  t.test(title, async (t) => {
    const pod = podOf(details, 'p', 'busybox');
    const once = await admit(pod);
    t.strictSame(once, JSON.parse((await inject(JSON.stringify(pod), settings)).text), 'as inject prints it');
    t.has(
      await planJsonPod(once, settings),
      { refusal: undefined, patch: { length: 0 } },
      'a second call changes nothing',
    );
    t.equal((await inject(JSON.stringify(once), settings)).text, JSON.stringify(once), 'nor does a second pass');
  });
}

t.test('a pod that did not ask is left alone', async (t) => {
  t.strictSame(await planJsonPod({ spec: podSpec() }, settingsWith()), { patch: [], warnings: [] });
});

t.test('warnings and refusals are values that name the field', async (t) => {
  const small = await planJsonPod(podWith({ proxy: { resources: { limits: { memory: '8Mi' } } } }), settings);
  t.match(small.warnings, [/^spec.containers\[1\].resources.limits.memory: the memory limit/]);
  for (const [pod, refusal] of [
    [podWith({ job: { command: undefined } }), /^spec.containers\[0\]: job has no command/],
    [podWith({}, { 'epitaph/sidecars': 'prxy' }), /Pod "p-" has no container named "prxy"/],
    [podWith({ job: { command: 5 } }), /command: this must be a list/],
    [[], /^the object: this must be KEY: VALUE pairs/],
  ]) {
    t.match(await planJsonPod(pod, settings), { refusal, patch: { length: 0 } });
  }
});

t.test('a container that another injector adds later gets what it would have got at first', async (t) => {
  const startupProbe = { tcpSocket: { port: 1 }, failureThreshold: 10 };
  const parts = { proxy: { startupProbe }, more: [{ name: 'logs', command: ['ship'], startupProbe }] };
  const pod = podWith(parts, { 'epitaph/sidecars': 'logs,proxy', 'epitaph/preset': 'istio' });
  const added = [
    { name: 'istio-proxy' },
    { name: 'agent', command: ['watch'], livenessProbe: { tcpSocket: { port: 2 } } },
  ];
  const withAdded = ({ spec, ...rest }) => ({ ...rest, spec: { ...spec, containers: [...added, ...spec.containers] } });
  const late = await admit(withAdded(await admit(pod)));
  t.strictSame(late, await admit(withAdded(pod)));
  t.strictSame(late.spec.containers[0], { name: 'istio-proxy' });
  t.equal(optionOf(late.spec.containers[1], 'birth-timeout'), '200s');
});

t.test('containers that were moved are put in order again', async (t) => {
  const once = await admit(podWith({ job: { lifecycle: { postStart: { exec: { command: ['x'] } } } } }));
  t.strictSame(namesIn(once), ['proxy', 'job']);
  t.strictSame(await admit({ ...once, spec: { ...once.spec, containers: once.spec.containers.toReversed() } }), once);
});

t.test("another injector's changes to a wrapped container stay", async (t) => {
  const pod = await admit(podWith({ proxy: { readinessProbe: { httpGet: { port: 80 } } } }));
  const [job, proxy] = pod.spec.containers;
  Object.assign(job, { command: ['/launcher'], args: job.command });
  proxy.readinessProbe.httpGet = { port: 15020, path: '/app-health/proxy/readyz' };
  t.strictSame(await planJsonPod(pod, settings), { patch: [], warnings: [] });
});

t.test('a pod whose template was injected with another image is admitted as it is', async (t) => {
  const plan = await planJsonPod(await admit(podWith()), { ...settings, image: ['other:2'] });
  t.match(plan, { refusal: undefined, patch: { length: 0 }, warnings: [/already injected/] });
});

t.test('a pod that would take all memory or time does not', async (t) => {
  const env = Array.from({ length: 60 }, (_, n) => ({ name: `V${n + 1}`, value: n > 0 ? `$(V${n})$(V${n})` : 'x' }));
  t.equal(optionOf((await admit(podWith({ job: { env } }))).spec.containers[0], 'name'), 'job');
  const more = Array.from({ length: 127 }, (_, n) => ({ name: `c${n}`, command: ['x'] }));
  t.match((await planJsonPod(podWith({ more }), settings)).refusal, /more than 128 containers/);
});
