// What an injected pod does that one with a native sidecar written by hand would not. All pods run side by side.
import t from 'tap';
import { inject, Namespace, statusesOf } from '../../support/e2e/cluster.js';
import { attempt, eventually } from '../../support/e2e/engines.js';
import { tagOf } from '../../support/e2e/images.js';
import { hasEnded, outcomeOf, runPod, wrappedIn } from '../../support/e2e/outcome.js';
import { needsCluster } from '../../support/e2e/prepare.js';
import { exec, job, KILL_VICTIM, podOf, proxy, sh, waitFor } from '../../support/inject-cases.js';

t.setTimeout(0);
t.jobs = 20;
const { skip } = await needsCluster('epitaph', 'busybox');
// No other level allows a hostPort.
const namespace = skip ? undefined : await Namespace.create(t, 'privileged');
let count = 0;

const NO_ROLES = { 'epitaph/keystones': undefined, 'epitaph/sidecars': undefined };
const NO_SIDECARS = { 'epitaph/sidecars': undefined };
const SERVICE = { restartPolicy: 'Always', terminationGracePeriodSeconds: 2 };
const inPod = { image: tagOf('busybox'), volumeMounts: [{ name: 'work', mountPath: '/work' }] };
const patient = { periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 120 };

const written = (details) => podOf(details, `pod-${count++}`, tagOf('busybox'));
const injected = async (pod, ...flags) => JSON.parse(await inject(JSON.stringify(pod), ...flags));
const run = async (details) => runPod(namespace, await injected(written(details)));
const statusOf = (pod, name) => statusesOf(pod).find((status) => status.name === name);
const endOf = (pod, name) => statusOf(pod, name).state.terminated;
const initNames = ({ spec }) => spec.initContainers.map(({ name }) => name);
const isReady = ({ status }) => status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
const succeeded = (says) => ({ phase: 'Succeeded', says });

/** Resolves with the name of the pod. */
async function launch(details) {
  const pod = await injected(written(details));
  await namespace.apply([pod]);
  return pod.metadata.name;
}

/** Each probe passes once /work/warm is there. Behind `env`, nothing tells inject that the image has a shell. */
const WAITS = {
  'a request': { probe: { httpGet: { port: 8080, path: '/warm' } }, inits: ['proxy', 'epitaph-wait'] },
  'a command, with a shell': { probe: exec('test -e /work/warm'), inits: ['proxy'] },
  'a command, with no shell': {
    probe: { exec: { command: ['test', '-e', '/work/warm'] } },
    prefix: ['env'],
    inits: ['epitaph', 'proxy'],
  },
};

for (const [title, { probe, prefix = [], inits }] of Object.entries(WAITS)) {
  const sidecar = (start) => {
    const { command, ...rest } = proxy(`httpd -p 8080 -h /work; ${start}`);
    return { ...rest, command: [...prefix, ...command], readinessProbe: { ...probe, ...patient } };
  };

  t.test(`the work waits for ${title}`, { skip }, async (t) => {
    const pod = await run({ containers: [sidecar('sleep 12; touch /work/warm'), job('ls /work/warm && say warm')] });
    t.strictSame(outcomeOf(pod), succeeded({ job: 'warm' }));
    t.strictSame([initNames(pod), wrappedIn(pod)], [inits, []]);
  });

  t.test(`a wait for ${title} gives up, and the work runs`, { skip }, async (t) => {
    const pod = await run({
      containers: [sidecar(':'), job('touch /work/warm; say done')],
      annotations: { 'epitaph/birth-timeout': '8s' },
    });
    t.strictSame(outcomeOf(pod), succeeded({ job: 'done' }));
    t.equal(statusOf(pod, 'proxy').restartCount, 0);
    const waited = Date.parse(endOf(pod, 'job').startedAt) - Date.parse(endOf(pod, 'proxy').startedAt);
    t.ok(waited >= 7000, `it waited for ${waited} ms`);
    if (inits.includes('epitaph-wait'))
      t.matchStrict(await namespace.logs(pod.metadata.name, 'epitaph-wait'), /warm.* 404/);
  });

  t.test(`a wait for ${title} gives up though the sidecar never lives so long`, { skip }, async (t) => {
    const pod = await run({
      containers: [sidecar('sleep 12 & wait; exit 1'), job('say done')],
      annotations: { 'epitaph/birth-timeout': '15s' },
    });
    t.strictSame(outcomeOf(pod), succeeded({ job: 'done' }));
  });
}

t.test('in a Job, a sidecar starts when the one before it is ready', { skip }, async (t) => {
  const readinessProbe = { ...exec('test -e /work/secret'), ...patient };
  const pod = await run({
    containers: [
      sh('agent', 'trap "exit 0" TERM; sleep 6; touch /work/secret; sleep 9999 & wait', { readinessProbe }),
      proxy('say $(ls /work/secret)'),
      job(waitFor('up')),
    ],
    annotations: { 'epitaph/sidecars': 'agent,proxy', 'epitaph/vital-deps.job': 'agent' },
  });
  t.strictSame(outcomeOf(pod), succeeded({ proxy: '/work/secret' }));
});

