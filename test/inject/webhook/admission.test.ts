import t from 'tap';
import { CASES, podOf } from '../../support/inject-cases.js';
import { containerIn, containersOf, inject, optionOf, variables, WRAPPED } from '../../support/manifests.js';
import { podWith, skip, startWebhook, wrappedPodWith } from '../../support/webhook/webhook.js';

const { admit, running } = skip ? {} : await startWebhook(t, ['--log-level=debug']);
const NO_ROLES = { keystones: [], sidecars: [] };
const injected = async (pod, settings = NO_ROLES) => JSON.parse((await inject(JSON.stringify(pod), settings)).text);
const jobOf = ({ metadata, spec }, own) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name: 'report', ...own },
  spec: { template: { metadata, spec } },
});
const misspelt = { env: variables({ EPITAPH_TYPO: '1' }) };
const namesIn = ({ spec }) => containersOf(spec).map(({ name }) => name);

async function isUntouched(t, object, more) {
  const { response } = await admit(object, more);
  t.strictSame(response, { uid: response.uid, allowed: true });
}

for (const [title, details] of Object.entries(CASES)) {
  t.test(`as inject does: ${title}`, { skip }, async (t) => {
    for (const more of [{}, WRAPPED]) {
      const pod = podOf({ ...details, annotations: { ...more, ...details.annotations } }, 'p', 'busybox');
      const { response, object } = await admit(pod);
      t.hasStrict(response, { allowed: true, patchType: 'JSONPatch' });
      t.strictSame(object, await injected(pod));
      t.hasStrict((await admit(object)).response, { allowed: true, patch: undefined }, 'a second call changes nothing');
    }
  });
}

t.test('flags are what an annotated pod does not say, and reach no other', { skip }, async (t) => {
  const flags = ['--keystones=job', '--sidecars=proxy', '--command=proxy=serve -v', '--birth-timeout=1m'];
  const webhook = await startWebhook(t, flags);
  const plain = { ...podWith({ proxy: { command: undefined } }), metadata: { name: 'p', annotations: { a: 'b' } } };
  t.equal((await webhook.admit(plain)).response.patch, undefined);
  Object.assign(plain.metadata.annotations, WRAPPED, { 'epitaph/birth-timeout': '2m' });
  const { spec } = (await webhook.admit(plain)).object;
  const [job, proxy] = [containerIn(spec, 'job'), containerIn(spec, 'proxy')];
  t.strictSame([optionOf(job, 'birth-timeout'), proxy.command.slice(-2)], ['2m', ['serve', '-v']]);
});

t.test("--sidecars-first puts them before the pod's own init containers", { skip }, async (t) => {
  const webhook = await startWebhook(t, ['--sidecars-first']);
  const pod = podWith({ initContainers: [{ name: 'migrate' }] });
  t.strictSame(namesIn((await webhook.admit(pod)).object), ['proxy', 'migrate', 'job']);
  t.strictSame(namesIn((await admit(pod)).object), ['migrate', 'proxy', 'job']);
});

t.test('what did not ask, or cannot be changed, is allowed untouched', { skip }, async (t) => {
  const pod = podWith();
  await isUntouched(t, { ...pod, metadata: { name: 'p' } });
  await isUntouched(t, { kind: 'Pod', spec: { containers: Array.from({ length: 200 }, () => ({ name: 'same' })) } });
  await isUntouched(t, { ...pod, metadata: { annotations: { 'epitaph/keystones': '' } } });
  await isUntouched(t, pod, { operation: 'UPDATE' });
  await isUntouched(t, pod, { operation: 'DELETE', object: null });
  await isUntouched(t, pod, { subResource: 'ephemeralcontainers' });
  await isUntouched(t, { ...pod, kind: 'ConfigMap' });
  const { response } = await admit(podWith({}, { 'kubernetes.io/config.mirror': 'abc' }));
  t.matchStrict(response, { allowed: true, patch: undefined, warnings: [/static pod/] });
});

t.test('a dry run gets the same answer', { skip }, async (t) => {
  t.strictSame((await admit(podWith(), { dryRun: true })).object, await injected(podWith()));
  await running.logs('injected Pod shop/report-*, in a dry run\n');
});

