import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parseReadyProbe } from '../../lib/config/dependencies.js';
import { createNetwork, needsNetwork } from '../support/network.js';
import { epitaph, needs, needsProgram } from '../support/pod.js';
import { createCertificate, needsIpv6 } from '../support/servers.js';

/** Packets to the rest of 10.1.0.0/24 and fd01::/64 leave by `hole`, and are never answered. */
const LINKS = [
  'ip address add 10.0.0.1/32 dev lo',
  'ip address add fd00::1/128 dev lo',
  'ip link add hole index 7 type veth peer name far',
  'ip link set hole arp off up',
  'ip link set far up',
  'ip address add 10.1.0.1/24 dev hole',
  'ip address add fd01::1/64 dev hole nodad',
  'ip address add fe80::1/64 dev hole nodad',
].join(' && ');
const HOSTS = [
  '10.0.0.1\tfirst.test  Alias.Test my_db web.1 123456789012 xn--bcher-kva.test alias.localhost # a comment',
  ...['::1 two-lines.test', '10.0.0.1 two-lines.test', '10.1.0.9 hole.test', '10.0.0.1 hole.test'],
  ...Array.from({ length: 150 }, (_, place) => `fd01::${place + 2} holes.test`),
  '10.0.0.1 holes.test\n',
].join('\n');
/** Port 80 is on every address, and 81 on 10.0.0.1 alone. The name server knows one name. */
const SERVERS = String.raw`
  const answer = ({ url, headers }, response) => {
    console.log(url, headers.host);
    response.writeHead(url === '/away' ? 302 : 200, { location: 'http://web.1/back' }).end();
  };
  const [key, cert] = ['own.key', 'own.crt'].map((file) => require('fs').readFileSync(file));
  require('https').createServer({ key, cert }, answer).listen(443);
  require('http').createServer(answer).listen(80);
  require('http').createServer(answer).listen(81, '10.0.0.1');
  const dns = require('dgram').createSocket('udp4').bind(53, '127.0.0.1', () => console.log('up'));
  dns.on('message', (query, { port, address }) => {
    const question = query.subarray(0, query.indexOf(0, 12) + 5);
    const isKnown = question.toString('latin1', 12).startsWith('\x02db\x03svc\x04test\0');
    const hasRecord = isKnown && question.at(-3) === 1;
    question.set([0x81, isKnown ? 0x80 : 0x83, 0, 1, 0, Number(hasRecord), 0, 0, 0, 0], 2);
    dns.send([question, Buffer.from(hasRecord ? 'c00c000100010000000100040a000001' : '', 'hex')], port, address);
  });`;

/** Each with the Host header that the server should get. */
const ADDRESSES = {
  'app.localhost:80': 'app.localhost',
  'A.B.LOCALHOST.:80': 'a.b.localhost.',
  '0.0.0.0:80': '0.0.0.0',
  '0:80': '0.0.0.0',
  '10.1:81': '10.0.0.1:81',
  '167772161:81': '10.0.0.1:81',
  '0xa.0.0.01:081': '10.0.0.1:81',
  '[::]:80': '[::]',
  '[::ffff:10.0.0.1]:81': '[::ffff:a00:1]:81',
  '[fe80::1%hole]:80': '[fe80::1]',
  '[fe80::1%25hole]:80': '[fe80::1]',
  '[fe80::1%7]:80': '[fe80::1]',
  'ALIAS.test:81': 'alias.test:81',
  'my_db:81': 'my_db:81',
  'web.1:81': 'web.1:81',
  '123456789012:81': '123456789012:81',
  'bücher.test:81': 'xn--bcher-kva.test:81',
  '%66irst.test:81': 'first.test:81',
  'alias.localhost:81': 'alias.localhost:81',
  'two-lines.test:81': 'two-lines.test:81',
  'hole.test:81': 'hole.test:81',
  'holes.test:81': 'holes.test:81',
  'db:81': 'db:81',
  'db.svc.test.:81': 'db.svc.test.:81',
};

t.test('every form of an address is reached', needs(needsNetwork, needsIpv6, needsProgram('openssl')), async (t) => {
  const network = await createNetwork(t, LINKS);
  const { dir } = network.pod;
  createCertificate(dir, 'own', 'DNS:db.svc.test,DNS:xn--bcher-kva.test,IP:fd00::1,IP:fe80::1');
  const files = { hosts: HOSTS, 'resolv.conf': 'nameserver 127.0.0.1\nsearch no.test svc.test\n', 'host.conf': '' };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  const mounts = `for file in hosts resolv.conf host.conf; do [ ! -e /etc/$file ] || mount -n --bind $file /etc/$file; done; exec "$@"`;
  const servers = network.spawn([process.execPath, '-e', SERVERS]);
  await servers.prints('up');
  const passes = async (probes, env) => {
    const command = ['unshare', '--mount', 'sh', '-ec', mounts, 'sh', ...epitaph, 'wait', '--timeout=30s', ...probes];
    const { code, stderr } = await network.spawn(command, { env }).done;
    t.equal(code, 0, stderr);
  };

  const addresses = Object.keys(ADDRESSES);
  await passes(addresses);
  await passes(addresses.map((address, place) => `http://${address}/${place}`));
  await passes(['db.svc:81'], { LOCALDOMAIN: 'test' });
  const secure = ['db.svc.test.', 'bücher.test', '[fd00::1]', '[fe80::1%25hole]'];
  await passes([...secure.map((host) => `https://${host}/#ca-file=own.crt`), 'http://web.1/away#follow&status=200']);

  await servers.destroy();
  const lines = (await servers.done).stdout.split('\n');
  const hostAt = (place) => lines.find((line) => line.startsWith(`/${place} `))?.split(' ')[1];
  t.strictSame(Object.fromEntries(addresses.map((address, place) => [address, hostAt(place)])), ADDRESSES);
});

t.test('what can be no address is refused', async (t) => {
  for (const host of ['10.0.0.256', '[fe80::1%]', '[nonsense%eth0]', 'a%0d%0ab', 'a%2fb', 'a<b']) {
    for (const scheme of ['http', 'tcp']) t.throws(() => parseReadyProbe(`${scheme}://${host}:80`), /:\/\//, host);
  }
});
