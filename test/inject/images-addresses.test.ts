// Where a registry may point. The network has no way out, and every address and name in it is this test's own.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { podYaml, ROLES } from '../fixtures/manifests.js';
import { createNetwork, needsNetwork } from '../fixtures/network.js';
import { epitaph, fixture, needs, needsProgram, root } from '../fixtures/pod.js';
import { basic, dockerConfig } from '../fixtures/registry.js';
import { createCertificate, needsIpv6 } from '../fixtures/servers.js';

const ADDRESSES = ['192.0.2.1/32', '169.254.7.7/32', 'fe80::7/128'];
const HOSTS = `
127.0.0.1 localhost here.test auth.here.test both.test
192.0.2.1 a.test eu.corp.test both.test
::1 six.test
::ffff:127.0.0.1 mapped.test
169.254.7.7 link.test
`;
const NAMES = [
  'localhost',
  'here.test',
  'auth.here.test',
  'both.test',
  'a.test',
  'eu.corp.test',
  'link.test',
  'far.test',
];
const FORBIDDEN = {
  'this machine': [
    ...['127.0.0.1', '127.1', '2130706433', '0x7f.1', '0177.0.0.1', '127.0.0.1.', '0.0.0.0', '0'],
    ...['[::1]', '[0:0::0:1]', '[::]', '[::ffff:127.0.0.1]', '[::FFFF:7f00:1]', '[::ffff:0.0.0.0]'],
    ...['localhost', 'LOCALHOST', 'here.test', 'six.test', 'mapped.test'],
  ],
  'a link-local address': ['169.254.7.7', '0xa9fe0707', '[::ffff:169.254.7.7]', '[fe80::7]', 'link.test'],
};
const named = (registry, how, text) => `${registry}/${how}/${Buffer.from(text).toString('hex')}:1`;
const eitherWay = (registry, host) => ['realm', 'redirect'].map((how) => named(registry, how, host));

t.test('hosts that a registry names', needs(needsNetwork, needsIpv6, needsProgram('mount')), async (t) => {
  const network = await createNetwork(t, ADDRESSES.map((address) => `ip address add ${address} dev lo`).join(' && '));
  const { dir } = network.pod;
  writeFileSync(join(dir, 'hosts'), HOSTS);
  createCertificate(dir, 'all', [...NAMES.map((name) => `DNS:${name}`), 'IP:127.0.0.1', 'IP:169.254.7.7'].join());
  const command = [process.execPath, '--import', 'tsx', fixture('registry-pointing.ts'), dir];
  await network.spawn(command, { cwd: root }).prints('up');

  /** What came of each image. One run reads them all, since a container that has a command only gets a warning. */
  async function read(images, env = {}) {
    const pods = images.map((image) => podYaml({ job: { image }, proxy: { image: 'a.test/app:1' } }));
    writeFileSync(join(dir, 'pods.yaml'), pods.join('---\n'));
    const withHosts = ['unshare', '--mount', 'sh', '-c', 'mount --bind hosts /etc/hosts && exec "$@"', 'sh'];
    const { code, stderr } = await network.spawn(
      [...withHosts, ...epitaph, 'inject', 'pods.yaml', ...ROLES, '--resolve-images'],
      { env: { PATH: process.env.PATH, SSL_CERT_FILE: join(dir, 'all.crt'), ...env } },
    ).done;
    if (code !== 0) throw new Error(stderr);
    return images.map((image) => stderr.split(`cannot read the image ${image}: `)[1]?.split('\n')[0] ?? 'read');
  }
  const areRead = async (images, env) =>
    t.strictSame(
      await read(images, env),
      images.map(() => 'read'),
    );
  async function areRefused(registry, hosts, zone, env) {
    const results = await read(
      hosts.flatMap((host) => eitherWay(registry, `${host}:444`)),
      env,
    );
    const refusal = (host) =>
      `${registry} points to ${new URL(`https://${host}:444`).host}, on ${zone}: ask its owner to correct that`;
    t.strictSame(
      results,
      hosts.flatMap((host) => [refusal(host), refusal(host)]),
    );
  }

  const proxied = { HTTPS_PROXY: 'localhost:3128' };
  for (const [zone, hosts] of Object.entries(FORBIDDEN)) {
    await areRefused('a.test', hosts, zone);
    await areRefused('a.test', hosts, zone, proxied);
  }
  await areRefused('a.test', ['localhost.', 'any.localhost', 'both.test'], 'this machine', proxied);
  await areRefused('both.test', ['here.test'], 'this machine');
  await areRefused('here.test', ['link.test'], 'a link-local address');
  await areRefused('link.test', ['here.test'], 'this machine');
  const count = [process.execPath, '-e', 'net.connect(444, "127.0.0.1").pipe(process.stdout)'];
  t.equal((await network.spawn(count).done).stdout, '0', 'none was contacted');

  const local = [
    ...eitherWay('here.test', 'auth.here.test'),
    ...eitherWay('here.test', '127.0.0.1'),
    ...eitherWay('127.0.0.1', 'here.test'),
    ...eitherWay('localhost', 'a.test'),
    ...eitherWay('169.254.7.7', 'link.test'),
  ];
  await areRead([...local, ...eitherWay('a.test', 'both.test')]);
  await areRead([...local, ...eitherWay('a.test', 'far.test')], { ...proxied, NO_PROXY: 'here.test,link.test' });

  // One run needs a different login for each of these.
  const logins = [
    ['a.test', 'a:1'],
    ['a.test', 'b:2'],
    ['eu.corp.test', 'corp:3'],
  ];
  const images = logins.map(([registry, pair]) => named(registry, 'login', basic(pair)));
  const keys = [images[0].replace(':1', ''), images[1].replace(':1', ''), '*.corp.test'];
  const auths = Object.fromEntries(keys.map((key, place) => [key, { auth: btoa(logins[place][1]) }]));
  await areRead(images, dockerConfig(dir, { auths }));
});