t.test('a denial names the field, and a fix that the owner of a pod can make', { skip }, async (t) => {
  for (const [pod, message] of [
    [
      wrappedPodWith({ job: { command: undefined } }),
      /^spec.containers\[0\]: job has no .* annotate epitaph\/command.job: /,
    ],
    [podWith({}, { 'epitaph/sidecars': 'prxy' }), /Pod "report-" has .* did you mean proxy\? .* needs epitaph\/preset/],
    [podWith({}, { 'epitaph/keystone': 'job' }), /did you mean epitaph\/keystones/],
    [wrappedPodWith({ proxy: { command: ['/kubexit', 'a'] } }), /annotate epitaph\/skip: proxy/],
    [wrappedPodWith({ os: { name: 'windows' } }), /remove the epitaph\/ annotations/],
    [wrappedPodWith({ job: { command: 5 } }), /command: this must be a list/],
  ]) {
    t.matchStrict((await admit(pod)).response, { allowed: false, patch: undefined, status: { code: 400, message } });
  }
});

t.test('a pod that would hold up all the others is denied, unless it did not ask', { skip }, async (t) => {
  const times = (length, make) => Array.from({ length }, (_, n) => make(n));
  const doubling = times(15, (n) => ({ name: `V${n + 1}`, value: n > 0 ? `$(V${n})$(V${n})` : 'a,' }));
  const unknownFlags = times(10_000, () => `--${'ab'.repeat(50)}`);
  const readinessProbe = { exec: { command: ['$(V15)'.repeat(6000)] } };
  // Each preset is sought in each image's name. That would take half a minute, so no machine is done within the limit.
  const more = times(126, (n) => ({ name: `c${n}`, command: ['x'], image: `${'a'.repeat(250)}/x` }));
  const presets = times(1000, (n) => `dapr@[::1]:${n + 1}`);
  for (const [pod, message] of [
    [wrappedPodWith({ job: { args: times(10_001, String) } }), /args: this has more than 10000 items/],
    [podWith({}, { 'epitaph/preset': 'istio,'.repeat(3000) }), /preset: .* over 16 KiB/],
    [podWith({ job: { env: [...doubling, ...variables({ EPITAPH_BIRTH_DEPS: '$(V15)' })] } }), /over 16 KiB/],
    [podWith({ more: [{ name: 'a'.repeat(64) }] }, { 'epitaph/typo': '' }), /name: this has more than 63 characters/],
    [
      wrappedPodWith({ job: { command: ['/.epitaph/epitaph', '--name=job'], args: unknownFlags } }),
      /already runs under/,
    ],
    [podWith({ proxy: { env: doubling, readinessProbe } }), /readinessProbe: .* over 64 KiB/],
    [podWith({ more }, { 'epitaph/preset': presets.join() }), /over a second to plan/],
  ]) {
    t.matchStrict((await admit(pod)).response, { allowed: false, status: { message } });
    await isUntouched(t, { ...pod, metadata: {} });
  }
});

t.test('warnings fit what the API server passes on', { skip }, async (t) => {
  const { response } = await admit(podWith({ proxy: misspelt, job: { env: variables({ 'EPITAPH_\x1b\n': '1' }) } }));
  t.matchStrict(response.warnings, [/EPITAPH_\\u001b/, /^epitaph: spec.containers\[1\].env\[0\]: .*EPITAPH_TYPO/]);
  t.notMatch(response.warnings.join(), /\p{Cc}/u);

  const more = Array.from({ length: 100 }, (_, n) => ({ name: `c${n}`, command: ['x'], ...misspelt }));
  const { warnings } = (await admit(podWith({ more }))).response;
  t.ok(warnings.join('').length < 4096);
  t.matchStrict(warnings.at(-1), `and ${100 - (warnings.length - 1)} more`);
});

t.test("a workload is never changed or denied, and gets its pods' messages as warnings", { skip }, async (t) => {
  const warningsOf = async (job, more) => {
    const { response } = await admit(job, more);
    t.hasStrict(response, { allowed: true, patch: undefined });
    return response.warnings;
  };
  await isUntouched(t, jobOf(podWith()));
  t.matchStrict(await warningsOf(jobOf(podWith({ proxy: misspelt })), { operation: 'UPDATE' }), [
    /spec.template.spec.*EPITAPH_TYPO/,
  ]);
  t.matchStrict(await warningsOf(jobOf(podWith({}, { 'epitaph/sidecars': 'prxy' }))), [
    /cannot be injected: .*mean proxy/,
  ]);
  const { metadata, spec } = podWith();
  t.matchStrict(await warningsOf(jobOf({ spec }, metadata)), [/move it to the annotations of the pod template/]);
});

