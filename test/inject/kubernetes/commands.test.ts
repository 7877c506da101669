// --resolve-images: what the registry says, combined with what the manifest says.
import t from 'tap';
import {
  containerIn,
  lineNamedBy,
  objectsOf,
  optionOf,
  podYaml,
  ROLES,
  WRAPPED,
  labelled,
} from '../../support/manifests.js';
import { createPod } from '../../support/pod.js';
import { image, index, mockRegistry } from '../../support/registry.js';

const pod = createPod(t);
const IMAGES = {
  'both:1': image({ Entrypoint: ['entry', '$(A) $$'], Cmd: ['default'], StopSignal: 'SIGQUIT' }),
  'cmd:1': image({ Entrypoint: [''], Cmd: ['default'], StopSignal: 'SIGTERM' }),
  'cmd:latest': image({ Cmd: ['newest'] }),
  'init:1': image({ Entrypoint: ['/epitaph', '--'], Cmd: ['default'] }),
  'bare:1': image({}),
  'split:1': index([image({ Cmd: ['intel'] }), image({ Cmd: ['arm'] }, { platform: 'linux/arm64' })]),
};
const registry = await mockRegistry(t, IMAGES);
const at = (name) => `${registry.host}/${name}:1`;
const pinned = (name) => `${at(name)}@${IMAGES[`${name}:1`].digest}`;

async function inject(input, flags = ['--resolve-images'], roles = ROLES) {
  const running = pod.start(['inject', '-', ...roles, ...flags]);
  running.process.stdin.end(input);
  return running.done;
}
const podWith = (proxy, spec) =>
  podYaml({ annotations: WRAPPED, job: { image: at('bare') }, proxy: { command: undefined, ...proxy }, ...spec });
const proxyIn = (stdout, index = 0) => containerIn(objectsOf(stdout)[index].spec, 'proxy');
const messagesIn = (stderr) =>
  stderr
    .split('\n')
    .slice(0, -1)
    .map((line) => line.replace(/^epitaph: \w+: stdin:\d+: /, ''));
const FIX = "add command:, or give --command 'proxy=PROGRAM ARG...'";
const PINNED = `proxy is pinned to the image that its tag names now: inject the original again after a push, or ${FIX}`;
const UNPINNED = `proxy keeps the command that its image has now: inject the original again after a push, or ${FIX}`;
const runs = ({ command, args = [] }) => [...command.slice(command.indexOf('--') + 1), ...args];

t.test("command and args combine with the image by Kubernetes' rules", async (t) => {
  const cases = [
    [{ image: at('both') }, ['entry', '$$(A) $$$$', 'default'], pinned('both'), 'QUIT'],
    [{ image: at('both'), args: ['$(A)'] }, ['entry', '$$(A) $$$$', '$(A)'], pinned('both'), 'QUIT'],
    [{ image: at('both'), command: ['own'] }, ['own'], at('both'), 'QUIT'],
    [{ image: at('both'), command: ['own'], lifecycle: { stopSignal: 'SIGINT' } }, ['own'], at('both'), 'INT'],
    [{ image: at('cmd') }, ['default'], pinned('cmd')],
    [{ image: at('cmd'), args: ['own'] }, ['own'], pinned('cmd')],
    [{ image: at('init') }, ['default'], pinned('init')],
    [{ image: at('bare'), command: ['own'] }, ['own'], at('bare')],
  ];
  const { stdout, stderr } = await inject(cases.map(([proxy]) => podWith(proxy)).join('---\n'));
  t.strictSame(messagesIn(stderr), Array(5).fill(PINNED), 'each pin is warned of');
  cases.forEach(([given, words, reference, signal], index) => {
    const proxy = proxyIn(stdout, index);
    t.strictSame(
      [runs(proxy), proxy.image, optionOf(proxy, 'stop-signal')],
      [words, reference, signal],
      JSON.stringify(given),
    );
  });
  const asked = registry.requests.length;
  t.hasStrict(await inject(stdout), { code: 0, stdout, stderr: '' }, 'a second pass changes nothing');
  t.equal(registry.requests.length, asked, 'and asks nothing');
});

t.test('without the flag nothing is asked, and the refusal names it', async (t) => {
  const asked = registry.requests.length;
  t.matchStrict(await inject(podWith({ image: at('both') }), []), { code: 2, stderr: /give --resolve-images/ });
  t.equal(registry.requests.length, asked);
});

t.test('roles alone ask no registry, and need no --image', async (t) => {
  const asked = registry.requests.length;
  const [job, proxy] = ['job', 'proxy'].map((name) => ({ name, image: at('both') }));
  const input = podYaml({ containers: [job, proxy] });
  for (const flags of [[], ['--resolve-images']]) {
    const { code, stdout, stderr } = await inject(input, flags, ['--keystones=job', '--sidecars=proxy']);
    t.strictSame({ code, stderr }, { code: 0, stderr: '' });
    const spec = { restartPolicy: 'Never', initContainers: [{ ...proxy, restartPolicy: 'Always' }], containers: [job] };
    t.strictSame(objectsOf(stdout), [labelled({ ...objectsOf(input)[0], spec })]);
  }
  t.equal(registry.requests.length, asked);
});

