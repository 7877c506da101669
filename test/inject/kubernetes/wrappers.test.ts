// Who is wrapped, and what a pod says of how its wrappers start and stop.
import t from 'tap';
import {
  containersOf,
  inject,
  injectPod,
  injectWrapped,
  objectsOf,
  optionOf,
  podYaml,
  variables,
  WRAPPED,
} from '../../support/manifests.js';

const optionsOf = (container, ...options) => options.map((option) => optionOf(container, option));
const exec = (...command) => ({ exec: { command } });
const tcp = { tcpSocket: { port: 80 } };
const wrappedIn = ({ spec }) => containersOf(spec).flatMap((container) => optionOf(container, 'name') ?? []);
const other = (more) => ({ name: 'other', command: ['x'], ...more });
const NO_ROLES = { keystones: [], sidecars: [] };
const annotated = (options) =>
  Object.fromEntries(Object.entries(options).map(([key, text]) => [`epitaph/${key}`, text]));

t.test('a container is wrapped for an option that needs it, or for a wrapper that watches it', async (t) => {
  const service = {
    restartPolicy: 'Always',
    more: [other()],
    initContainers: [{ ...other(), name: 'old', restartPolicy: 'Always' }],
  };
  for (const [options, wrapped, settings] of [
    [{}, []],
    [
      {
        'log-level.job': 'debug',
        'restart.proxy': 'always',
        'post-stop': 'exec:x',
        'stop-delay': '1s',
        ready: 'file:///a',
      },
      [],
    ],
    [{ 'post-stop.job': 'exec:x' }, ['job']],
    [{ 'health.proxy': 'localhost:80' }, ['proxy']],
    [{ 'vital-deps.job': 'old' }, ['old', 'job']],
    [{ 'birth-deps.job': 'k8s://other,db:5432' }, ['job']],
    [{ 'on-peer-exit.other': 'exec:x' }, ['proxy', 'job', 'other']],
    [{ 'notifier.job': 'a=restart', 'vital-deps': 'proxy' }, ['proxy', 'job']],
    [{ 'death-deps.proxy': 'job' }, ['job', 'proxy'], NO_ROLES],
    [{ 'death-deps.old': 'job' }, ['old', 'job'], NO_ROLES],
  ]) {
    t.strictSame(
      wrappedIn(await injectPod({ ...service, annotations: annotated(options) }, settings)),
      wrapped,
      JSON.stringify(options),
    );
  }
  t.strictSame(wrappedIn(await injectPod({ job: { env: variables({ EPITAPH_VITAL_DEPS: 'proxy' }) } })), [
    'proxy',
    'job',
  ]);
});

t.test('no wrapper is told of a sidecar that the kubelet manages', async (t) => {
  const { job, proxy } = await injectWrapped();
  const common = ['--uncaught-term=drop', '--'];
  t.strictSame(job.command, [
    '/.epitaph/epitaph',
    '--name=job',
    '--vital-deps=proxy',
    '--keystones=job',
    '--platform-restart=no',
    ...common,
    'work',
  ]);
  t.strictSame(proxy.command, ['/.epitaph/epitaph', '--name=proxy', '--platform-restart=always', ...common, 'serve']);
});

t.test('in a Job, a container with no role stays an ordinary one, and is released', async (t) => {
  for (const [restartPolicy, releaseOn] of [['Never'], ['OnFailure', 'success']]) {
    const pod = await injectPod({ restartPolicy, more: [other()] });
    t.strictSame([wrappedIn(pod), pod.other.restartPolicy], [['job', 'other'], undefined]);
    t.strictSame(optionsOf(pod.other, 'keystones', 'sidecars', 'release-on'), ['job', undefined, releaseOn]);
  }
  const asked = await injectPod({ restartPolicy: 'OnFailure', more: [other()] }, { 'release-on': ['exit'] });
  t.equal(optionOf(asked.other, 'release-on'), 'exit');
  t.strictSame(wrappedIn(await injectPod({ more: [other()] }, { skip: ['other'] })), []);
});

