import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import {
  chart,
  containerIn,
  containersOf,
  exampleJob,
  IMAGE,
  objectsOf,
  optionOf,
  podSpec,
  podYaml,
  ROLES,
  variables,
  WRAPPED,
} from '../support/manifests.js';
import { createPod } from '../support/pod.js';
import { savedForms } from '../support/saved-forms.js';

const pod = createPod(t);
const wrappedJob = exampleJob.replace(
  '  template:\n',
  `$&    metadata:\n      annotations: ${JSON.stringify(WRAPPED)}\n`,
);
const namesIn = (spec) => containersOf(spec).map(({ name }) => name);

function inject(input, flags = ROLES) {
  const running = pod.start(['inject', '-', ...flags]);
  running.process.stdin.end(input);
  return running.done;
}

t.test('a file and stdin give the same, and a second pass changes nothing', async (t) => {
  writeFileSync(join(pod.dir, 'job.yaml'), exampleJob);
  const { code, stdout, stderr } = await pod.run(['inject', 'job.yaml', ...ROLES]);
  t.strictSame({ code, stderr }, { code: 0, stderr: '' });
  const [job, proxy] = objectsOf(exampleJob)[0].spec.template.spec.containers;
  const {
    initContainers: [sidecar, gate, ...others],
    ...rest
  } = objectsOf(stdout)[0].spec.template.spec;
  t.strictSame([sidecar, others], [{ ...proxy, restartPolicy: 'Always' }, []]);
  t.strictSame(gate.args, ['wait', 'http://localhost:8080/hostname#follow', '--timeout=30s', '--on-timeout=pass']);
  t.strictSame(rest, { restartPolicy: 'Never', containers: [job] });
  t.equal(stdout.split('\n').length - exampleJob.split('\n').length, 9, 'few lines are added');
  t.equal((await inject(exampleJob)).stdout, stdout);
  t.matchStrict(await inject(stdout), { code: 0, stderr: /^$/ });
  t.equal((await inject(stdout)).stdout, stdout);
});

t.test('an annotation puts wrappers in, and a second pass changes only the image', async (t) => {
  const { code, stdout, stderr } = await inject(wrappedJob);
  t.strictSame({ code, stderr }, { code: 0, stderr: '' });
  const { spec } = objectsOf(stdout)[0].spec.template;
  t.strictSame(namesIn(spec), ['epitaph', 'proxy', 'epitaph-wait', 'job']);
  t.strictSame(containerIn(spec, 'job').command.slice(0, 8), [
    '/.epitaph/epitaph',
    '--name=job',
    '--vital-deps=proxy',
    '--keystones=job',
    '--platform-restart=no',
    '--uncaught-term=drop',
    '--',
    'wget',
  ]);
  t.equal(optionOf(containerIn(spec, 'proxy'), 'ready'), 'http://localhost:8080/hostname#follow');
  t.hasStrict(await inject(stdout), { code: 0, stdout, stderr: '' });
  const newer = 'registry.example/epitaph:2';
  t.hasStrict(await inject(stdout, ROLES.with(1, newer)), {
    code: 0,
    stdout: stdout.replaceAll(IMAGE, newer),
    stderr: '',
  });
});

t.test("--sidecars-first puts them before the pod's own init containers, and the annotation wins", async (t) => {
  const parts = { initContainers: [{ name: 'migrate' }], proxy: { readinessProbe: { tcpSocket: { port: 5432 } } } };
  const [first, last] = [
    ['proxy', 'epitaph-wait', 'migrate', 'job'],
    ['migrate', 'proxy', 'epitaph-wait', 'job'],
  ];
  for (const [flags, annotations, names] of [
    [[], undefined, last],
    [['--sidecars-first'], undefined, first],
    [['--sidecars-first'], WRAPPED, ['epitaph', ...first]],
    [['--sidecars-first'], { 'epitaph/sidecars-first': 'false' }, last],
    [[], { 'epitaph/sidecars-first': 'true' }, first],
  ]) {
    const { stdout, stderr } = await inject(podYaml({ ...parts, annotations }), [...ROLES, ...flags]);
    t.strictSame([namesIn(objectsOf(stdout)[0].spec), stderr], [names, ''], JSON.stringify([flags, annotations]));
    t.hasStrict(await inject(stdout, [...ROLES, ...flags]), { code: 0, stdout, stderr: '' });
  }
});

