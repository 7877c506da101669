// Manifests that were written for the released `inject`, and those that it wrote.
import { mkdirSync, readFileSync } from 'node:fs';
import t from 'tap';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { sh } from '../fixtures/group.js';
import { form } from '../fixtures/pod.js';
import { createMixedPod, current, flagsIn, released, releasedFile, releasedHelp } from './fixtures/versions.js';

const IMAGE = ['--image', 'registry.example/epitaph:1'];
const ROLES = [...IMAGE, '--keystones', 'job', '--sidecars', 'proxy'];

const SETTINGS = {
  image: 'registry.example/epitaph:2',
  'image-pull-policy': 'Never',
  keystones: 'job',
  sidecars: 'proxy',
  skip: 'agent',
  preset: 'istio',
  'release-on': 'success',
  'hold-timeout': '12s',
  'birth-timeout': '3m',
  command: 'job=work --hard',
};
const asAnnotation = ([name, value]) =>
  name === 'command' ? ['epitaph/command.job', value.slice('job='.length)] : [`epitaph/${name}`, value];

const podOf = (containers, annotations) =>
  stringify({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'p', annotations },
    spec: { restartPolicy: 'Never', containers },
  });
const THREE = [
  { name: 'job', image: 'job', args: ['today'] },
  { name: 'proxy', image: 'proxy', command: ['serve'], env: [{ name: 'EPITAPH_STOP_SIGNAL', value: 'QUIT' }] },
  { name: 'agent', image: 'agent', command: ['watch'] },
];

const MANIFESTS = {
  'the example Job': [releasedFile('examples/inject/job.yaml'), ROLES],
  'the example Deployment': [releasedFile('examples/inject/deployment.yaml'), IMAGE],
  'a chart with anchors': [releasedFile('test/fixtures/samples/chart.yaml'), ROLES],
  'every flag': [podOf(THREE), Object.entries(SETTINGS).map(([name, value]) => `--${name}=${value}`)],
  'every annotation': [podOf(THREE, Object.fromEntries(Object.entries(SETTINGS).map(asAnnotation))), []],
};

async function inject(pod, version, text, args) {
  const injecting = pod.start(version, ['inject', '-', ...args]);
  injecting.process.stdin.end(text);
  return injecting.done;
}

function podSpecIn(text) {
  const objects = parseAllDocuments(text, { version: '1.1', uniqueKeys: false }).map((document) => document.toJS());
  const { spec } = objects.find((object) => object?.spec);
  return spec.template?.spec ?? spec;
}

/** What each container runs, and under which options. A probe may gain settings, which go in its fragment. */
function meaningOf(text) {
  const { containers, initContainers } = podSpecIn(text);
  const { image, imagePullPolicy } = initContainers.find(({ args }) => args?.[0] === 'install');
  const byName = containers.map(({ name, command, args = [], env }) => {
    const end = command[0] === '/.epitaph/epitaph' ? command.indexOf('--') : -1;
    const options = command.slice(1, Math.max(end, 0)).map((word) => /^--([a-z-]+)=([^#]*)/.exec(word).slice(1));
    const runs = JSON.stringify([...command.slice(end + 1), ...args]);
    return [name, { isWrapped: end > 0, runs, env, options: Object.fromEntries(options) }];
  });
  return { image, imagePullPolicy, containers: Object.fromEntries(byName) };
}

t.jobs = 2;

t.test('every released flag is used', async (t) => {
  t.strictSame(Object.keys(SETTINGS).sort(), [...flagsIn(releasedHelp('inject')).keys()].sort());
});

for (const [title, [text, args]] of Object.entries(MANIFESTS)) {
  t.test(title, async (t) => {
    const pod = createMixedPod(t);
    const [before, now] = await Promise.all([inject(pod, released, text, args), inject(pod, current, text, args)]);
    t.strictSame([before.code, now.code], [0, 0], now.stderr);
    t.has(meaningOf(now.stdout), meaningOf(before.stdout), 'means all that it meant');
    const again = await inject(pod, current, before.stdout, args);
    t.has(again, { code: 0, stdout: before.stdout }, 'what the released version wrote passes a second time');
  });
}

t.test('a refusal is 2, with nothing on stdout', async (t) => {
  for (const version of [released, current]) {
    t.has(await inject(createMixedPod(t), version, podOf(THREE), ROLES), { code: 2, stdout: '' }, version.label);
  }
});

const JOB = podOf([
  { name: 'job', image: 'job', command: sh('test -e listening && echo job >>order; exit 3') },
  {
    name: 'proxy',
    image: 'proxy',
    command: sh('trap "echo proxy >>order; exit 1" TERM; sleep 0.2; touch listening; while :; do sleep 0.05; done'),
    startupProbe: { exec: { command: ['test', '-e', 'listening'] } },
  },
]);

for (const injector of [released, current]) {
  const skip = form === 'npm' && 'the npm form cannot be installed';
  t.test(`a pod from the ${injector.label} inject runs on the current image`, { skip }, async (t) => {
    const pod = createMixedPod(t);
    const { initContainers, containers } = parse((await inject(pod, injector, JOB, ROLES)).stdout).spec;
    // A folder stands in for the volume.
    mkdirSync(pod.path('volume'));
    const local = (words) => words.map((word) => word.replace(/^\/\.epitaph/, pod.path('volume')));
    t.has(await pod.run(current, local(initContainers[0].args)), { code: 0 });
    const codes = containers.map(async ({ name, command }) => [
      name,
      await pod.start({ command: local(command) }, []).code,
    ]);
    t.strictSame(Object.fromEntries(await Promise.all(codes)), { job: 3, proxy: 0 });
    t.equal(readFileSync(pod.path('order'), 'utf8'), 'job\nproxy\n');
  });
}
