import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { chart, exampleJob, IMAGE, objectsOf, optionOf, podSpec, podYaml, ROLES } from '../fixtures/manifests.js';
import { createPod } from '../fixtures/pod.js';
import { savedForms } from '../fixtures/saved-forms.js';

const pod = createPod(t);
function inject(input, flags = ROLES) {
  const running = pod.start(['inject', '-', ...flags]);
  running.process.stdin.end(input);
  return running.done;
}

t.test('a file and stdin give the same, and a second pass changes nothing', async (t) => {
  writeFileSync(join(pod.dir, 'job.yaml'), exampleJob);
  const { code, stdout, stderr } = await pod.run(['inject', 'job.yaml', ...ROLES]);
  t.same({ code, stderr }, { code: 0, stderr: '' });
  const [job, proxy] = objectsOf(stdout)[0].spec.template.spec.containers;
  t.same(job.command.slice(0, 7), [
    '/.epitaph/epitaph',
    '--name=job',
    '--keystones=job',
    '--sidecars=proxy',
    '--platform-restart=no',
    '--',
    'wget',
  ]);
  t.equal(optionOf(proxy, 'ready'), 'http://localhost:8080/hostname#follow');
  t.equal(stdout.split('\n').length - exampleJob.split('\n').length, 18, 'as many lines as the manual says');
  t.equal((await inject(exampleJob)).stdout, stdout);
  t.match(await inject(stdout), { code: 0, stderr: /^$/ });
  t.equal((await inject(stdout)).stdout, stdout);
});

t.test('every line of a chart stays, but for the lists that grow', async (t) => {
  const { stdout } = await inject(chart);
  t.ok(stdout.startsWith(chart.slice(0, chart.indexOf('      containers:'))));
  const gone = chart.split('\n').filter((line) => !stdout.includes(`${line}\n`));
  t.same(gone, ['        volumeMounts: *mounts', '        command: [httpd, -f]']);
});

t.test('with annotations alone, other workloads pass through', async (t) => {
  const annotated = podYaml({ annotations: { 'epitaph/keystones': 'job', 'epitaph/image': IMAGE } });
  const { stdout, stderr } = await inject(`${exampleJob}---\n${annotated}---\n${exampleJob}`, []);
  t.ok(stdout.startsWith(`${exampleJob}---\n`) && stdout.endsWith(`---\n${exampleJob}`));
  t.equal(objectsOf(stdout)[1].spec.initContainers[0].image, IMAGE);
  t.equal(stderr, '');
  t.match(await inject(exampleJob, []), { code: 0, stdout: exampleJob, stderr: /nothing was injected/ });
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
  const wrapped = JSON.parse(stdout).items.map((item) => JSON.stringify(item).includes('--name=proxy'));
  t.same(wrapped, [true, true, true, true, true, true, true, false]);
  t.equal(stdout, JSON.stringify(JSON.parse(stdout), null, '\t'), 'in the layout that it came in');
});

t.test('JSON objects, one a line', async (t) => {
  const line = JSON.stringify({ kind: 'Pod', note: '}{', spec: podSpec() });
  const { stdout } = await inject(`${line}\n${line}\n`);
  t.same(
    stdout
      .trimEnd()
      .split('\n')
      .map((text) => JSON.parse(text).spec.volumes.length),
    [2, 2],
  );
});

t.test('a file means the same however it was saved', async (t) => {
  const clean = objectsOf((await inject(exampleJob)).stdout);
  for (const [title, bytes] of savedForms(exampleJob))
    t.strictSame(objectsOf((await inject(bytes)).stdout), clean, title);
});

t.test('warnings go to stderr, and flags reach the manifest', async (t) => {
  const input = podYaml({ proxy: { command: undefined, resources: { limits: { memory: '8Mi' } } } });
  const { code, stdout, stderr } = await inject(input, [
    ...ROLES,
    '--command',
    "proxy=serve 'a b'",
    '--preset=istio,vault',
  ]);
  const [job, proxy] = objectsOf(stdout)[0].spec.containers;
  t.equal(code, 0);
  t.same(proxy.command.slice(-2), ['serve', 'a b']);
  t.equal(optionOf(job, 'preset'), 'istio,vault');
  t.match(stderr, /^epitaph: warning: stdin:\d+: the memory limit of proxy[^\n]*\n$/);
});