t.test('every line of a chart stays, but for the aliases of a container that moves above them', async (t) => {
  const { stdout } = await inject(chart);
  t.ok(stdout.startsWith(chart.slice(0, chart.indexOf('      containers:'))));
  const gone = chart.split('\n').filter((line) => !stdout.includes(`${line}\n`));
  t.strictSame(gone, ['        env: *env', '        volumeMounts: *mounts', '      - <<: *base']);
});

t.test('with annotations alone, other workloads pass through', async (t) => {
  const annotated = podYaml({ annotations: { ...WRAPPED, 'epitaph/keystones': 'job', 'epitaph/image': IMAGE } });
  const { stdout, stderr } = await inject(`${exampleJob}---\n${annotated}---\n${exampleJob}`, []);
  t.ok(stdout.startsWith(`${exampleJob}---\n`) && stdout.endsWith(`---\n${exampleJob}`));
  t.equal(objectsOf(stdout)[1].spec.initContainers[0].image, IMAGE);
  t.equal(stderr, '');
  t.matchStrict(await inject(exampleJob, []), { code: 0, stdout: exampleJob, stderr: /nothing was injected/ });
});

t.test('every kind of workload, in a JSON List', async (t) => {
  const template = { spec: podSpec() };
  const items = [
    { apiVersion: 'v1', kind: 'Pod', ...template },
    { apiVersion: 'batch/v1', kind: 'CronJob', spec: { jobTemplate: { spec: { template } } } },
    { apiVersion: 'batch/v1', kind: 'JobList', items: [{ spec: { template } }] },
    { apiVersion: 'batch/v1', kind: 'Job', spec: { template } },
    ...['Deployment', 'StatefulSet', 'DaemonSet'].map((kind) => ({ apiVersion: 'apps/v1', kind, spec: { template } })),
    { apiVersion: 'custom.example/v1', kind: 'Job', spec: { template } },
  ];
  const { stdout } = await inject(JSON.stringify({ apiVersion: 'v1', kind: 'List', items }, null, '\t'));
  const injected = JSON.parse(stdout).items.map((item) =>
    JSON.stringify(item).includes('"initContainers":[{"name":"proxy"'),
  );
  t.strictSame(injected, [true, true, true, true, true, true, true, false]);
  t.equal(stdout, JSON.stringify(JSON.parse(stdout), null, '\t'), 'in the layout that it came in');
});

t.test('JSON objects, one a line', async (t) => {
  const line = JSON.stringify({ kind: 'Pod', note: '}{', metadata: { annotations: WRAPPED }, spec: podSpec() });
  const { stdout } = await inject(`${line}\n${line}\n`);
  t.strictSame(
    stdout
      .trimEnd()
      .split('\n')
      .map((text) => JSON.parse(text).spec.volumes.length),
    [2, 2],
  );
});

t.test('a file means the same however it was saved', async (t) => {
  const clean = objectsOf((await inject(wrappedJob)).stdout);
  for (const [title, bytes] of savedForms(wrappedJob))
    t.strictSame(objectsOf((await inject(bytes)).stdout), clean, title);
});

t.test('warnings go to stderr, and flags reach the manifest', async (t) => {
  const input = podYaml({ annotations: WRAPPED, proxy: { command: undefined, env: variables({ EPITAPH_TYPO: '1' }) } });
  const { code, stdout, stderr } = await inject(input, [
    ...ROLES,
    '--command',
    "proxy=serve 'a b'",
    '--preset=istio,vault',
  ]);
  const [job, proxy] = ['job', 'proxy'].map((name) => containerIn(objectsOf(stdout)[0].spec, name));
  t.equal(code, 0);
  t.strictSame(proxy.command.slice(-2), ['serve', 'a b']);
  t.equal(optionOf(job, 'preset'), 'istio,vault');
  t.matchStrict(stderr, /^epitaph: warning: stdin:\d+: [^\n]*EPITAPH_TYPO[^\n]*\n$/);
});
