// --resolve-images: what the registry says, combined with what the manifest says.
import t from 'tap';
import { objectsOf, optionOf, podYaml, ROLES } from '../fixtures/manifests.js';
import { createPod } from '../fixtures/pod.js';
import { image, index, mockRegistry } from '../fixtures/registry.js';

const pod = createPod(t);
const IMAGES = {
  'both:1': image({ Entrypoint: ['entry', '$(A) $$'], Cmd: ['default'], StopSignal: 'SIGQUIT' }),
  'cmd:1': image({ Entrypoint: [''], Cmd: ['default'], StopSignal: 'SIGTERM' }),
  'init:1': image({ Entrypoint: ['/epitaph', '--'], Cmd: ['default'] }),
  'bare:1': image({}),
  'split:1': index([image({ Cmd: ['intel'] }), image({ Cmd: ['arm'] }, { platform: 'linux/arm64' })]),
};
const registry = await mockRegistry(t, IMAGES);
const at = (name) => `${registry.host}/${name}:1`;
const pinned = (name) => `${at(name)}@${IMAGES[`${name}:1`].digest}`;

async function inject(input, flags = ['--resolve-images']) {
  const running = pod.start(['inject', '-', ...ROLES, ...flags]);
  running.process.stdin.end(input);
  return running.done;
}
const podWith = (proxy, spec) =>
  podYaml({ job: { image: at('bare') }, proxy: { command: undefined, ...proxy }, ...spec });
const proxyIn = (stdout, index = 0) => objectsOf(stdout)[index].spec.containers[1];
const runs = ({ command, args = [] }) => [...command.slice(command.indexOf('--') + 1), ...args];

t.test("command and args combine with the image by Kubernetes' rules", async (t) => {
  const cases = [
    [{ image: at('both') }, ['entry', '$$(A) $$$$', 'default'], pinned('both'), 'SIGQUIT'],
    [{ image: at('both'), args: ['$(A)'] }, ['entry', '$$(A) $$$$', '$(A)'], pinned('both'), 'SIGQUIT'],
    [{ image: at('both'), command: ['own'] }, ['own'], pinned('both'), 'SIGQUIT'],
    [{ image: at('both'), command: ['own'], lifecycle: { stopSignal: 'SIGINT' } }, ['own'], at('both'), 'SIGINT'],
    [{ image: at('cmd') }, ['default'], pinned('cmd')],
    [{ image: at('cmd'), args: ['own'] }, ['own'], pinned('cmd')],
    [{ image: at('init') }, ['default'], pinned('init')],
    [{ image: at('bare'), command: ['own'] }, ['own'], at('bare')],
  ];
  const { stdout, stderr } = await inject(cases.map(([proxy]) => podWith(proxy)).join('---\n'));
  t.equal(stderr, '');
  cases.forEach(([given, words, reference, signal], index) => {
    const proxy = proxyIn(stdout, index);
    t.strictSame(
      [runs(proxy), proxy.image, optionOf(proxy, 'stop-signal')],
      [words, reference, signal],
      JSON.stringify(given),
    );
  });
  const asked = registry.requests.length;
  t.has(await inject(stdout), { code: 0, stdout }, 'a second pass changes nothing');
  t.equal(registry.requests.length, asked, 'and asks nothing');
});

t.test('without the flag nothing is asked, and the refusal names it', async (t) => {
  const asked = registry.requests.length;
  t.match(await inject(podWith({ image: at('both') }), []), { code: 2, stderr: /give --resolve-images/ });
  t.equal(registry.requests.length, asked);
});

t.test('--no-pin and --registry-mirror', async (t) => {
  const flags = ['--resolve-images', '--no-pin', `--registry-mirror=127.0.0.1:1=${registry.url}`];
  const proxy = proxyIn((await inject(podWith({ image: '127.0.0.1:1/cmd:1' }), flags)).stdout);
  t.strictSame([runs(proxy), proxy.image], [['default'], '127.0.0.1:1/cmd:1']);
  t.match(await inject('', ['--no-pin']), { code: 2, stderr: /--no-pin has no effect alone/ });
});

t.test('pinning an image that is never pulled is warned of', async (t) => {
  const input = podWith({ image: at('cmd'), imagePullPolicy: 'Never' });
  t.match(await inject(input), { code: 0, stderr: /proxy is never pulled.*give --no-pin/ });
  t.hasStrict(await inject(input, ['--resolve-images', '--no-pin']), { code: 0, stderr: '' });
});

t.test('the pod may choose among platforms that disagree', async (t) => {
  const term = { matchExpressions: [{ key: 'kubernetes.io/arch', operator: 'In', values: ['amd64'] }] };
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } } };
  const choices = [{ nodeSelector: { 'kubernetes.io/arch': 'arm64' } }, { affinity }];
  const { stdout } = await inject(choices.map((spec) => podWith({ image: at('split') }, spec)).join('---\n'));
  t.strictSame([runs(proxyIn(stdout, 0)), runs(proxyIn(stdout, 1))], [['arm'], ['intel']]);
  t.match(await inject(podWith({ image: at('split') })), {
    code: 2,
    stdout: /^$/,
    stderr: /stdin:\d+: proxy has no command: .*arm64/,
  });
});

t.test('an image that cannot be read is refused only if its command is needed', async (t) => {
  t.match(await inject(podWith({ image: at('absent') })), { code: 2, stderr: /proxy has no command: cannot read/ });
  t.match(await inject(podWith({ image: at('absent'), command: ['own'] })), {
    code: 0,
    stderr: /STOPSIGNAL could not be read/,
  });
  t.match(await inject(podWith({ image: at('bare') })), { code: 2, stderr: /its image has none either/ });
});
