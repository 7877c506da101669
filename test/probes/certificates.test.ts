import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parseReadyProbe } from '../../lib/config/dependencies.js';
import { filesReadBy } from '../../lib/values/targets.js';
import { createNetwork, needsNetwork } from '../support/network.js';
import { epitaph, needs, needsProgram, until } from '../support/pod.js';
import { publishes } from '../support/probing.js';
import { createCertificate } from '../support/servers.js';

t.jobs = 2;

/** Prints all that it is sent over TLS. Port 5432 plays a pooler that insists on TLS, and port 80 redirects. */
const SERVER = String.raw`
  const [fs, net, tls] = ['fs', 'net', 'tls'].map(require);
  const secure = tls.createServer({ key: fs.readFileSync('own.key'), cert: fs.readFileSync('own.crt') }, (socket) =>
    socket.on('error', () => {}).on('data', (bytes) => {
      console.log(JSON.stringify(String(bytes)));
      if (bytes.includes('/down')) return socket.end('HTTP/1.1 302 Found\r\nLocation: http://own.test/\r\n\r\n');
      socket.write(bytes[0] === 0 ? 'R\0\0\0\x08\0\0\0\x03' : bytes[0] === 42 ? '+PONG\r\n' : 'HTTP/1.1 200 OK\r\n\r\n');
    }));
  const serve = (port, answer) =>
    net.createServer((socket) => socket.on('error', () => {}).once('data', (bytes) => answer(socket, bytes))).listen(port);
  serve(80, (socket) => socket.end('HTTP/1.1 302 Found\r\nLocation: https://own.test/\r\n\r\n'));
  serve(5432, (socket, bytes) => {
    if (bytes.length > 8) return socket.end('E\0\0\0\x1aC08P01\0MSSL required\0\0');
    socket.write('S');
    secure.emit('connection', socket);
  });
  secure.listen(443, () => console.log('up'));`;
const HOSTS = '10.0.0.1 own.test other.test 127.0.0.1.test\n127.0.0.1 near.test\n';
const ADVICE = /the certificate is not trusted \(\w+\).*#ca-file=PATH.*#insecure/;
const options = () => needs(needsNetwork, needsProgram('openssl'));

async function createSite(t) {
  const network = await createNetwork(t, 'ip address add 10.0.0.1/32 dev lo');
  const { pod } = network;
  createCertificate(pod.dir, 'own', 'DNS:own.test,IP:10.0.0.1');
  createCertificate(pod.dir, 'stranger');
  writeFileSync(join(pod.dir, 'hosts'), HOSTS);
  writeFileSync(join(pod.dir, 'token'), 'sesame');
  mkdirSync(join(pod.dir, 'certs'));
  const server = network.spawn([process.execPath, '-e', SERVER]);
  await server.prints('up');
  const mounts = 'mount -n --bind hosts /etc/hosts && mount -n --bind certs /etc/ssl/certs && exec "$@"';
  const start = (args, env) =>
    network.spawn(['unshare', '--mount', 'sh', '-c', mounts, 'sh', ...epitaph, ...args], { env });
  return {
    pod,
    start,
    passes: async (probes, env) =>
      t.matchStrict(await start(['wait', ...probes, '--timeout=1m'], env).done, { code: 0 }),
    /** Resolves with the error of each probe. */
    async fails(probes, env) {
      const wrapper = start(['--name=job', `--birth-deps=${probes}`, '--birth-timeout=never', 'true'], env);
      await publishes(pod, 'job', 'WaitingFor');
      const errors = await until(() => {
        const { LastErrors = [], Died } = pod.tombstone('job');
        return (
          !Died && LastErrors.filter((error) => !error.includes('timed out')).length === probes.length && LastErrors
        );
      });
      wrapper.signal('SIGTERM');
      await wrapper.done;
      return errors;
    },
    received: () => server.destroy().then(async () => (await server.done).stdout.replace('up\n', '')),
  };
}

t.test('nothing is sent to a server whose certificate is not trusted', options(), async (t) => {
  const { start, fails, received } = await createSite(t);
  const probes = [
    'https://own.test/#header-file=Authorization:token',
    'https://me:sesame@10.0.0.1/',
    'https://127.0.0.1.test/',
    'https://other.test/#ca-file=own.crt',
    'https://localhost/#ca-file=stranger.crt',
    'http://own.test/#follow',
    'rediss://:sesame@own.test:443',
    'postgres://own.test',
  ];
  for (const error of await fails(probes, { NODE_TLS_REJECT_UNAUTHORIZED: '0' })) t.matchStrict(error, ADVICE);
  t.matchStrict(await start(['--post-stop', probes[0], 'true']).done, { code: 0, stderr: ADVICE });
  t.equal(await received(), '');
});

