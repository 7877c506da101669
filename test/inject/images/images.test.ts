import t from 'tap';
import { parseMirror, parseReference } from '../../../lib/inject/images/reference.js';
import { createResolver } from '../../../lib/inject/images/registry.js';
import { Failure } from '../../../lib/log/errors.js';
import { until } from '../../support/pod.js';
import { attestation, DOCKER, image, index, mockRegistry, mockServer, OCI, piece } from '../../support/registry.js';

const APP = { Entrypoint: ['/app'], Cmd: ['--serve'], StopSignal: 'SIGQUIT' };
const CONFIG = {
  entrypoint: ['/app'],
  cmd: ['--serve'],
  stopSignal: 'SIGQUIT',
  healthcheck: undefined,
  shell: undefined,
};
const SHA = `sha256:${'a'.repeat(64)}`;
const resolver = (options = {}) => createResolver({ env: {}, mirrors: [], ...options });

// A new resolver loads the certificate authorities, which is slow. So images with different names share this one.
const shared = resolver();
let imageCount = 0;

async function resolveOne(t, root, platform = {}, options = {}) {
  const name = `app${imageCount++}:1`;
  const { host } = await mockRegistry(t, root ? { [name]: root } : {}, options);
  return shared(`${host}/${name}`, platform);
}

t.test('a reference has the defaults of Docker', async (t) => {
  const parts = (text) => Object.values(parseReference(text)).filter(Boolean).join(' ');
  t.equal(parts('nginx'), 'docker.io library/nginx latest');
  t.equal(parts('index.docker.io/nginx:1.27'), 'docker.io library/nginx 1.27');
  t.equal(parts('bitnami/redis:7'), 'docker.io bitnami/redis 7');
  t.equal(parts('localhost:5000'), 'docker.io library/localhost 5000');
  t.equal(parts('localhost/app'), 'localhost app latest');
  t.equal(parts(`Reg.Example:5000/a/b__c/d--e:V1@${SHA}`), `reg.example:5000 a/b__c/d--e V1 ${SHA}`);
  t.equal(parts('[::1]:5000/app'), '[::1]:5000 app latest');
  for (const [text, fix] of Object.entries({
    'https://ghcr.io/app': /leave out the scheme/,
    'app:${TAG}': /fill in the variable/,
    'app:1 ': /white space/,
    'ghcr.io/Team/app': /lower case/,
    'ghcr.io/a/../b': /lower case/,
    'app:': /a tag has/,
    'app@sha256:abc': /a digest is/,
    'reg.example:99999/app': /HOST\[:PORT\]/,
    ['a'.repeat(100_000)]: /within 255/,
    '': /NAME/,
  })) {
    t.throws(() => parseReference(text), fix);
  }
});

for (const [name, types] of Object.entries({ OCI, DOCKER })) {
  t.test(`${name}: a manifest and an index are read, and the pin is what the tag names`, async (t) => {
    const single = image(APP, { types });
    const both = index([single, image(APP, { types, platform: 'linux/arm64/v8' })], types);
    const { host } = await mockRegistry(t, { 'app:1': single, 'app:latest': both });
    const resolve = resolver();
    t.strictSame(await resolve(`${host}/app:1`, {}), { pinned: `${host}/app:1@${single.digest}`, config: CONFIG });
    t.equal((await resolve(`${host}/app`, { architecture: 'arm64' })).pinned, `${host}/app@${both.digest}`);
    const pinned = `${host}/app:gone@${both.digest}`;
    t.strictSame(await resolve(pinned, {}), { pinned, config: CONFIG }, 'a digest wins over a tag');
  });
}

t.test('what an image leaves out is empty, and a HEALTHCHECK is in milliseconds', async (t) => {
  const empty = { entrypoint: [], cmd: [], stopSignal: undefined, healthcheck: undefined, shell: undefined };
  for (const config of [undefined, null, { Entrypoint: null, Cmd: null, Healthcheck: null }, { Entrypoint: [''] }]) {
    t.strictSame((await resolveOne(t, image(config))).config, empty);
  }
  const Healthcheck = { Test: ['CMD-SHELL', 'true'], Interval: 5e9, StartPeriod: 0, Retries: 2 };
  t.hasStrict((await resolveOne(t, image({ Healthcheck }))).config.healthcheck, {
    test: ['CMD-SHELL', 'true'],
    intervalMs: 5000,
    startPeriodMs: undefined,
    retries: 2,
  });
});

t.test("an image's SHELL is read, and a malformed one is ignored", async (t) => {
  t.strictSame((await resolveOne(t, image({ Shell: ['bash', '-ec'] }))).config.shell, ['bash', '-ec']);
  t.strictSame((await resolveOne(t, image({ ...APP, Shell: 'bash' }))).config, CONFIG);
});

