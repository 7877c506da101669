// Where pod templates are found, what their annotations can say, and how the executable reaches them.
import t from 'tap';
import { stringify } from 'yaml';
import {
  IMAGE,
  inject,
  injectWrapped,
  objectsOf,
  optionOf,
  podSpec,
  podYaml,
  variables,
  WRAPPED,
} from '../../support/manifests.js';

const NO_ROLES = { keystones: [], sidecars: [] };
const EVICTABLE = 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes';
const annotations = { 'epitaph/keystones': 'job', 'epitaph/sidecars': 'proxy' };
const template = (restartPolicy) => ({
  metadata: { annotations: { ...annotations, ...WRAPPED } },
  spec: podSpec({ restartPolicy }),
});
const custom = (kind, spec) =>
  stringify({ apiVersion: 'example.com/v1', kind, spec }, { aliasDuplicateObjects: false });

t.test('an annotated template in any resource', async (t) => {
  const replicas = (restartPolicy) => ({ restartPolicy, template: template() });
  for (const [text, releases] of [
    [custom('Rollout', { template: template() }), ['never']],
    [custom('Configuration', { template: template() }), ['never']],
    [custom('Simulation', { template: template('Always') }), ['never']],
    [custom('ScaledJob', { jobTargetRef: { template: template('OnFailure') } }), ['success']],
    [
      custom('PyTorchJob', { specs: { Master: replicas('OnFailure'), Worker: replicas('ExitCode') } }),
      ['success', 'exit'],
    ],
    [custom('Job', { tasks: [{ template: template('Never') }] }), ['exit']],
    [stringify({ apiVersion: 'v1', kind: 'PodTemplate', template: template('Never') }), ['exit']],
  ]) {
    const result = await inject(text, NO_ROLES);
    const wrappers = [...result.text.matchAll(/--name=job(.*?)- --\n/gs)];
    t.strictSame(
      wrappers.map(([, flags]) => /--release-on=(\w+)/.exec(flags)?.[1] ?? 'exit'),
      releases,
    );
    t.strictSame(result.warnings, []);
    t.equal((await inject(result.text, NO_ROLES)).text, result.text);
  }
});

t.test('a custom resource has to state its restartPolicy, unless its container is alone', async (t) => {
  for (const kind of ['Simulation', 'ScaledJob', 'JobSet'])
    await t.rejects(inject(custom(kind, { template: template() }), NO_ROLES), /has no restartPolicy.*write the one/);
  const alone = {
    metadata: { annotations: { 'epitaph/post-stop.job': 'sleep:1s' } },
    spec: { containers: [{ name: 'job', image: 'job:1', command: ['job'] }] },
  };
  t.matchStrict((await inject(custom('Simulation', { template: alone }), NO_ROLES)).text, '--post-stop=sleep:1s');
  const meshed = { ...alone, metadata: { annotations: { 'epitaph/keystones': 'job', 'epitaph/preset': 'istio' } } };
  await t.rejects(inject(custom('ScaledJob', { template: meshed }), NO_ROLES), /has no restartPolicy/);
});

t.test('an annotation that has no effect is reported', async (t) => {
  const one = { 'epitaph/preset': 'istio' };
  const annotated = (more, parts) => podYaml({ annotations: { ...annotations, ...more }, ...parts });
  for (const [text, warning] of [
    [stringify({ apiVersion: 'v1', kind: 'Service', metadata: { annotations: one } }), /preset has no effect here/],
    [
      stringify({ kind: 'Job', metadata: { annotations: one }, spec: { template: template() } }),
      /preset has no effect here/,
    ],
    [stringify({ kind: 'Pod', metadata: { labels: annotations }, spec: podSpec() }), /keystones has no effect here/],
    [custom('Cluster', { podAnnotations: one }), /preset has no effect here/],
    [
      custom('Workflow', { templates: [{ metadata: { annotations: one }, container: {} }] }),
      /preset has no effect here/,
    ],
    [podYaml({ annotations: { ...one, 'epitaph/keystones': '' } }), /preset has no effect: the empty/],
    [annotated({ 'epitaph/post-stop': 'sleep:1s' }), /post-stop has no effect: no container is wrapped/],
    [annotated({ 'epitaph/restart.proxy': 'no' }), /proxy is not wrapped/],
    [annotated({ ...WRAPPED, 'epitaph/command.job': 'x' }), /job has a command of its own/],
    [annotated({ 'epitaph/skip': 'a', 'epitaph/forgive.a': 'always' }, { more: [{ name: 'a' }] }), /a is not wrapped/],
    [annotated({ 'epitaph/skip': 'prxy' }), /no container is named prxy/],
    [annotated({ 'epitaph/sidecars': '', 'epitaph/sidecars-first': 'true' }), /there is no sidecar/],
    [
      annotated({ 'epitaph/sidecars': '', 'epitaph/executable': '/epitaph', 'epitaph/image': 'a' }),
      /image has no effect/,
    ],
  ]) {
    t.matchStrict((await inject(text, NO_ROLES)).warnings[0], warning);
  }
});