t.test('with sidecars-first, an init container can use the proxy', { skip }, async (t) => {
  const readinessProbe = { tcpSocket: { port: 8080 }, ...patient };
  const migrate = { ...inPod, ...sh('migrate', 'wget -O /work/migrated localhost:8080/hostname') };
  const pod = await run({
    containers: [job('[ -s /work/migrated ] && say done'), proxy('sleep 5; httpd -p 8080 -h /etc', { readinessProbe })],
    spec: { initContainers: [migrate] },
    annotations: { 'epitaph/sidecars-first': 'true' },
  });
  t.strictSame(outcomeOf(pod), succeeded({ job: 'done' }));
  t.strictSame(initNames(pod), ['proxy', 'epitaph-wait', 'migrate']);
});

t.test('a death dependency needs no roles', { skip }, async (t) => {
  const pod = await run({
    containers: [proxy(`trap 'say $(ls /work/done); exit 0' TERM`), job(`${waitFor('up')}; sleep 2; touch /work/done`)],
    annotations: { ...NO_ROLES, 'epitaph/death-deps.proxy': 'job' },
  });
  t.strictSame(outcomeOf(pod), succeeded({ proxy: '/work/done' }));
  t.strictSame([initNames(pod), wrappedIn(pod)], [['epitaph'], ['job', 'proxy']]);
});

t.test('an upload runs after a job that succeeds, and still has its sidecar', { skip }, async (t) => {
  const upload = sh('upload', 'sleep 2; say $(wget -qO- localhost:8080/result)');
  const after = (script) =>
    run({
      containers: [upload, job(script), proxy('httpd -p 8080 -h /work')],
      annotations: { 'epitaph/birth-deps.upload': 'job:succeeded' },
    });
  const [good, bad] = await Promise.all([after('sleep 3; echo report >/work/result'), after('say failed; exit 3')]);
  t.strictSame(outcomeOf(good), succeeded({ upload: 'report' }));
  t.strictSame(wrappedIn(good), ['job', 'upload']);
  t.strictSame([bad.status.phase, endOf(bad, 'job').exitCode], ['Failed', 3]);
  t.matchStrict(await namespace.logs(bad.metadata.name, 'upload'), 'a dependency can no longer be met');
});

t.test('the job fails when a vital native sidecar is killed', { skip }, async (t) => {
  const native = { ...inPod, ...proxy('touch /tmp/victim'), restartPolicy: 'Always' };
  const pod = await run({
    containers: [job(`trap 'touch /work/stopped; exit 0' TERM; ${waitFor('up')}; ${KILL_VICTIM}; sleep 9999 & wait`)],
    spec: { shareProcessNamespace: true, initContainers: [native] },
    annotations: { ...NO_SIDECARS, 'epitaph/vital-deps.job': 'proxy' },
  });
  t.strictSame([pod.status.phase, endOf(pod, 'job').exitCode], ['Failed', 125]);
  t.matchStrict(endOf(pod, 'job').message, /^epitaph: .*proxy/);
});

t.test("a sidecar runs on for its stop-delay, despite the kubelet's TERM", { skip }, async (t) => {
  const pod = await run({
    containers: [proxy(`trap 'say $(date +%s); exit 0' TERM`), job(`${waitFor('up')}; say $(date +%s)`)],
    annotations: { 'epitaph/stop-delay.proxy': '10s' },
  });
  const { phase, says } = outcomeOf(pod);
  const delay = says.proxy - says.job;
  t.strictSame([phase, endOf(pod, 'proxy').exitCode], ['Succeeded', 0]);
  t.ok(delay >= 10 && delay < 25, `it got TERM after ${delay} s`);
});

t.test('in a Job, a container with no role runs once, and is stopped if it outlasts the work', { skip }, async (t) => {
  const pod = await run({
    containers: [
      sh('brief', 'echo ran >>/work/runs'),
      sh('endless', `trap 'say term; exit 0' TERM; touch /work/up; sleep 9999 & wait`),
      job(`${waitFor('up')}; ${waitFor('runs')}; sleep 5; say $(cat /work/runs)`),
    ],
    annotations: NO_SIDECARS,
  });
  t.strictSame(outcomeOf(pod), succeeded({ endless: 'term', job: 'ran' }));
  t.strictSame(initNames(pod), ['epitaph']);
});

t.test('a Guaranteed pod stays so, and a command that fills its memory still fits', { skip }, async (t) => {
  const resources = { limits: { cpu: '500m', memory: '64Mi' } };
  const pod = await run({
    containers: [
      proxy(':', { resources, readinessProbe: { ...exec('test -e /work/up'), ...patient } }),
      job('say $(dd if=/dev/zero bs=60M count=1 | { sleep 2; wc -c; })', { resources }),
    ],
    annotations: { 'epitaph/vital-deps.job': 'proxy' },
  });
  t.strictSame(outcomeOf(pod), succeeded({ job: String(60 * 2 ** 20) }));
  t.strictSame([pod.status.qosClass, initNames(pod)], ['Guaranteed', ['epitaph', 'proxy', 'epitaph-wait']]);
});

