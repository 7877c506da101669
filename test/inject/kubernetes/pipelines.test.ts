// inject under the real Helm and kustomize.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { joinWords } from '../../../lib/values/words.js';
import { containerIn, exampleJob, IMAGE, objectsOf, ROLES, WRAPPED } from '../../support/manifests.js';
import { createPod, epitaph, needsProgram, root } from '../../support/pod.js';

const pod = createPod(t);
const path = (...parts) => join(pod.dir, ...parts);
for (const directory of ['bin', 'chart/templates']) mkdirSync(path(directory), { recursive: true });
writeFileSync(path('bin/epitaph'), `#!/bin/sh\nexec ${joinWords(epitaph)} "$@"\n`, { mode: 0o755 });
writeFileSync(path('chart/Chart.yaml'), 'apiVersion: v2\nname: shop\nversion: 1.0.0\n');
writeFileSync(path('chart/templates/job.yaml'), exampleJob);
const hook = exampleJob.replace('name: report', 'name: hook\n  annotations: { helm.sh/hook: pre-install }');
writeFileSync(path('chart/templates/hook.yaml'), hook);

const env = { PATH: `${path('bin')}:${process.env.PATH}`, HOME: pod.dir };
const run = (...command) => pod.spawn(command, { env }).done;
const proxyOf = ({ spec }) => containerIn(spec.template.spec, 'proxy');
const injectedIn = (text) =>
  Object.fromEntries(objectsOf(text).map((job) => [job.metadata.name, proxyOf(job).restartPolicy === 'Always']));

function findHelm(major) {
  const versionOf = (name) => spawnSync(name, ['version', '--short'], { encoding: 'utf8' }).stdout ?? '';
  const helm = [`helm${major}`, 'helm'].find((name) => versionOf(name).startsWith(`v${major}.`));
  return [helm, { skip: !helm && `neither helm${major} nor helm is Helm ${major}` }];
}
/** With stderr on a pipe, as in CI. Node would give it a socket. */
function render(helm, renderer, args) {
  const flags = [`--post-renderer=${renderer}`, ...args.map((arg) => `--post-renderer-args=${arg}`)];
  return run('bash', '-c', '"$@" 2> >(cat >&2)', 'bash', helm, 'template', 'chart', ...flags);
}

t.jobs = 2;

const [helm4, needsHelm4] = findHelm(4);
t.test('Helm 4, through the plugin, hooks included', needsHelm4, async (t) => {
  t.hasStrict(await run(helm4, 'plugin', 'install', join(root, 'helm-plugin')), { code: 0 });
  const { stdout, stderr } = await render(helm4, 'epitaph', ROLES);
  t.strictSame(injectedIn(stdout), { report: true, hook: true }, stderr);
  t.matchStrict(await render(helm4, 'epitaph', ['--keystones=jbo']), {
    code: 1,
    stdout: /^$/,
    stderr: /did you mean job/,
  });
});

const [helm3, needsHelm3] = findHelm(3);
t.test('Helm 3 keeps its hooks from a post-renderer, and a pipe reaches them', needsHelm3, async (t) => {
  const { stdout, stderr } = await render(helm3, join(root, 'helm-plugin/post-render.sh'), ROLES);
  t.strictSame(injectedIn(stdout), { report: true, hook: false }, stderr);
  const piped = await run('sh', '-c', '"$0" template chart | epitaph inject - "$@"', helm3, ...ROLES);
  t.strictSame(injectedIn(piped.stdout), { report: true, hook: true });
});

t.test('kustomize', needsProgram('kustomize'), async (t) => {
  const build = (directory) => run('kustomize', 'build', '--enable-alpha-plugins', '--enable-exec', directory);
  const { stdout, stderr } = await build(join(root, 'examples/inject'));
  t.strictSame(injectedIn(stdout), { report: true }, stderr);
  t.notMatch(stdout, 'config.kubernetes.io');

  cpSync(join(root, 'examples/inject'), path('misspelt'), { recursive: true });
  const file = path('misspelt/kustomization.yaml');
  writeFileSync(file, readFileSync(file, 'utf8').replace('sidecars:', 'sidecar:'));
  t.matchStrict(await build('misspelt'), { code: 1, stderr: /unknown setting "sidecar".*did you mean sidecars/ });
});

t.test('a ResourceList has its settings in functionConfig, and gets its warnings in results', async (t) => {
  const [job] = objectsOf(exampleJob);
  job.spec.template.metadata = { annotations: WRAPPED };
  Object.assign(proxyOf(job), { command: undefined, env: [{ name: 'EPITAPH_TYPO', value: '1' }] });
  const spec = { image: IMAGE, keystones: ['job'], sidecars: 'proxy', 'command.proxy': ['serve', 'a b'] };
  const list = { apiVersion: 'config.kubernetes.io/v1', kind: 'ResourceList', items: [job], functionConfig: { spec } };
  const running = pod.start(['inject', '-', '--image=outranked']);
  running.process.stdin.end(JSON.stringify(list));
  const { items, results } = JSON.parse((await running.done).stdout);
  t.strictSame(proxyOf(items[0]).command.slice(-3), ['--', 'serve', 'a b']);
  t.equal(items[0].spec.template.spec.initContainers[0].image, IMAGE);
  const resourceRef = { apiVersion: 'batch/v1', kind: 'Job', name: 'report' };
  t.matchStrict(results, [{ severity: 'warning', message: /EPITAPH_TYPO/, resourceRef }]);
  t.equal(results.length, 1);
});
