// Where a registry may point. The network has no way out, and every address and name in it is this test's own.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { podYaml, ROLES, WRAPPED } from '../../support/manifests.js';
import { createNetwork, needsNetwork } from '../../support/network.js';
import { epitaph, fixture, needs, needsProgram, root } from '../../support/pod.js';
import { basic, dockerConfig } from '../../support/registry.js';
import { createCertificate, needsIpv6 } from '../../support/servers.js';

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
const named = (registry, how, text) => `${registry}/${how}/${Buffer.from(text).toString('hex')}`;
const eitherWay = (registry, host) => ['realm', 'redirect'].map((how) => named(registry, how, host));
const allowed = (registry, hosts) => hosts.flatMap((host) => eitherWay(registry, host)).map((image) => [image, 'read']);
const refused = (registry, hosts, zone) =>
  hosts.flatMap((host) => {
    const cause = `${registry} points to ${new URL(`https://${host}:444`).host}, on ${zone}: ask its owner to correct that`;
    return eitherWay(registry, `${host}:444`).map((image) => [image, cause]);
  });

t.test('hosts that a registry names', needs(needsNetwork, needsIpv6, needsProgram('mount')), async (t) => {
  const network = await createNetwork(t, ADDRESSES.map((address) => `ip address add ${address} dev lo`).join(' && '));
  const { dir } = network.pod;
  writeFileSync(join(dir, 'hosts'), HOSTS);
  createCertificate(dir, 'all', [...NAMES.map((name) => `DNS:${name}`), 'IP:127.0.0.1', 'IP:169.254.7.7'].join());
  const command = [process.execPath, '--import', 'tsx', fixture('registry-pointing.ts'), dir];
  await network.spawn(command, { cwd: root }).prints('up');

  /** One run reads all the images, since a container that has a command only gets a warning. */
  async function check(cases, env) {
    const pods = cases.map(([image]) =>
      podYaml({ annotations: WRAPPED, job: { image }, proxy: { image: 'a.test/app' } }),
    );
    writeFileSync(join(dir, 'pods.yaml'), pods.join('---\n'));
    const withHosts = ['unshare', '--mount', 'sh', '-c', 'mount --bind hosts /etc/hosts && exec "$@"', 'sh'];
    const { code, stderr } = await network.spawn(
      [...withHosts, ...epitaph, 'inject', 'pods.yaml', ...ROLES, '--resolve-images'],
      { env: { PATH: process.env.PATH, SSL_CERT_FILE: join(dir, 'all.crt'), ...env } },
    ).done;
    t.equal(code, 0);
    const resultOf = (image) => stderr.split(`cannot read the image ${image}: `)[1]?.split('\n')[0] ?? 'read';
    t.strictSame(
      cases.map(([image]) => [image, resultOf(image)]),
      cases,
    );
  }

  const always = [
    ...Object.entries(FORBIDDEN).flatMap(([zone, hosts]) => refused('a.test', hosts, zone)),
    ...refused('here.test', ['link.test'], 'a link-local address'),
    ...refused('link.test', ['here.test'], 'this machine'),
    ...allowed('here.test', ['auth.here.test', '127.0.0.1']),
    ...allowed('127.0.0.1', ['here.test']),
    ...allowed('localhost', ['a.test']),
    ...allowed('169.254.7.7', ['link.test']),
  ];

  // Each of these takes a login of its own, within one run.
  const logins = { 'a:1': 'a.test', 'b:2': 'a.test', 'corp:3': 'eu.corp.test' };
  const [a, b, corp] = Object.entries(logins).map(([pair, registry]) => named(registry, 'login', basic(pair)));
  const auths = { [a]: { auth: btoa('a:1') }, [b]: { auth: btoa('b:2') }, '*.corp.test': { auth: btoa('corp:3') } };

  await check(
    [
      ...always,
      ...allowed('a.test', ['both.test']),
      ...refused('both.test', ['here.test'], 'this machine'),
      ...[a, b, corp].map((image) => [image, 'read']),
    ],
    dockerConfig(dir, { auths }),
  );
  await check(
    [
      ...always,
      ...allowed('a.test', ['far.test']),
      ...refused('a.test', ['localhost.', 'any.localhost', 'both.test'], 'this machine'),
    ],
    { HTTPS_PROXY: 'localhost:3128', NO_PROXY: 'here.test,link.test' },
  );
  const count = [process.execPath, '-e', 'net.connect(444, "127.0.0.1").pipe(process.stdout)'];
  t.equal((await network.spawn(count).done).stdout, '0', 'no refused host was contacted');
});