t.test('called again, it wraps what another injector added, and restores the order', { skip }, async (t) => {
  const pod = podWith(
    { job: { lifecycle: { postStart: { exec: { command: ['x'] } } } }, more: [{ name: 'db', command: ['store'] }] },
    { 'epitaph/preset': 'istio', 'epitaph/birth-deps.job': 'db' },
  );
  // The creator has a volume of this name too, so ours gets another.
  pod.spec.volumes = [{ name: 'graveyard', emptyDir: {} }];
  pod.metadata.managedFields = [{ fieldsV1: { 'f:spec': { 'f:volumes': { 'k:{"name":"graveyard"}': {} } } } }];
  const once = (await admit(pod)).object;
  const [db, job] = once.spec.containers;
  const containers = [{ name: 'agent', command: ['watch'] }, job, db, { name: 'istio-proxy' }];
  const changed = { ...once, spec: { ...once.spec, containers } };
  const twice = (await admit(changed)).object;
  t.strictSame(twice, await injected(changed));
  t.strictSame(namesIn(twice), ['epitaph', 'proxy', 'agent', 'db', 'istio-proxy', 'job']);
  t.strictSame(twice.spec.containers.slice(1), [db, { name: 'istio-proxy' }, job]);
  t.equal(optionOf(twice.spec.containers[0], 'name'), 'agent');

  twice.metadata.annotations['epitaph/image'] = 'other:2';
  await isUntouched(t, twice);
  twice.metadata.annotations['epitaph/log-level.job'] = 'debug';
  t.matchStrict((await admit(twice)).response, { allowed: true, patch: undefined, warnings: [/the first ones stay/] });
});

t.test('what inject has wrapped is left alone, whatever its flags were', { skip }, async (t) => {
  const pod = wrappedPodWith({ more: [{ name: 'no-command' }] });
  for (const settings of [{ image: ['other:2'] }, { executable: ['/bin/epitaph'] }]) {
    const done = await injected(pod, { ...NO_ROLES, skip: ['no-command'], ...settings });
    await isUntouched(t, jobOf(done));
    done.metadata.managedFields = [{ fieldsV1: { 'f:spec': { 'f:volumes': { 'k:{"name":"graveyard"}': {} } } } }];
    await isUntouched(t, done);
  }
});

t.test('what inject has made native is left alone too', { skip }, async (t) => {
  const proxy = { readinessProbe: { tcpSocket: { port: 80 } } };
  const pod = podWith({ proxy, initContainers: [{ name: 'migrate' }], more: [{ name: 'no-command' }] });
  for (const settings of [
    { image: ['other:2'], 'sidecars-first': ['true'] },
    { image: [], executable: ['/bin/epitaph'] },
  ]) {
    const done = await injected(pod, { ...NO_ROLES, skip: ['no-command'], ...settings });
    await isUntouched(t, jobOf(done));
    await isUntouched(t, done);
  }
});

t.test('a pod that comes half wrapped is left alone, with a warning that names the rest', { skip }, async (t) => {
  const pod = wrappedPodWith();
  const half = await injected(pod);
  half.spec.initContainers = [containerIn(half.spec, 'epitaph')];
  half.spec.containers.push(containerIn(pod.spec, 'proxy'));
  half.metadata.managedFields = [{ fieldsV1: { 'f:spec': { 'f:volumes': { 'k:{"name":"graveyard"}': {} } } } }];
  for (const object of [half, jobOf(half)]) {
    const { response } = await admit(object);
    t.matchStrict(response, {
      allowed: true,
      patch: undefined,
      warnings: [/sidecars.*: no wrapper was seen on proxy/],
    });
    t.equal(response.warnings.length, 1);
  }
});

t.test("the log has no pod's variables or commands, even where a denial quotes them", { skip }, async (t) => {
  const env = variables({ PASSWORD: 'hunter2', EPITAPH_GRACE_PERIOD: '$(PASSWORD)', EPITAPH_HUNTER2: '1' });
  const pod = podWith({ job: { env, command: ['work', 'hunter2'] } });
  t.matchStrict((await admit(pod)).response.status.message, 'hunter2');
  env.splice(1, 1);
  pod.metadata.name = 'last';
  t.matchStrict((await admit(pod)).response.warnings, [/HUNTER2/]);
  await running.logs(/denied Pod shop\/report-\*\n.*injected Pod shop\/last, with 1 warning\n/);
  t.notMatch(running.stderr, /hunter2/i);
});