t.test('one that waits for the end of all keystones is work too', async (t) => {
  const pod = await injectPod({ more: [other()], annotations: annotated({ 'birth-deps.other': 'job:succeeded' }) });
  t.strictSame(
    [pod.job, pod.other].map((container) => optionOf(container, 'keystones')),
    ['job,other', 'job,other'],
  );
});

t.test('so is one that waits for such a container', async (t) => {
  const annotations = annotated({ 'birth-deps.other': 'job:succeeded', 'birth-deps.last': 'other:succeeded' });
  const { last } = await injectPod({ more: [other(), other({ name: 'last' })], annotations });
  t.equal(optionOf(last, 'keystones'), 'job,other,last');
});

t.test('a helper stays for the retry of the job that it serves', async (t) => {
  const servedIn = async (restartPolicy, settings) =>
    optionOf(
      (await injectPod({ restartPolicy, annotations: annotated({ 'death-deps.proxy': 'job' }) }, settings)).proxy,
      'death-deps',
    );
  t.strictSame([await servedIn('OnFailure', NO_ROLES), await servedIn('Never', NO_ROLES)], ['job:succeeded', 'job']);
});

t.test("a sidecar's stop delay holds the kubelet's TERM", async (t) => {
  const delayed = (more) =>
    injectPod({ terminationGracePeriodSeconds: 120, annotations: annotated({ 'stop-delay.proxy': '1m', ...more }) });
  const byRole = await delayed();
  t.strictSame(
    [wrappedIn(byRole), ...optionsOf(byRole.proxy, 'keystones', 'sidecars', 'hold-timeout')],
    [['proxy', 'job'], 'job', 'proxy', '115s'],
  );
  const { proxy } = await delayed({ 'death-deps.proxy': 'job' });
  t.strictSame(optionsOf(proxy, 'keystones', 'on-term', 'hold-timeout'), [undefined, 'hold', '115s']);
});

t.test('TERM is dropped only for a command that would have been PID 1', async (t) => {
  t.equal(optionOf((await injectWrapped({ shareProcessNamespace: true })).job, 'uncaught-term'), undefined);
  const { job, proxy } = await injectWrapped({ annotations: annotated({ 'stop-signal.proxy': 'QUIT' }) });
  t.strictSame([optionOf(job, 'uncaught-term'), optionOf(proxy, 'uncaught-term')], ['drop', undefined]);
});

t.test('a boolean is read as kubectl reads it', async (t) => {
  const manifest = podYaml({ annotations: WRAPPED, shareProcessNamespace: true });
  for (const [word, isTrue] of Object.entries({ yes: true, True: true, ON: true, '!!bool true': true, no: false })) {
    const { warnings } = await inject(manifest.replace('Namespace: true', `Namespace: ${word}`));
    t.equal(/also match the wrappers/.test(warnings.join()), isTrue, word);
  }
});

t.test('the grace period, and the 2 s that the kubelet always gives', async (t) => {
  for (const [grace, flag] of [
    [120, '120s'],
    [30, undefined],
    [0, '2s'],
  ]) {
    t.equal(optionOf((await injectWrapped({ terminationGracePeriodSeconds: grace })).job, 'grace-period'), flag);
  }
});

t.test('a preStop moves into a wrapper that can be released, and stays otherwise', async (t) => {
  const lifecycle = { preStop: exec('flush', 'a b'), postStart: exec('warm') };
  const pod = await injectWrapped({ job: { lifecycle }, proxy: { lifecycle }, more: [other({ lifecycle })] });
  t.strictSame(optionsOf(pod.other, 'pre-stop', 'action-timeout', 'grace-period'), ["exec:flush 'a b'", '30s', '32s']);
  t.strictSame(
    [pod.other.lifecycle, pod.job.lifecycle, pod.proxy.lifecycle],
    [{ postStart: exec('warm') }, lifecycle, lifecycle],
  );
  const own = await injectPod({ more: [other({ lifecycle, env: variables({ EPITAPH_PRE_STOP: 'signal:HUP' }) })] });
  t.strictSame([optionOf(own.other, 'pre-stop'), own.other.lifecycle], [undefined, lifecycle]);
  t.matchStrict(own.warnings, [/runs only when the pod is deleted/]);
});