t.test("a sidecar's image that comes late only delays the work", { skip }, async (t) => {
  const name = await launch({
    containers: [job('say done'), proxy(':', { image: 'localhost/example/absent:1', imagePullPolicy: 'Never' })],
    annotations: { 'epitaph/vital-deps.job': 'proxy' },
  });
  const stuck = await namespace.pod(
    name,
    (pod) => statusOf(pod, 'proxy')?.state.waiting?.reason === 'ErrImageNeverPull',
  );
  t.strictSame(statusOf(stuck, 'job').state, { waiting: { reason: 'PodInitializing' } }, 'no timeout is running');
  await namespace.kubectl('set', 'image', `pod/${name}`, `proxy=${tagOf('busybox')}`);
  t.strictSame(outcomeOf(await namespace.pod(name, hasEnded)), succeeded({ job: 'done' }));
});

t.test('a container is not Ready while its wrapper waits', { skip }, async (t) => {
  // The kubelet starts `later` after `job`. So once that is ready, a `job` with no probe would be too.
  const later = sh('later', 'sleep 9999', { readinessProbe: { ...exec('true'), ...patient } });
  const name = await launch({
    containers: [job('sleep 9999'), later],
    spec: SERVICE,
    annotations: { ...NO_ROLES, 'epitaph/birth-deps.job': 'file:///work/go', 'epitaph/birth-timeout': '5m' },
  });
  const waiting = await namespace.pod(name, (pod) => statusOf(pod, 'later')?.ready);
  t.strictSame([Object.keys(statusOf(waiting, 'job').state), isReady(waiting)], [['running'], false]);
  await namespace.kubectl('exec', name, '--container=later', '--', 'touch', '/work/go');
  t.equal(statusOf(await namespace.pod(name, isReady), 'job').restartCount, 0);
  await namespace.kubectl('delete', 'pod', name, '--wait=false');
});

t.test('outside a Job, a sidecar whose readiness probe goes through the app holds nothing up', { skip }, async (t) => {
  const name = await launch({
    containers: [job('httpd -f -p 8080'), proxy(':', { readinessProbe: { tcpSocket: { port: 8080 }, ...patient } })],
    spec: SERVICE,
    annotations: { 'epitaph/post-stop.job': 'exec:true', 'epitaph/post-stop.proxy': 'exec:true' },
  });
  t.strictSame(initNames(await namespace.pod(name, isReady)), ['epitaph', 'proxy']);
  await namespace.kubectl('delete', 'pod', name, '--wait=false');
});

t.test("a sidecar's named port serves a Service, and its hostPort is mapped", { skip }, async (t) => {
  const [own, moved] = [0, 1].map((step) => 20000 + 2 * (process.pid % 5000) + step);
  const serving = (name, port, hostPort) =>
    sh(name, `mkdir /tmp/www; echo ${name} >/tmp/www/index.html; exec httpd -f -p ${port} -h /tmp/www`, {
      ports: [{ name, containerPort: port, hostPort }],
      readinessProbe: { tcpSocket: { port: name }, ...patient },
    });
  const pod = written({ containers: [serving('job', 8000, own), serving('proxy', 8080, moved)], spec: SERVICE });
  const { name } = pod.metadata;
  const selector = (pod.metadata.labels = { app: name });
  const spec = { selector, ports: [{ port: 80, targetPort: 'proxy' }] };
  await namespace.apply([await injected(pod), { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec }]);
  const { status } = await namespace.pod(name, isReady);
  const fetchFrom = async (address) => {
    const command = ['timeout', '5', 'wget', '-qO-', address];
    return (await attempt('kubectl', [...namespace.scope, 'exec', name, '--container=job', '--', ...command])).stdout;
  };

  const service = await namespace.kubectl('get', 'service', name, '--output=jsonpath={.spec.clusterIP}');
  t.equal(await eventually('the Service', () => fetchFrom(service)), 'proxy');
  const [control, answer] = await Promise.all([own, moved].map((port) => fetchFrom(`${status.hostIP}:${port}`)));
  t.equal(answer, control && 'proxy', 'hostPort', { skip: !control && "this cluster's network maps no hostPort" });
  await namespace.kubectl('delete', 'pod', name, '--wait=false');
});

t.test('a second pass with a newer image upgrades a manifest', { skip }, async (t) => {
  const readinessProbe = { ...exec('test -e /work/up'), ...patient };
  const details = {
    containers: [job('say done'), proxy(':', { readinessProbe })],
    annotations: { 'epitaph/vital-deps.job': 'proxy' },
  };
  const older = await injected(written(details), '--image=localhost/epitaph:older');
  const images = ({ spec }) => spec.initContainers.map(({ image }) => image);
  t.strictSame(images(older), ['localhost/epitaph:older', tagOf('busybox'), 'localhost/epitaph:older']);
  const pod = await runPod(namespace, await injected(older));
  t.strictSame(images(pod), [tagOf('epitaph'), tagOf('busybox'), tagOf('epitaph')]);
  t.strictSame(outcomeOf(pod), succeeded({ job: 'done' }));
});