t.test('attestations, signatures and Windows have no say', async (t) => {
  const signature = image({}, { entry: { artifactType: 'application/vnd.dev.sigstore.bundle.v0.3+json' } });
  const windows = image({ Cmd: ['app.exe'] }, { platform: 'windows/amd64' });
  const root = index([attestation(), signature, windows, index([image(APP)])]);
  t.strictSame((await resolveOne(t, root)).config, CONFIG);
  await t.rejects(resolveOne(t, windows), /no container image for linux\/amd64 or linux\/arm64: /);
});

t.test('platforms that disagree are refused unless the pod chooses', async (t) => {
  const on = (platform, config, entry) => image({ ...APP, ...config }, { platform, entry });
  const root = index([
    on('linux/amd64'),
    on('linux/aarch64', { Entrypoint: ['/arm'] }),
    on('linux/amd64/v3', { Cmd: ['3'] }),
    on('linux/s390x', { Cmd: ['z'] }, { platform: undefined }),
  ]);
  await t.rejects(resolveOne(t, root), /ENTRYPOINT differs between linux\/amd64 and linux\/aarch64: .*nodeSelector/);
  t.strictSame((await resolveOne(t, root, { architecture: 'arm64' })).config.entrypoint, ['/arm']);
  await t.rejects(resolveOne(t, root, { architecture: 'amd64' }), /CMD differs .*amd64 and .*v3: .* by its digest/);
  await t.rejects(
    resolveOne(t, index([on('linux/amd64')]), { architecture: 'arm64' }),
    /no container image for linux\/arm64:/,
  );
  await t.rejects(resolveOne(t, index([on('linux/amd64'), on('linux/arm64', { StopSignal: '' })])), /STOPSIGNAL/);
  await t.resolves(resolveOne(t, index([on('linux/amd64'), on('linux/arm64', { StopSignal: 'QUIT' })])));
});

t.test('what is not an image is refused in one line', async (t) => {
  const many = Array.from({ length: 65 }, (_, number) => image({ Cmd: [`${number}`] }));
  for (const [root, cause] of [
    [image({}, { types: { ...OCI, config: 'application/vnd.cncf.helm.config.v1+json' } }), /no container image/],
    [piece(`${DOCKER.manifest}+prettyjws`, { schemaVersion: 1 }), /old schema 1: push it again/],
    [piece(OCI.manifest, Buffer.from('<html>\n</html>')), /manifest is not valid JSON$/],
    [piece(OCI.index, { schemaVersion: 2, manifests: [{ digest: '../../x' }] }), /no valid manifests\.0\.digest$/],
    [image({ Cmd: 'run' }), /configuration has no valid config\.Cmd$/],
    [image({ Cmd: ['x'.repeat(5 << 20)] }), /more than 4 MiB/],
    [index(many), /more than 64 manifests/],
    [undefined, /no such image: check its name and tag/],
  ]) {
    const error = await resolveOne(t, root).catch((error) => error);
    t.ok(error instanceof Failure);
    t.matchStrict(error.message, /^cannot read the image 127\.0\.0\.1:\d+\/app\d+:1: .*$/);
    t.matchStrict(error.message, cause);
  }
});

t.test('every piece is checked against its digest', async (t) => {
  const manifest = image(APP);
  const root = index([manifest]);
  for (const damaged of [root, manifest, manifest.children[0]]) {
    const intercept = (_, response, found) =>
      found === damaged && response.writeHead(200, { 'docker-content-digest': found.digest }).end(`${found.bytes} `);
    await t.rejects(resolveOne(t, root, {}, { intercept }), new RegExp(`not match its digest ${damaged.digest}`));
  }
  const intercept = (_, response, found) => response.end(found.bytes);
  t.matchStrict(
    (await resolveOne(t, root, {}, { intercept })).pinned,
    root.digest,
    'it is computed if none is claimed',
  );
});

t.test('each piece is asked for once', async (t) => {
  const root = index([image(APP), image(APP, { platform: 'linux/arm64' })]);
  const { host, requests } = await mockRegistry(t, { 'app:latest': root });
  const resolve = resolver();
  await resolve(`${host}/app`, { architecture: 'amd64' });
  t.equal(requests.length, 3, 'another platform is not read');
  await Promise.all(Array.from({ length: 50 }, () => resolve(`${host}/app:latest`, {})));
  t.equal(requests.length, 5);
  for (let round = 0; round < 2; round++) await t.rejects(resolve(`${host}/app:none`, {}), /no such image/);
  t.equal(requests.length, 6, 'also one that is missing');
});