const rule = (action, operator, ...values) => ({
  restartPolicy: 'Never',
  restartPolicyRules: [{ action, exitCodes: { operator, values } }],
});

t.test("a container's own restart rules", async (t) => {
  for (const [job, restartPolicy, platform, releaseOn] of [
    [{ restartPolicy: 'OnFailure' }, 'Never', 'on-failure', 'success'],
    [{ restartPolicy: 'Never' }, 'OnFailure', 'no', undefined],
    [rule('Restart', 'NotIn', 0), 'Never', 'on-failure', 'success'],
    [rule('Restart', 'In', 42, 43, 7), 'Never', '7,42-43', undefined],
    [rule('Restart', 'NotIn', 0, 2), 'Never', '1,3-255', undefined],
  ]) {
    const pod = await injectPod({ job, restartPolicy, more: [other()] });
    t.strictSame([optionOf(pod.job, 'platform-restart'), optionOf(pod.other, 'release-on')], [platform, releaseOn]);
    t.matchStrict(pod.warnings, restartPolicy === 'Never' ? { length: 1, 0: /ContainerRestartRules/ } : { length: 0 });
  }
  t.strictSame(
    wrappedIn(await injectPod({ job: { restartPolicy: 'Always' }, more: [other()] })),
    [],
    'the work never ends',
  );
  const more = [{ name: 'upload', command: ['x'], restartPolicy: 'OnFailure' }, other()];
  const { upload } = await injectPod({ more }, { keystones: ['job', 'upload'] });
  t.strictSame(optionsOf(upload, 'platform-restart', 'release-on'), ['1-255', undefined], 'one of two is retried');
});

t.test('a pod that restarts all its containers gets an empty graveyard each time', async (t) => {
  const job = { ...rule('RestartAllContainers', 'In', 42), image: 'app:1' };
  const pod = await injectWrapped({ job });
  t.strictSame([pod.epitaph.args, pod.spec.volumes[1].emptyDir], [['install', '/.epitaph', '--empty=/graveyard'], {}]);
  const { epitaph } = await injectWrapped({ job }, { image: [], executable: ['/bin/epitaph'] });
  t.strictSame([epitaph.image, epitaph.args], ['app:1', ['install', '--empty=/graveyard']]);
});

t.test('the graveyard is in memory, unless a retry after a reboot needs an end that is in it', async (t) => {
  const graveyardOf = async (restartPolicy, options) =>
    (await injectWrapped({ restartPolicy, more: [other()], annotations: annotated(options) })).spec.volumes[1].emptyDir;
  const after = { 'birth-deps.other': 'job:succeeded' };
  const memory = { medium: 'Memory' };
  t.strictSame(
    [await graveyardOf('Never', after), await graveyardOf('OnFailure', {}), await graveyardOf('OnFailure', after)],
    [memory, memory, {}],
  );
});

t.test('a container that waits is neither Ready nor killed meanwhile', async (t) => {
  const annotations = annotated({ 'birth-deps.job': 'proxy' });
  const proxy = { startupProbe: { ...tcp, failureThreshold: 10 } };
  const waiting = async (job) => (await injectPod({ proxy, job, annotations })).job;
  const livenessProbe = { ...exec('check'), initialDelaySeconds: 20, timeoutSeconds: 4 };
  const delayed = await waiting({ livenessProbe });
  t.strictSame(delayed.startupProbe, { ...exec('check'), timeoutSeconds: 4, periodSeconds: 2, failureThreshold: 75 });
  t.strictSame([delayed.livenessProbe, optionOf(delayed, 'birth-timeout')], [livenessProbe, '100s']);
  t.equal((await waiting({ startupProbe: tcp })).startupProbe.failureThreshold, 13);
  for (const job of [{}, { livenessProbe: tcp }, { readinessProbe: exec('true') }]) {
    t.strictSame((await waiting(job)).startupProbe.exec.command, [
      '/.epitaph/epitaph',
      'wait',
      'job:started',
      '--timeout=60s',
    ]);
  }
  t.equal((await injectWrapped({ job: { livenessProbe } })).job.startupProbe, undefined, 'no wait');

  const upload = other({ livenessProbe, env: variables({ EPITAPH_BIRTH_DEPS: 'job:succeeded' }) });
  const { startupProbe } = (await injectPod({ more: [upload] })).other;
  t.ok(startupProbe.failureThreshold * startupProbe.periodSeconds > 7 * 86_400, 'a wait that has no timeout');
});