t.test('loopback, insecure and ca-file each let it pass', options(), async (t) => {
  const { passes, start, received } = await createSite(t);
  const forms = (host, fragment) =>
    [`https://${host}/`, `rediss://${host}:443`, `postgres://${host}/shop?a=b`].map((url) => url + fragment);
  await passes([
    ...['localhost', 'near.test', '127.8.9.1', '0.0.0.0'].flatMap((host) => forms(host, '')),
    ...forms('other.test', '#insecure'),
    ...['own.test', '10.0.0.1'].flatMap((host) => forms(host, '#ca-file=own.crt')),
    'http://own.test/#follow&insecure',
  ]);
  await start(['--post-stop', 'https://own.test/#ca-file=own.crt&header-file=Authorization:token', 'true']).done;
  t.matchStrict(await received(), /POST .*Authorization: sesame/);
});

t.test("the machine's authorities count, as they do for curl", options(), async (t) => {
  const { pod, passes, fails, start } = await createSite(t);
  const probes = ['https://own.test/'];
  mkdirSync(join(pod.dir, 'hashed'));
  copyFileSync(join(pod.dir, 'own.crt'), join(pod.dir, 'hashed/own.pem'));
  execFileSync('openssl', ['rehash', join(pod.dir, 'hashed')]);
  await passes(probes, { SSL_CERT_FILE: 'own.crt' });
  const hook = await start(['--post-stop', probes[0], 'true'], { SSL_CERT_FILE: 'own.crt' }).done;
  t.notMatch(hook.stderr, 'failed');
  await passes(probes, { CURL_CA_BUNDLE: 'own.crt' });
  await passes(probes, { SSL_CERT_DIR: 'missing:hashed' });
  t.matchStrict(await fails(probes, { SSL_CERT_FILE: 'missing' }), ['cannot read SSL_CERT_FILE (ENOENT)']);

  t.comment("the system's own, even if it is added during the wait");
  const bundle = join(pod.dir, 'certs/ca-certificates.crt');
  copyFileSync(join(pod.dir, 'stranger.crt'), bundle);
  const wrapper = start(['--name=late', `--birth-deps=${probes}`, '--birth-timeout=never', 'true']);
  await publishes(pod, 'late', 'not trusted');
  copyFileSync(join(pod.dir, 'own.crt'), bundle);
  t.equal(await wrapper.code, 0);
});

t.test('a redirect does not take the headers out of TLS', options(), async (t) => {
  const { fails, passes } = await createSite(t);
  const probe = 'https://own.test/down#follow&header-file=Authorization:token';
  t.matchStrict(await fails([`${probe}&ca-file=own.crt`]), ['would send the headers unencrypted']);
  await passes([`${probe}&insecure`, 'https://own.test/down#follow&ca-file=own.crt']);
});

t.test('a ca-file that will not do is named as the cause', options(), async (t) => {
  const { fails } = await createSite(t);
  t.matchStrict(await fails(['https://own.test/a#ca-file=missing', 'https://own.test/b#ca-file=/dev/zero']), [
    'cannot read the ca-file (ENOENT)',
    'cannot read the ca-file (it holds no PEM certificate)',
  ]);
});

t.test('settings that make no sense are refused', async (t) => {
  for (const [probe, message] of [
    ['https://a/#insecure&ca-file=b', /not both/],
    ['https://a/#insecure=false', /by itself/],
    ['https://a/#ca-file=', /ca-file=PATH/],
    ['http://a/#ca-file=b', /https:/],
    ['https://a/#top', /^only header, .* after the #$/],
    ['https://a/#/jobs?status=open', /^only header, /],
    ['rediss://a#insecur', /did you mean insecure/],
    ['postgres://a#status=200', /only ca-file and insecure/],
    ['redis://a#insecure', /write rediss:/],
    ['mysql://a#insecure', /no settings/],
    ['rediss://:12#34@a', /%23/],
  ]) {
    t.throws(() => parseReadyProbe(probe), message, probe);
  }
});

t.test('the files that a probe reads are listed', async (t) => {
  const filesOf = (probe) => filesReadBy(parseReadyProbe(probe));
  t.strictSame(filesOf('https://a/#header-file=A:b&ca-file=c'), ['b', 'c']);
  t.strictSame(filesOf('rediss://a#ca-file=/b@c'), ['/b@c']);
  t.strictSame(filesOf('postgres://me@a/shop?a=b#ca-file=c'), ['c']);
  t.strictSame(filesOf('exec:true'), []);
});