t.test('the cache is bounded', async (t) => {
  const images = {};
  const { host, requests } = await mockRegistry(t, images);
  const cmdBy = async (read, tag) => (await read(`${host}/app:${tag}`, {})).config.cmd[0];
  const small = resolver({ cacheBytes: 8192 });
  for (let tag = 1; tag <= 20; tag++) {
    images[`app:${tag}`] = image({ Cmd: [`${tag}`] });
    await cmdBy(small, tag);
  }
  requests.length = 0;
  await cmdBy(small, 20);
  t.equal(requests.length, 0);
  await cmdBy(small, 1);
  t.equal(requests.length, 2);
});

t.test('a 429 is waited out, unless the wait is long or it goes on', async (t) => {
  const limited = (times, retryAfter) => {
    const seen = [];
    const intercept = (_, response) =>
      seen.push(performance.now()) <= times && response.writeHead(429, { 'retry-after': retryAfter }).end();
    return { seen, result: resolveOne(t, image(APP), {}, { intercept }) };
  };
  const once = limited(1, '1');
  t.strictSame((await once.result).config, CONFIG);
  t.ok(once.seen[1] - once.seen[0] >= 990);
  await t.rejects(limited(1, '3600').result, /429 and asks to wait 1h: log in/);
  await t.rejects(limited(1, new Date(Date.now() + 7.2e6).toUTCString()).result, /asks to wait [12]h/);
  const always = limited(Infinity, '0');
  await t.rejects(always.result, /limits requests \(429\)/);
  t.equal(always.seen.length, 4);
});

t.test('a look-up ends at its deadline, or when its last caller leaves', async (t) => {
  const held = [];
  const intercept = ({ path }, response) => path.includes('manifests') && held.push(response);
  const root = image(APP);
  const { host } = await mockRegistry(t, { 'app:1': root }, { intercept });
  const [resolve, first, second] = [resolver(), new AbortController(), new AbortController()];

  const left = resolve(`${host}/app:2`, {}, { signal: first.signal });
  await until(() => held.length === 1);
  first.abort();
  await t.rejects(left, /cancelled/);
  await until(() => held[0].destroyed);

  const [leaves, stays] = [resolve(`${host}/app:1`, {}, { signal: second.signal }), resolve(`${host}/app:1`, {})];
  await until(() => held.length === 2);
  second.abort();
  await t.rejects(leaves, /cancelled/);
  held[1].end(root.bytes);
  t.strictSame((await stays).config, CONFIG);

  await t.rejects(resolver()(`${host}/app:1`, {}, { timeoutMs: 100 }), /timed out after 100ms/);
});

t.test('a redirect is followed five times, and only to HTTP', async (t) => {
  const to = (location) => ({ intercept: (_, response) => response.writeHead(307, { location }).end() });
  await t.rejects(resolveOne(t, image(APP), {}, to('/again')), /redirects more than 5 times/);
  await t.rejects(resolveOne(t, image(APP), {}, to('file:///nothing')), /not a URL/);
});

t.test('mirrors are tried in order, and then the registry', async (t) => {
  const own = await mockRegistry(t, { 'app:1': image(APP), 'app:2': image(APP) });
  const broken = await mockServer(t, (_, response) => response.writeHead(500).end());
  const mirror = await mockRegistry(t, { 'cache/app:1': image({ Cmd: ['mirrored'] }) });
  const ofHub = await mockRegistry(t, {});
  const resolve = resolver({ mirrors: [ofHub.url, `${own.host}=${broken.url}`, `${own.host}=${mirror.host}/cache/`] });
  t.matchStrict(await resolve(`${own.host}/app:1`, {}), {
    pinned: `${own.host}/app:1@`,
    config: { cmd: ['mirrored'] },
  });
  t.equal(mirror.requests[0].query.get('ns'), own.host);
  t.strictSame([own.requests, ofHub.requests], [[], []]);
  t.strictSame((await resolve(`${own.host}/app:2`, {})).config, CONFIG);
  await t.rejects(resolve(`${own.host}/app:3`, {}), /answered 500; then .* no such image.*; then .* no such image/);

  t.matchStrict(parseMirror('https://mirror.example/v2/'), { mirrorOf: 'docker.io', repository: /^$/ });
  t.throws(() => parseMirror('http://mirror.example'), /plain HTTP is for this machine only/);
  t.throws(() => parseMirror('me:secret@mirror.example'), /"\*\*\*@mirror.example": leave the credentials out/);
  for (const text of ['', 'ftp://mirror.example', '=https://mirror.example', 'ghcr.io=']) {
    t.throws(() => parseMirror(text), /write https:\/\/HOST/);
  }
});

t.test('a host that a manifest names is not contacted', async (t) => {
  const other = await mockRegistry(t, { 'app:1': image(APP) });
  const root = index([image(APP, { entry: { urls: [`${other.url}/v2/app/manifests/1`] } })]);
  const { host } = await mockRegistry(t, { 'app:1': root });
  t.strictSame((await resolver()(`${host}/app:1`, {})).config, CONFIG);
  t.strictSame(other.requests, []);
});