t.test('a native sidecar that waits gets no startup probe, which would hold up the others', async (t) => {
  const { proxy } = await injectPod({
    proxy: { livenessProbe: tcp },
    annotations: annotated({ 'birth-deps.proxy': 'db:5432' }),
  });
  t.strictSame(
    [proxy.startupProbe, proxy.livenessProbe.initialDelaySeconds, proxy.readinessProbe.exec.command[2]],
    [undefined, 30, 'proxy:started'],
  );
});

t.test('ordinary containers move only for a postStart hook, and kubectl keeps its default', async (t) => {
  const lifecycle = { postStart: exec('x') };
  const DEFAULT = 'kubectl.kubernetes.io/default-container';
  const resultOf = async (parts, more) => {
    const { spec, metadata } = await injectPod(
      { ...parts, annotations: { 'epitaph/birth-deps.job': 'proxy', ...more } },
      NO_ROLES,
    );
    return [spec.containers.map(({ name }) => name).join(), metadata.annotations[DEFAULT]];
  };
  t.strictSame(await resultOf({ job: { lifecycle }, more: [other()] }), ['proxy,job,other', 'job']);
  t.strictSame(await resultOf({ proxy: { lifecycle } }, { [DEFAULT]: 'proxy' }), ['proxy,job', 'proxy']);
  t.strictSame(await resultOf({}), ['job,proxy', undefined]);
});

t.test('all ordinary wrappers wait for a mesh that comes later, and only the keystones tell it to quit', async (t) => {
  const pod = await injectWrapped({ more: [other()] }, { preset: ['istio'] });
  t.strictSame(
    [pod.job, pod.other, pod.proxy].map((container) => optionsOf(container, 'preset', 'birth-deps')),
    [
      ['istio', undefined],
      [undefined, 'http://localhost:15021/healthz/ready'],
      [undefined, undefined],
    ],
  );
  t.matchStrict(pod.job.env, [
    { name: 'EPITAPH_ISTIO_STATUS', valueFrom: { fieldRef: { fieldPath: /sidecar.istio.io.status/ } } },
  ]);
  t.equal(
    optionOf((await injectPod({ more: [other()] }, { preset: ['cloudsql'] })).other, 'birth-deps'),
    undefined,
    'it may be this one',
  );
});

t.test('a limit grows by what the wrapper needs, and the QoS class stays', async (t) => {
  const grown = async (resources) => (await injectWrapped({ job: { resources } })).job.resources;
  const memory = (limit, request) => ({
    ...(request && { requests: { memory: request } }),
    ...(limit && { limits: { memory: limit } }),
  });
  t.strictSame(await grown(memory('1Gi', '1024Mi')), memory('1056Mi', '1056Mi'));
  t.strictSame(await grown(memory('128Mi', '64Mi')), memory('160Mi', '64Mi'));
  t.strictSame(await grown(memory('100M')), memory('130425Ki'));
  t.strictSame(await grown(memory(undefined, '64Mi')), memory(undefined, '64Mi'));
  t.strictSame((await grown({ limits: { 'ephemeral-storage': '100Mi' } })).limits, { 'ephemeral-storage': '196Mi' });
  t.strictSame(
    (await injectWrapped({ resources: memory('1Gi', '1Gi') })).spec.resources,
    memory('1088Mi', '1088Mi'),
    "the pod's",
  );
  t.strictSame((await injectPod({ job: { resources: memory('8Mi') } })).job.resources, memory('8Mi'), 'no wrapper');
});

