// Credentials and TLS, through the built program, whose own environment is not the user's.
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { podYaml, ROLES } from '../fixtures/manifests.js';
import { createPod, hasEnded, needsProgram, until } from '../fixtures/pod.js';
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
} from '../fixtures/registry.js';
import { createCertificate } from '../fixtures/servers.js';

const APP = { Entrypoint: ['/app'], Cmd: ['--serve'] };
const images = { 'team/app:1': image(APP) };
const auth = Buffer.from(LOGIN).toString('base64');

function startInject(pod, name, env, flags = []) {
  const running = pod.start(['inject', '-', ...ROLES, '--resolve-images', ...flags], { env });
  const container = { image: name, command: undefined };
  running.process.stdin.end(podYaml({ job: container, proxy: container }));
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
  t.same([...job.command, ...(job.args ?? [])].slice(-3), ['--', '/app', '--serve']);
  t.equal((await inject(pod, `${host}/app:docker`, env)).image, `${host}/app:docker@${docker.digest}`);
  t.equal((await inject(pod, `${host}/app:oci`, env, ['--no-pin'])).image, `${host}/app:oci`);
  t.match(await inject(pod, `${host}/app:none`, env), /no such image/);
  t.match(
    await inject(pod, `${host}/app:oci`, {}),
    `wants a login: check the image's name, or run docker login ${host}`,
  );
  const wrong = dockerConfig(join(pod.dir, 'wrong'), { auths: { [host]: { username: 'me', password: 's3cret2' } } });
  t.match(await inject(pod, `${host}/app:oci`, { ...env, ...wrong }), /refused the login from .*wrong\/config.json/);
});

t.test('one token is fetched, only to pull, and no credentials follow a redirect', async (t) => {
  const pod = createPod(t);
  const { host, name, tokens, blobs } = await tokenRegistry(t, ({ authorization }) => authorization === basic(LOGIN));
  // As PowerShell saves it, with a URL for a key, and with what `echo | base64` gives.
  const config = { auths: { [`https://${host}/v2/`]: { auth: Buffer.from(`${LOGIN}\n`).toString('base64') } } };
  const env = dockerConfig(pod.dir, Buffer.from(`\ufeff${JSON.stringify(config)}\r\n`, 'utf16le'));
  t.match(await inject(pod, name, env), READ);
  t.same(
    tokens.requests.map(({ query }) => Object.fromEntries(query)),
    [{ service: 'reg', scope: 'repository:team/app:pull' }],
  );
  t.strictSame(
    blobs.requests.map(({ authorization }) => authorization),
    [undefined],
  );
  renameSync(join(pod.dir, 'config.json'), join(pod.dir, '.dockerconfigjson'));
  t.match(await inject(pod, name, env), READ, 'a mounted pull Secret');
  dockerConfig(pod.dir, Buffer.from('{"auths": {"a": {"password": s3cret}}}'));
  t.match(await inject(pod, name, env), /config.json is not valid JSON/);
});

t.test('a host that a redirect leads to cannot ask for the login', async (t) => {
  const pod = createPod(t);
  const other = await mockServer(t, (_, response) =>
    response.writeHead(401, { 'www-authenticate': `Bearer realm="${other.url}/token"` }).end(),
  );
  const { host } = await mockServer(t, (_, response) => response.writeHead(302, { location: other.url }).end());
  const env = dockerConfig(pod.dir, { auths: { [host]: { auth } } });
  t.match(await inject(pod, `${host}/app`, env), `${other.host} answered 401`);
  t.strictSame(
    other.requests.map(({ authorization }) => authorization),
    [undefined],
  );
});

t.test("a registry's own helper is asked, and its refresh token is traded", async (t) => {
  const pod = createPod(t);
  const { host, name } = await tokenRegistry(t, ({ body }) =>
    /grant_type=refresh_token&refresh_token=s3cret&/.test(body),
  );
  const script = `[ "$1 $(cat) $PROFILE" = "get ${host} work" ] && echo '{"Username":"<token>","Secret":"s3cret"}'`;
  const config = dockerConfig(pod.dir, { credsStore: 'missing', credHelpers: { [host]: 'own' } });
  t.match(await inject(pod, name, { ...config, ...writeHelper(pod, 'own', script), PROFILE: 'work' }), READ);
});

t.test('a helper that fails is named only if the image is private', async (t) => {
  const pod = createPod(t);
  const [open, closed] = [await tokenRegistry(t, () => true), await tokenRegistry(t, () => false)];
  const env = dockerConfig(pod.dir, { credsStore: 'desktop' });
  t.match(await inject(pod, open.name, env), READ);
  t.match(await inject(pod, closed.name, env), /wants a login, and docker-credential-desktop is not on the PATH/);
  const path = writeHelper(pod, 'desktop', 'echo s3cret; echo s3cret >&2; exit 1');
  t.match(await inject(pod, closed.name, { ...env, ...path }), /docker-credential-desktop failed; to see why/);
  writeHelper(pod, 'desktop', 'yes s3cret');
  t.match(await inject(pod, closed.name, { ...env, ...path }), /desktop failed; to see why/, 'endless output');
  writeHelper(pod, 'desktop', 'echo credentials not found in native keychain; exit 1');
  t.match(await inject(pod, closed.name, { ...env, ...path }), /wants a login: check/, 'no login is no failure');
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
  t.match(await inject(pod, `${host}/team/app:1`, {}), /is not trusted .*SSL_CERT_FILE/);
  t.match(await inject(pod, `${host}/team/app:1`, trust), READ);
  t.match(await inject(pod, `${host}/team/app:1`, { SSL_CERT_DIR: certificates }), READ);
  t.match(await inject(pod, `localhost:${port}/team/app:1`, trust), /is for another name/);
});
