// What a pod says of starting, stopping and restarting. test/e2e/inject-parity.test.ts runs the results.
import t from 'tap';
import { injectPod, optionOf, variables } from '../fixtures/manifests.js';

const optionsOf = (container, ...options) => options.map((option) => optionOf(container, option));
const exec = (...command) => ({ exec: { command } });
const tcp = { tcpSocket: { port: 80 } };
const namesIn = ({ spec }) => spec.containers.map(({ name }) => name);

t.test('the grace period, and the 2 s that the kubelet always gives', async (t) => {
  for (const [grace, flag] of [
    [120, '120s'],
    [30, undefined],
    [0, '2s'],
  ]) {
    t.equal(optionOf((await injectPod({ terminationGracePeriodSeconds: grace })).proxy, 'grace-period'), flag);
  }
});

t.test('a preStop moves into a wrapper that can be released, and stays otherwise', async (t) => {
  const lifecycle = { preStop: exec('flush', 'a b'), postStart: exec('warm') };
  const { job, proxy, warnings } = await injectPod({ job: { lifecycle }, proxy: { lifecycle } });
  t.strictSame(optionsOf(proxy, 'pre-stop', 'action-timeout', 'grace-period'), ["exec:flush 'a b'", '30s', '32s']);
  t.strictSame([proxy.lifecycle, job.lifecycle], [{ postStart: exec('warm') }, lifecycle]);
  t.match(warnings, [/preStop hook of proxy runs once the keystones have ended/]);

  const deployment = await injectPod({ restartPolicy: 'Always', proxy: { lifecycle } });
  t.strictSame([optionOf(deployment.proxy, 'pre-stop'), deployment.proxy.lifecycle], [undefined, lifecycle]);
  const own = await injectPod({ proxy: { lifecycle, env: variables({ EPITAPH_PRE_STOP: 'signal:HUP' }) } });
  t.strictSame([optionOf(own.proxy, 'pre-stop'), own.proxy.lifecycle], [undefined, lifecycle]);
  t.match(own.warnings, [/runs only when the pod is deleted/]);
});

t.test('the time that a preStop sleeps comes off the hold', async (t) => {
  for (const preStop of [{ sleep: { seconds: 15 } }, exec('/bin/sleep', '15'), exec('/bin/sh', '-c', 'sleep 15')]) {
    for (const restartPolicy of ['Never', 'Always']) {
      const { proxy, warnings } = await injectPod({ restartPolicy, proxy: { lifecycle: { preStop } } });
      t.strictSame([optionOf(proxy, 'hold-timeout'), warnings], ['12s', []]);
    }
  }
  const { warnings } = await injectPod({ job: { lifecycle: { preStop: { sleep: { seconds: 25 } } } } });
  t.match(warnings, [/job sleeps 25s before it is stopped.*raise terminationGracePeriodSeconds/]);
});

t.test('a sidecar is restarted, unless the kubelet does that or someone needs to see its end', async (t) => {
  const restartOf = async (parts) => optionsOf((await injectPod(parts)).proxy, 'restart', 'max-restarts');
  t.strictSame(await restartOf({ proxy: { readinessProbe: tcp } }), ['always', 'unlimited']);
  const checked = { annotations: { 'epitaph/health.proxy': 'http://localhost:80/healthz' } };
  t.strictSame(await restartOf(checked), ['always', 'unlimited'], 'a health check stands for a liveness probe');
  t.strictSame(await restartOf({ restartPolicy: 'OnFailure' }), ['on-failure', 'unlimited'], 'it may be a single step');
  for (const parts of [
    { restartPolicy: 'Always' },
    { proxy: { restartPolicy: 'Never' } },
    { job: { env: variables({ EPITAPH_VITAL_DEPS: 'proxy' }) } },
    { annotations: { 'epitaph/birth-deps.job': 'proxy:succeeded' } },
    { proxy: { env: variables({ EPITAPH_RESTART: 'no' }) } },
  ]) {
    t.strictSame(await restartOf(parts), [undefined, undefined], JSON.stringify(parts));
  }
});

