// Credentials and TLS, through the built program, whose own environment is not the user's.
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { podYaml, ROLES, WRAPPED } from '../../support/manifests.js';
import { createPod, hasEnded, needsProgram, until } from '../../support/pod.js';
import {
  attestation,
  basic,
  DOCKER,
  dockerConfig,
  HTPASSWD,
  image,
  index,
  LOGIN,
  mockRegistry,
  mockServer,
  push,
  registryCommand,
} from '../../support/registry.js';
import { createCertificate } from '../../support/servers.js';

const APP = { Entrypoint: ['/app'], Cmd: ['--serve'] };
const images = { 'team/app:1': image(APP) };
const auth = Buffer.from(LOGIN).toString('base64');

function startInject(pod, name, env, flags = []) {
  const running = pod.start(['inject', '-', ...ROLES, '--resolve-images', ...flags], { env });
  const container = { image: name, command: undefined };
  running.process.stdin.end(podYaml({ annotations: WRAPPED, job: container, proxy: container }));
  return running;
}

/** The job's container, or the one line of a refusal. */
async function inject(...args) {
  const { code, stdout, stderr } = await startInject(...args).done;
  if (/s3cret|bWU6/.test(stdout + stderr)) throw new Error('a secret was printed');
  if (code === 0) return parse(stdout).spec.containers[0];
  if (code !== 2 || stdout !== '' || !/^.*\n$/.test(stderr)) throw new Error(`exit ${code}: ${stderr}`);
  return stderr;
}
const READ = { image: /@sha256:/ };

/** A registry that takes tokens from a server of their own, and sends blobs to a third. */
async function tokenRegistry(t, accepts) {
  const blobs = await mockRegistry(t, images);
  const tokens = await mockServer(t, (request, response) =>
    accepts(request) ? response.end('{"access_token":"s3cret-token"}') : response.writeHead(401).end('s3cret'),
  );
  const challenge = `Basic realm="a, b", Bearer realm="${tokens.url}/token",service=reg,scope="repository:x:pull,push"`;
  const intercept = ({ authorization, path }, response) => {
    if (authorization !== 'Bearer s3cret-token')
      return response.writeHead(401, { 'www-authenticate': challenge }).end();
    return path.includes('/blobs/') && response.writeHead(307, { location: `${blobs.url}${path}?sig=s3cret` }).end();
  };
  const { host } = await mockRegistry(t, images, { intercept });
  return { host, name: `${host}/team/app:1`, tokens, blobs };
}