t.test('only the image of a wrapped container is looked up', async (t) => {
  const asked = registry.requests.length;
  const annotations = { 'epitaph/post-stop.job': 'exec:report' };
  const { code, stdout } = await inject(podWith({ image: at('both') }, { annotations }));
  t.equal(code, 0);
  t.strictSame(proxyIn(stdout), { name: 'proxy', image: at('both'), restartPolicy: 'Always' });
  const repositories = registry.requests.slice(asked).map(({ path }) => path.split('/')[2]);
  t.strictSame(repositories, ['bare', 'bare']);
});

t.test('an image that follows its tag is refused, unless it need not be pinned', async (t) => {
  const latest = `${registry.host}/cmd:latest`;
  const refusal = `proxy follows its tag, and the command that was read would tie it to today's image: ${FIX}`;
  for (const proxy of [
    { image: latest },
    { image: `${registry.host}/cmd` },
    { image: at('cmd'), imagePullPolicy: 'Always' },
  ]) {
    const input = podWith(proxy);
    const { code, stdout, stderr } = await inject(input);
    t.strictSame([code, stdout, messagesIn(stderr)], [2, '', [refusal]], JSON.stringify(proxy));
    t.equal(lineNamedBy(stderr, input).trim(), `image: ${proxy.image}`);
  }
  for (const [proxy, flags, reference, messages] of [
    [{ image: latest, command: ['own'] }, [], latest, []],
    [{ image: latest }, ['--command=proxy=own'], latest, []],
    [{ image: latest }, ['--no-pin'], latest, [UNPINNED]],
    [{ image: latest, imagePullPolicy: 'IfNotPresent' }, [], `${latest}@${IMAGES['cmd:latest'].digest}`, [PINNED]],
    [{ image: pinned('cmd'), imagePullPolicy: 'Always' }, [], pinned('cmd'), []],
  ]) {
    const { stdout, stderr } = await inject(podWith(proxy), ['--resolve-images', ...flags]);
    t.strictSame([proxyIn(stdout).image, messagesIn(stderr)], [reference, messages], JSON.stringify([proxy, flags]));
  }
});

t.test('--no-pin and --registry-mirror', async (t) => {
  const flags = ['--resolve-images', '--no-pin', `--registry-mirror=127.0.0.1:1=${registry.url}`];
  const proxy = proxyIn((await inject(podWith({ image: '127.0.0.1:1/cmd:1' }), flags)).stdout);
  t.strictSame([runs(proxy), proxy.image], [['default'], '127.0.0.1:1/cmd:1']);
  t.matchStrict(await inject('', ['--no-pin']), { code: 2, stderr: /--no-pin has no effect alone/ });
});

t.test('pinning an image that is never pulled is warned of', async (t) => {
  const input = podWith({ image: at('cmd'), imagePullPolicy: 'Never' });
  t.matchStrict(await inject(input), { code: 0, stderr: /proxy is never pulled.*give --no-pin/ });
  const { code, stderr } = await inject(input, ['--resolve-images', '--no-pin']);
  t.strictSame([code, messagesIn(stderr)], [0, [UNPINNED]]);
});

t.test('the pod may choose among platforms that disagree', async (t) => {
  const term = { matchExpressions: [{ key: 'kubernetes.io/arch', operator: 'In', values: ['amd64'] }] };
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } } };
  const choices = [{ nodeSelector: { 'kubernetes.io/arch': 'arm64' } }, { affinity }];
  const { stdout } = await inject(choices.map((spec) => podWith({ image: at('split') }, spec)).join('---\n'));
  t.strictSame([runs(proxyIn(stdout, 0)), runs(proxyIn(stdout, 1))], [['arm'], ['intel']]);
  t.matchStrict(await inject(podWith({ image: at('split') })), {
    code: 2,
    stdout: /^$/,
    stderr: /stdin:\d+: proxy has no command: .*arm64/,
  });
});

t.test('an image that cannot be read is refused only if its command is needed', async (t) => {
  t.matchStrict(await inject(podWith({ image: at('absent') })), {
    code: 2,
    stderr: /proxy has no command: cannot read/,
  });
  t.matchStrict(await inject(podWith({ image: at('absent'), command: ['own'] })), {
    code: 0,
    stderr: /STOPSIGNAL could not be read/,
  });
  t.matchStrict(await inject(podWith({ image: at('bare') })), { code: 2, stderr: /its image has none either/ });
});