t.test("a container's own restart rules", async (t) => {
  const rule = (operator, ...values) => ({
    restartPolicy: 'Never',
    restartPolicyRules: [{ action: 'Restart', exitCodes: { operator, values } }],
  });
  for (const [job, restartPolicy, platform, releaseOn] of [
    [{ restartPolicy: 'OnFailure' }, 'Never', 'on-failure', 'success'],
    [{ restartPolicy: 'Always' }, 'Never', 'always', 'never'],
    [{ restartPolicy: 'Never' }, 'OnFailure', 'no', undefined],
    [rule('NotIn', 0), 'Never', 'on-failure', 'success'],
    [rule('In', 42, 43, 7), 'Never', '7,42-43', undefined],
    [rule('NotIn', 0, 2), 'Never', '1,3-255', undefined],
  ]) {
    const pod = await injectPod({ job, restartPolicy });
    t.strictSame([optionOf(pod.job, 'platform-restart'), optionOf(pod.proxy, 'release-on')], [platform, releaseOn]);
    t.match(pod.warnings, restartPolicy === 'Never' ? { length: 1, 0: /ContainerRestartRules/ } : { length: 0 });
  }
  const more = [{ name: 'upload', command: ['x'], restartPolicy: 'OnFailure' }];
  const { upload } = await injectPod({ more }, { keystones: ['job', 'upload'] });
  t.strictSame(optionsOf(upload, 'platform-restart', 'release-on'), ['1-255', undefined], 'one of two is retried');
});

t.test('a startup probe covers the wait', async (t) => {
  const proxy = { startupProbe: { ...tcp, failureThreshold: 10 } };
  const livenessProbe = { ...exec('check'), initialDelaySeconds: 20, timeoutSeconds: 4 };
  const added = await injectPod({ proxy, job: { livenessProbe } });
  t.strictSame(added.job.startupProbe, { ...exec('check'), timeoutSeconds: 4, periodSeconds: 2, failureThreshold: 75 });
  t.strictSame([added.job.livenessProbe, added.proxy.startupProbe], [livenessProbe, proxy.startupProbe]);
  t.equal((await injectPod({ proxy, job: { startupProbe: tcp } })).job.startupProbe.failureThreshold, 13);
  t.equal((await injectPod({ job: { livenessProbe } }, { sidecars: [] })).job.startupProbe, undefined, 'no wait');

  const upload = {
    name: 'upload',
    command: ['x'],
    livenessProbe,
    env: variables({ EPITAPH_BIRTH_DEPS: 'job:succeeded' }),
  };
  const { startupProbe } = (await injectPod({ more: [upload] }, { keystones: ['job', 'upload'] })).upload;
  t.ok(startupProbe.failureThreshold * startupProbe.periodSeconds > 7 * 86_400, 'a wait that has no timeout');
});

t.test("a readiness probe's initial delay counts towards the timeout", async (t) => {
  const { job } = await injectPod({ proxy: { readinessProbe: { ...tcp, initialDelaySeconds: 60 } } });
  t.equal(optionOf(job, 'birth-timeout'), '90s');
});

t.test('containers move only for a postStart hook, and kubectl keeps its default', async (t) => {
  const lifecycle = { postStart: exec('x') };
  const DEFAULT = 'kubectl.kubernetes.io/default-container';
  const more = [
    { name: 'other', command: ['x'] },
    { name: 'logs', command: ['x'] },
  ];
  const moved = await injectPod({ job: { lifecycle }, more }, { sidecars: ['logs', 'proxy'] });
  t.strictSame(namesIn(moved), ['proxy', 'logs', 'job', 'other']);
  t.equal(moved.metadata.annotations[DEFAULT], 'job');
  const chosen = await injectPod({ proxy: { lifecycle }, annotations: { [DEFAULT]: 'proxy' } });
  t.strictSame([namesIn(chosen), chosen.metadata.annotations[DEFAULT]], [['proxy', 'job'], 'proxy']);
  const still = await injectPod();
  t.strictSame([namesIn(still), still.metadata.annotations[DEFAULT]], [['job', 'proxy'], undefined]);
});