function writeHelper(pod, name, script) {
  writeFileSync(join(pod.dir, `docker-credential-${name}`), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { PATH: `${pod.dir}:${process.env.PATH}` };
}

// Made first, since it blocks this process, and with it the mock registries of any test that is running.
const certificates = createPod(t).dir;
const tls = createCertificate(certificates, 'registry');

t.jobs = 2;

t.test('docker-registry, with a password', needsProgram('docker-registry'), async (t) => {
  const pod = createPod(t);
  writeFileSync(join(pod.dir, 'htpasswd'), HTPASSWD);
  const htpasswd = { realm: 'test', path: join(pod.dir, 'htpasswd') };
  const registry = pod.spawn(registryCommand(pod.dir, '127.0.0.1:0', { auth: { htpasswd } }));
  const [, host] = await until(() => /listening on (127\.0\.0\.1:\d+)\D/.exec(registry.stderr));
  const oci = index([image(APP), image(APP, { platform: 'linux/arm64' }), attestation()]);
  const docker = index([image(APP, { types: DOCKER })], DOCKER);
  await push(`http://${host}`, 'app:oci', oci, { authorization: basic(LOGIN) });
  await push(`http://${host}`, 'app:docker', docker, { authorization: basic(LOGIN) });

  dockerConfig(join(pod.dir, '.docker'), { auths: { [host]: { auth } } });
  const env = { HOME: pod.dir };
  const job = await inject(pod, `${host}/app:oci`, env);
  t.equal(job.image, `${host}/app:oci@${oci.digest}`);
  t.strictSame([...job.command, ...(job.args ?? [])].slice(-3), ['--', '/app', '--serve']);
  t.equal((await inject(pod, `${host}/app:docker`, env)).image, `${host}/app:docker@${docker.digest}`);
  t.equal((await inject(pod, `${host}/app:oci`, env, ['--no-pin'])).image, `${host}/app:oci`);
  t.matchStrict(await inject(pod, `${host}/app:none`, env), /no such image/);
  t.matchStrict(
    await inject(pod, `${host}/app:oci`, {}),
    `wants a login: check the image's name, or run docker login ${host}`,
  );
  const wrong = dockerConfig(join(pod.dir, 'wrong'), { auths: { [host]: { username: 'me', password: 's3cret2' } } });
  t.matchStrict(
    await inject(pod, `${host}/app:oci`, { ...env, ...wrong }),
    /refused the login from .*wrong\/config.json/,
  );
});

t.test('one token is fetched, only to pull, and no credentials follow a redirect', async (t) => {
  const pod = createPod(t);
  const { host, name, tokens, blobs } = await tokenRegistry(t, ({ authorization }) => authorization === basic(LOGIN));
  // As PowerShell saves it, with a URL for a key, and with what `echo | base64` gives.
  const config = { auths: { [`https://${host}/v2/`]: { auth: Buffer.from(`${LOGIN}\n`).toString('base64') } } };
  const env = dockerConfig(pod.dir, Buffer.from(`\ufeff${JSON.stringify(config)}\r\n`, 'utf16le'));
  t.matchStrict(await inject(pod, name, env), READ);
  t.strictSame(
    tokens.requests.map(({ query }) => Object.fromEntries(query)),
    [{ service: 'reg', scope: 'repository:team/app:pull' }],
  );
  t.strictSame(
    blobs.requests.map(({ authorization }) => authorization),
    [undefined],
  );
  renameSync(join(pod.dir, 'config.json'), join(pod.dir, '.dockerconfigjson'));
  t.matchStrict(await inject(pod, name, env), READ, 'a mounted pull Secret');
  dockerConfig(pod.dir, Buffer.from('{"auths": {"a": {"password": s3cret}}}'));
  t.matchStrict(await inject(pod, name, env), /config.json is not valid JSON/);
});

/** Serves `images` to the token that it gives out itself at /token, if `isOpen`. `pass` may answer in its place. */
async function guestRegistry(t, images, { isOpen = true, scope = '', pass = () => false } = {}) {
  const intercept = (request, response) => {
    if (request.path === '/token') return response.writeHead(isOpen ? 200 : 401).end(`{"token":"${registry.port}"}`);
    if (request.authorization === `Bearer ${registry.port}`) return pass(request, response);
    return response.writeHead(401, { 'www-authenticate': `Bearer realm="${registry.url}/token",${scope}` }).end();
  };
  const registry = await mockRegistry(t, images, { intercept });
  return registry;
}

const redirectTo =
  ({ url }, repository) =>
  ({ path }, response) =>
    response.writeHead(307, { location: url + path.replace('team/app', repository) }).end();

/** Refuses every login but `accepted`, with `status`. */
const wants =
  (accepted, status = 401) =>
  ({ authorization }, response) =>
    authorization !== basic(accepted) && response.writeHead(authorization ? status : 401).end();
const loginsSent = ({ requests }) => [
  ...new Set(requests.splice(0).flatMap(({ authorization }) => authorization ?? [])),
];
const entry = (pair) => ({ auth: Buffer.from(pair).toString('base64') });

t.test('each host that a redirect leads to has a token fetched, with no login', async (t) => {
  const pod = createPod(t);
  const third = await guestRegistry(t, { 'copy/app:1': image(APP) });
  const scope = 'scope="repository:proposed:pull,push"';
  const second = await guestRegistry(t, {}, { scope, pass: redirectTo(third, 'copy/app') });
  const first = await mockServer(t, (...args) => wants(LOGIN)(...args) || redirectTo(second, 'team/app')(...args));
  const env = dockerConfig(pod.dir, { auths: { [first.host]: { auth }, [second.host]: entry('other:s3cret') } });
  t.matchStrict(await inject(pod, `${first.host}/team/app:1`, env), READ);
  for (const [registry, repository] of [
    [second, 'proposed'],
    [third, 'copy/app'],
  ]) {
    const scopes = registry.requests.flatMap(({ query }) => query.getAll('scope'));
    t.strictSame(scopes, [`repository:${repository}:pull`]);
    t.strictSame(loginsSent(registry), [`Bearer ${registry.port}`]);
  }
});

t.test('a host that a redirect leads to cannot ask for the login', async (t) => {
  const pod = createPod(t);
  for (const [other, sent] of [
    [await mockServer(t, wants(LOGIN)), 0],
    [await guestRegistry(t, images, { isOpen: false }), 0],
    [await guestRegistry(t, images, { pass: wants(LOGIN) }), 1],
  ]) {
    const { host } = await mockServer(t, redirectTo(other, 'team/app'));
    const env = dockerConfig(pod.dir, { auths: { [host]: { auth } } });
    t.matchStrict(await inject(pod, `${host}/team/app:1`, env), `redirects to ${other.host}, which wants a login: `);
    t.strictSame(loginsSent(other), Array(sent).fill(`Bearer ${other.port}`));
  }
});

t.test('the logins that cover an image are tried, the closest first, and no others', async (t) => {
  const pod = createPod(t);
  const registry = await mockRegistry(t, images, { intercept: wants('nobody:') });
  const { host, port } = registry;
  const covering = [
    `${host}/team/app`,
    `https://${host}/v2/team/`,
    `${host}/te`,
    host,
    `http://${host}/v1/`,
    `12*.0.0.*:${port}`,
    `*.0.0.1:${port}/team`,
  ];
  const others = [
    `${host}/team-b`,
    `${host}/team/app/x`,
    `https://${host}/other`,
    '127.0.0.1',
    '127.0.0.1:*',
    `*.0.1:${port}`,
    '(',
    '',
  ];
  const auths = Object.fromEntries([...covering, ...others].sort().map((key) => [key, entry(`me:${key}`)]));
  t.matchStrict(await inject(pod, `${host}/team/app:1`, dockerConfig(pod.dir, { auths })), /refused the login from/);
  t.strictSame(
    loginsSent(registry),
    covering.map((key) => basic(`me:${key}`)),
  );
});

t.test('a login that is refused, or is shown nothing, gives way to the next', async (t) => {
  const pod = createPod(t);
  const { host, name } = await tokenRegistry(t, ({ authorization }) => authorization === basic(LOGIN));
  const hiding = await mockRegistry(t, images, { intercept: wants(LOGIN, 404) });
  const old = entry('me:old');
  const auths = { [`${host}/team`]: old, [host]: { auth }, [`${hiding.host}/team`]: old, [hiding.host]: { auth } };
  const env = dockerConfig(pod.dir, { auths });
  t.matchStrict(await inject(pod, name, env), READ);
  t.matchStrict(await inject(pod, `${hiding.host}/team/app:1`, env), READ);
  t.matchStrict(await inject(pod, `${hiding.host}/team/app:2`, env), /no such image/);
});

t.test('DOCKER_AUTH_CONFIG comes before a helper and the file, for the images that it covers', async (t) => {
  const pod = createPod(t);
  const registry = await mockRegistry(t, images, { intercept: wants(LOGIN) });
  const { host } = registry;
  const name = `${host}/team/app:1`;
  const variable = (key) => ({ DOCKER_AUTH_CONFIG: JSON.stringify({ auths: { [key]: { auth } } }) });
  const env = {
    ...dockerConfig(pod.dir, { credsStore: 'own', auths: { [`${host}/team`]: entry('me:file') } }),
    ...writeHelper(pod, 'own', `echo '{"Username":"helper","Secret":"'$(cat)'"}'`),
  };
  t.matchStrict(await inject(pod, name, variable(host)), READ, 'with no file');
  t.matchStrict(await inject(pod, name, { ...env, ...variable(host) }), READ);
  t.strictSame(loginsSent(registry), [basic(LOGIN)]);
  t.matchStrict(await inject(pod, name, { ...env, ...variable(`${host}/other`) }), /login from docker-credential-own/);
  t.strictSame(loginsSent(registry), [basic(`helper:${host}`)], 'a helper is asked about the whole registry');
  t.matchStrict(await inject(pod, name, { DOCKER_AUTH_CONFIG: LOGIN }), /DOCKER_AUTH_CONFIG is not valid JSON: write /);
});

t.test("a registry's own helper is asked, and its refresh token is traded", async (t) => {
  const pod = createPod(t);
  const { host, name } = await tokenRegistry(t, ({ body }) =>
    /grant_type=refresh_token&refresh_token=s3cret&/.test(body),
  );
  const script = `[ "$1 $(cat) $PROFILE" = "get ${host} work" ] && echo '{"Username":"<token>","Secret":"s3cret"}'`;
  const config = dockerConfig(pod.dir, { credsStore: 'missing', credHelpers: { [host]: 'own' } });
  t.matchStrict(await inject(pod, name, { ...config, ...writeHelper(pod, 'own', script), PROFILE: 'work' }), READ);
});

t.test('a helper that fails is named only if the image is private', async (t) => {
  const pod = createPod(t);
  const [open, closed] = [await tokenRegistry(t, () => true), await tokenRegistry(t, () => false)];
  const env = dockerConfig(pod.dir, { credsStore: 'desktop' });
  t.matchStrict(await inject(pod, open.name, env), READ);
  t.matchStrict(await inject(pod, closed.name, env), /wants a login, and docker-credential-desktop is not on the PATH/);
  const path = writeHelper(pod, 'desktop', 'echo s3cret; echo s3cret >&2; exit 1');
  t.matchStrict(await inject(pod, closed.name, { ...env, ...path }), /docker-credential-desktop failed; to see why/);
  writeHelper(pod, 'desktop', 'yes s3cret');
  t.matchStrict(await inject(pod, closed.name, { ...env, ...path }), /desktop failed; to see why/, 'endless output');
  writeHelper(pod, 'desktop', 'echo credentials not found in native keychain; exit 1');
  t.matchStrict(await inject(pod, closed.name, { ...env, ...path }), /wants a login: check/, 'no login is no failure');
});

t.test('TERM ends a look-up, and the helper with it', async (t) => {
  const pod = createPod(t);
  const { name } = await tokenRegistry(t, () => true);
  const path = writeHelper(pod, 'slow', 'echo "Pid: $$" > "$EPITAPH_GRAVEYARD/helper"; exec sleep 100');
  const running = startInject(pod, name, { ...dockerConfig(pod.dir, { credsStore: 'slow' }), ...path });
  const { Pid } = await pod.has('helper', 'Pid');
  running.signal('SIGTERM');
  t.hasStrict(await running.done, { code: 143, stdout: '', stderr: '' });
  await until(() => hasEnded(Pid));
});

t.test('a certificate is verified, against the authorities that the user names', async (t) => {
  const pod = createPod(t);
  const { host, port } = await mockRegistry(t, images, { tls });
  const trust = { SSL_CERT_FILE: join(certificates, 'registry.crt') };
  t.matchStrict(await inject(pod, `${host}/team/app:1`, {}), /is not trusted .*SSL_CERT_FILE/);
  t.matchStrict(await inject(pod, `${host}/team/app:1`, trust), READ);
  t.matchStrict(await inject(pod, `${host}/team/app:1`, { SSL_CERT_DIR: certificates }), READ);
  t.matchStrict(await inject(pod, `localhost:${port}/team/app:1`, trust), /is for another name/);
});
