import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { labelled, optionOf } from '../../support/manifests.js';
import { createPod, until } from '../../support/pod.js';
import { basic, dockerConfig, image, mockRegistry, mockServer } from '../../support/registry.js';
import { FLAGS, podWith, skip, startWebhook, wrappedPodWith } from '../../support/webhook/webhook.js';

t.jobs = 2;
const resolving = (host) => ['--resolve-images', `--allow-registry=${host}`];
const podOf = (reference, more) =>
  wrappedPodWith({ job: { command: undefined, image: reference, ...more } }, { 'epitaph/stop-signal.proxy': '' });
const commandBy = async ({ admit }, pod) => (await admit(pod)).object.spec.containers[0].command?.at(-1);

t.test('it logs in with a mounted pull Secret, at the token host that the registry names', { skip }, async (t) => {
  const tokens = await mockServer(t, ({ authorization }, response) =>
    authorization === basic('me:pw') ? response.end('{"token":"granted"}') : response.writeHead(401).end(),
  );
  const intercept = ({ authorization }, response) =>
    authorization !== 'Bearer granted' &&
    response.writeHead(401, { 'www-authenticate': `Bearer realm="${tokens.url}"` }).end();
  const app = image({ Entrypoint: ['/app'], StopSignal: 'SIGQUIT' });
  const { host } = await mockRegistry(t, { 'app:1': app }, { intercept });
  const { dir } = createPod(t);
  const auths = { [host]: { username: 'me', password: 'pw' } };
  writeFileSync(join(dir, '.dockerconfigjson'), JSON.stringify({ auths }));
  const { admit } = await startWebhook(t, resolving(host), { env: { DOCKER_CONFIG: dir } });
  const [job] = (await admit(podOf(`${host}/app:1`))).object.spec.containers;
  t.strictSame(
    [job.image, job.command.at(-1), optionOf(job, 'stop-signal')],
    [`${host}/app:1@${app.digest}`, '/app', 'QUIT'],
  );
});

t.test('a broken Docker config stops it from starting', async (t) => {
  const pod = createPod(t);
  const env = dockerConfig(pod.dir, Buffer.from('{"auths": hunter2}'));
  const { code, stderr } = await pod.run(['webhook', ...FLAGS, ...resolving('ghcr.io')], { env });
  t.strictSame([code, stderr], [2, `epitaph: error: ${pod.dir}/config.json is not valid JSON\n`]);
  const variable = await pod.run(['webhook', ...FLAGS, ...resolving('ghcr.io')], { env: { DOCKER_AUTH_CONFIG: 'a' } });
  t.matchStrict(variable, { code: 2, stderr: /^epitaph: error: DOCKER_AUTH_CONFIG is not valid JSON: .*\n$/ });
});

t.test('roles alone ask no registry', { skip }, async (t) => {
  const { host, requests } = await mockRegistry(t, { 'app:1': image({ Cmd: ['a'] }) });
  const { admit } = await startWebhook(t, resolving(host));
  const [job, proxy] = ['job', 'proxy'].map((name) => ({ name, image: `${host}/app:1` }));
  const pod = podWith({ containers: [job, proxy] });
  const { response, object } = await admit(pod);
  const spec = { restartPolicy: 'Never', initContainers: [{ ...proxy, restartPolicy: 'Always' }], containers: [job] };
  t.strictSame([object, response.warnings, requests], [labelled({ ...pod, spec }), undefined, []]);
});

t.test('an image that follows its tag is pinned for each pod, with no warning', { skip }, async (t) => {
  const images = {};
  const { host } = await mockRegistry(t, images);
  const { admit } = await startWebhook(t, resolving(host));
  // The API server has filled in the policy by then.
  const pod = podOf(`${host}/app:latest`, { imagePullPolicy: 'Always' });
  for (const command of ['old', 'new']) {
    const { digest } = (images['app:latest'] = image({ Cmd: [command] }));
    const { response, object } = await admit(pod);
    const [job] = object.spec.containers;
    t.strictSame(
      [job.image, job.command.at(-1), response.warnings],
      [`${host}/app:latest@${digest}`, command, undefined],
    );
  }
});

t.test('a registry that is not listed is not contacted', { skip }, async (t) => {
  const [listed, other] = [await mockRegistry(t, {}), await mockRegistry(t, { 'app:1': image({ Cmd: ['a'] }) })];
  const { admit } = await startWebhook(t, resolving(listed.host));
  t.matchStrict((await admit(podOf(`${other.host}/app:1`))).response, {
    allowed: false,
    status: { message: new RegExp(`--allow-registry .* does not list ${other.host}.*annotate epitaph/command.job`) },
  });
  t.matchStrict((await admit(podOf(`${other.host}/app:1`, { command: ['own'] }))).response, {
    allowed: true,
    warnings: [/STOPSIGNAL could not be read/],
  });
  t.strictSame(other.requests, []);
});

t.test(
  'a tag is remembered until it expires, a failure never, nor a tag that is always pulled',
  { skip },
  async (t) => {
    const images = {};
    const { host, requests } = await mockRegistry(t, images);
    const [brief, lasting] = await Promise.all(
      ['20ms', '1h'].map((ttl) => startWebhook(t, [...resolving(host), `--tag-ttl=${ttl}`])),
    );
    const pod = podOf(`${host}/app:1`);
    t.matchStrict((await lasting.admit(pod)).response.status.message, 'no such image');
    images['app:1'] = image({ Cmd: ['old'] });
    t.strictSame([await commandBy(brief, pod), await commandBy(lasting, pod)], ['old', 'old']);
    images['app:1'] = image({ Cmd: ['new'] });
    await until(async () => (await commandBy(brief, pod)) === 'new');
    requests.length = 0;
    t.strictSame([await commandBy(lasting, pod), requests], ['old', []]);
    t.equal(await commandBy(lasting, podOf(`${host}/app:1`, { imagePullPolicy: 'Always' })), 'new');
  },
);

t.test(
  "a silent registry is given up on within the API server's time, and holds up no other pod",
  { skip },
  async (t) => {
    const held = [];
    const { host } = await mockRegistry(t, {}, { intercept: (_, response) => held.push(response) });
    const { admit } = await startWebhook(t, resolving(host));
    const waiting = admit(podOf(`${host}/slow:1`));
    await until(() => held.length === 1);
    t.matchStrict(
      (await admit(podOf('any', { command: ['own'], lifecycle: { stopSignal: 'SIGINT' } }))).response.patch,
      /./,
    );

    const { status } = (await admit(podOf(`${host}/slow:1`), {}, '1s')).response;
    t.ok(Number(/timed out after (\d+)ms/.exec(status.message)?.[1]) <= 500, status.message);
    held[0].writeHead(404).end();
    t.matchStrict((await waiting).response.status.message, 'no such image', 'one with more time has waited on');
  },
);