t.test('a probe that a later container answers is not waited for', async (t) => {
  const readinessProbe = { httpGet: { port: 9808 } };
  const readyWith = async (other, job) => {
    const { proxy, warnings } = await injectPod({
      job,
      proxy: { readinessProbe },
      more: [{ name: 'other', ...other }],
    });
    return [optionOf(proxy, 'ready') !== undefined, warnings.length];
  };
  t.strictSame(await readyWith({ command: ['x', '--http-endpoint=0.0.0.0:9808'] }), [false, 1]);
  t.strictSame(await readyWith({ command: ['x'] }, { ports: [{ containerPort: 9808 }] }), [false, 1]);
  t.strictSame(await readyWith({ command: ['x', 'localhost:9808', '127.0.0.1:9808', '19808'] }), [true, 0], 'a client');
  t.strictSame(await readyWith({ command: ['x'] }, { command: ['psql', '-p', '9808'] }), [true, 0], 'a keystone');
});

t.test("a preset's container never waits for itself", async (t) => {
  const args = ['--health-check', '--quitquitquit'];
  const sql = { name: 'db', image: 'gcr.io/cloud-sql-connectors/cloud-sql-proxy:2', args };
  const preset = ['cloudsql'];
  const unlisted = await injectPod({ more: [sql] }, { preset });
  t.strictSame([unlisted.db, unlisted.warnings], [sql, []]);
  t.equal(optionOf(unlisted.proxy, 'birth-deps'), 'http://localhost:9090/startup');

  const listed = await injectPod({ more: [{ ...sql, command: ['x'] }] }, { preset, sidecars: ['proxy', 'db'] });
  t.strictSame([optionOf(listed.proxy, 'birth-deps'), optionOf(listed.db, 'birth-deps')], [undefined, undefined]);
  t.equal(optionOf((await injectPod({}, { preset })).proxy, 'birth-deps'), undefined, 'it may be this one');
  const bystander = { name: 'cloudsql-exporter', command: ['x'], ports: [{ containerPort: 9090 }] };
  t.ok(optionOf((await injectPod({ more: [bystander] }, { preset }))[bystander.name], 'name'), 'it is still released');
  t.match((await injectPod({ more: [{ ...sql, args: [] }] }, { preset })).warnings, [/needs --health-check/]);
});

t.test('what cannot be made up for gets a warning', async (t) => {
  const podAddress = { name: 'IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } };
  for (const [parts, warning] of [
    [{ proxy: { livenessProbe: tcp } }, /kills it for good/],
    [{ proxy: { livenessProbe: tcp }, restartPolicy: 'Always', terminationGracePeriodSeconds: 60 }, /TERM for 55s/],
    [
      { proxy: { resizePolicy: [{ restartPolicy: 'RestartContainer' }] }, restartPolicy: 'Always' },
      /a resize restarts/,
    ],
    [{ proxy: { readinessProbe: tcp }, job: { lifecycle: { postStart: exec('x') } } }, /postStart hook of job begins/],
    [{ proxy: { readinessProbe: tcp, env: [podAddress], args: ['--bind=$(IP)'] } }, /given the pod's IP/],
    [{ proxy: { image: 'nginx:1.27' } }, /has a STOPSIGNAL.*--resolve-images/],
    [{ proxy: { lifecycle: { stopSignal: 'SIGNOPE' } } }, /"SIGNOPE" is no signal/],
    [{ proxy: { restartPolicy: 'Always' } }, /the pod never ends/],
    [{ proxy: { command: ['/init'] } }, /only as PID 1/],
    [{ resources: { limits: { memory: '60Mi' } } }, /memory limit of the pod, 60Mi, is too small.*Add 64Mi/],
    [{ shareProcessNamespace: true }, /also match the wrappers/],
    [{ runtimeClassName: 'wasmtime' }, /WebAssembly/],
    [{ securityContext: { seccompProfile: { type: 'Localhost' } } }, /confine the wrapper too/],
    [{ job: { securityContext: { seLinuxOptions: { level: 's0:c1' } } } }, /SELinux level/],
    [{ job: { securityContext: { capabilities: { drop: ['ALL'], add: ['SETUID'] } } } }, /add the capability KILL/],
    [
      { automountServiceAccountToken: false, annotations: { 'epitaph/birth-deps.job': 'k8s://x' } },
      /needs a service-account/,
    ],
  ]) {
    t.match((await injectPod(parts)).warnings, { length: 1, 0: warning }, String(warning));
  }
});