t.test('each workload takes the roles that it has', async (t) => {
  const text = `${podYaml({ job: { name: 'web' } })}---\n${podYaml({ job: { name: 'worker' }, proxy: { name: 'logs' } })}`;
  const pods = objectsOf((await inject(text, { keystones: ['web', 'worker'], sidecars: ['logs', 'proxy'] })).text);
  t.strictSame(
    pods.map(({ spec }) => [...spec.containers, ...spec.initContainers].map(({ name }) => name)),
    [
      ['web', 'proxy'],
      ['worker', 'logs'],
    ],
  );
});

t.test('any wrap option, for one container', async (t) => {
  const { job, proxy } = await injectWrapped({
    annotations: {
      'epitaph/stop-signal.proxy': 'QUIT',
      'epitaph/post-stop.proxy': 'exec:echo a,$(B)\nsleep:1s\n',
      'epitaph/ready.proxy': '',
      'epitaph/graveyard.proxy': '/graves',
      'epitaph/birth-timeout': '1m',
      'epitaph/birth-timeout.job': '2m',
    },
    proxy: { readinessProbe: { tcpSocket: { port: 1 } }, env: variables({ EPITAPH_STOP_SIGNAL: 'INT' }) },
  });
  t.strictSame(proxy.command.slice(2, 5), [
    '--stop-signal=QUIT',
    '--post-stop=exec:echo a,$$(B)',
    '--post-stop=sleep:1s',
  ]);
  t.equal(optionOf(proxy, 'ready'), undefined, 'an empty one derives nothing');
  t.equal(proxy.volumeMounts[1].mountPath, '/graves');
  t.strictSame(
    [job, proxy].map((container) => optionOf(container, 'birth-timeout')),
    ['2m', '1m'],
  );
  t.equal(optionOf(job, 'stop-signal'), undefined);
});

t.test('images that hold the executable need only the graveyard', async (t) => {
  const settings = { executable: ['/bin/epitaph'], image: [] };
  const { job, spec, metadata } = await injectWrapped({}, settings);
  t.equal(job.command[0], '/bin/epitaph');
  t.strictSame(job.volumeMounts, [{ name: 'graveyard', mountPath: '/graveyard' }]);
  t.strictSame(
    [spec.initContainers.length, spec.volumes],
    [1, [{ name: 'graveyard', emptyDir: { medium: 'Memory' } }]],
  );
  t.equal(metadata.annotations[EVICTABLE], 'graveyard');
  const { text } = await inject(podYaml({ annotations: WRAPPED }), settings);
  t.equal((await inject(text, settings)).text, text);
});

t.test('an image volume needs no init container', async (t) => {
  const settings = { delivery: ['image-volume'], 'image-pull-policy': ['Never'] };
  const { job, spec } = await injectWrapped({}, settings);
  t.strictSame(
    [spec.initContainers.length, spec.volumes[0]],
    [1, { name: 'epitaph', image: { reference: IMAGE, pullPolicy: 'Never' } }],
  );
  t.strictSame([job.command[0], job.volumeMounts[0].mountPath], ['/.epitaph/epitaph', '/.epitaph']);
  const { text } = await inject(podYaml({ annotations: WRAPPED }), settings);
  t.equal((await inject(text, settings)).text, text);
  await t.rejects(inject(text), /already injected/);
});

t.test('our volumes do not keep the autoscaler from evicting the pod', async (t) => {
  t.equal((await injectWrapped()).metadata.annotations[EVICTABLE], 'epitaph,graveyard');
  const { metadata } = await injectWrapped({ annotations: { [EVICTABLE]: 'cache' } });
  t.equal(metadata.annotations[EVICTABLE], 'cache,epitaph,graveyard');
});