t.test("our init container is small, has the keystone's user, and is never root", async (t) => {
  const installerOf = async (parts) => (await injectWrapped(parts)).epitaph;
  const small = { cpu: '100m', memory: '64Mi' };
  for (const [resources, expected] of [
    [undefined, undefined],
    [{ limits: { cpu: 8, memory: '16Gi', 'vendor.example/gpu': 1 } }, { requests: small, limits: small }],
    [
      { limits: { cpu: '10m', memory: '8Mi' } },
      { requests: { ...small, cpu: '10m' }, limits: { ...small, cpu: '10m' } },
    ],
    [
      { requests: { cpu: 0.5, memory: '8Mi' }, limits: { memory: '1Gi' } },
      { requests: { ...small, memory: '8Mi' }, limits: { memory: '1Gi' } },
    ],
  ]) {
    t.strictSame((await installerOf({ job: { resources } })).resources, expected);
  }
  const userOf = async (securityContext) => (await installerOf({ securityContext })).securityContext.runAsUser;
  t.strictSame(
    [await userOf({ runAsUser: 1000 }), await userOf({ runAsUser: 0 }), await userOf()],
    [1000, 65534, undefined],
  );
});

t.test('numbers mean what they mean to kubectl', async (t) => {
  const job = { securityContext: { runAsUser: 'USER' }, resources: { limits: { memory: 'LIMIT' } } };
  const input = podYaml({ job, annotations: WRAPPED }).replace('USER', '01750').replace('LIMIT', '1_048_576_000');
  const [{ spec }] = objectsOf((await inject(input)).text);
  t.strictSame(
    [spec.initContainers[0].securityContext.runAsUser, spec.containers[0].resources.limits.memory],
    [1000, '1032Mi'],
  );
});

t.test('what cannot be made up for gets a warning', async (t) => {
  for (const [parts, warning] of [
    [
      { job: { lifecycle: { postStart: exec('x') } }, annotations: annotated({ 'birth-deps.job': 'db:1' }) },
      /postStart hook of job begins/,
    ],
    [{ more: [other({ image: 'nginx:1.27' })] }, /has a STOPSIGNAL.*--resolve-images/],
    [{ proxy: { lifecycle: { stopSignal: 'SIGNOPE' } } }, /"SIGNOPE" is no signal/],
    [{ proxy: { command: ['/init'] } }, /only as PID 1/],
    [{ job: { command: ['sleep', 5, '5', '5s', '1.2.3'] } }, /will not read 5 as one/],
    [{ job: { env: variables({ EPITAPH_REDY: 'x' }) } }, /did you mean EPITAPH_READY/],
    [{ shareProcessNamespace: true }, /also match the wrappers/],
    [{ runtimeClassName: 'wasmtime' }, /WebAssembly/],
    [{ securityContext: { seccompProfile: { type: 'Localhost' } } }, /confine the wrapper too/],
    [{ job: { securityContext: { seLinuxOptions: { level: 's0:c1' } } } }, /SELinux level/],
    [{ job: { securityContext: { capabilities: { drop: ['ALL'], add: ['SETUID'] } } } }, /add the capability KILL/],
    [
      { automountServiceAccountToken: false, annotations: annotated({ 'birth-deps.job': 'k8s://x' }) },
      /needs a service-account/,
    ],
  ]) {
    t.matchStrict((await injectWrapped(parts)).warnings, { length: 1, 0: warning }, String(warning));
  }
  const unwrapped = await injectPod({
    shareProcessNamespace: true,
    os: { name: 'windows' },
    proxy: { command: ['/init'] },
  });
  t.strictSame(unwrapped.warnings, [], 'none of it matters with no wrapper');
});
