import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { withMounts } from '../support/namespaces.js';
import { createNetwork, needsNetwork } from '../support/network.js';
import { createPod, epitaph, needs, needsNamespaces } from '../support/pod.js';
import { awaitProbe, publishes } from '../support/probing.js';
import { listen, needsIpv6, reservePort } from '../support/servers.js';

for (const [name, host, options] of [
  ['127.0.0.1', '127.0.0.1', {}],
  ['localhost', '127.0.0.1', {}],
  ['[::1]', '::1', needsIpv6],
  ['localhost', '::1', needsIpv6],
]) {
  t.test(`tcp://${name} passes once ${host} listens`, options, async (t) => {
    const port = await reservePort(t);
    const wrapper = awaitProbe(t, `tcp://${name}:${port}`);
    await wrapper.fails('ECONNREFUSED');
    t.equal(wrapper.stdout, '');
    await listen(t, createServer(), { host, port });
    t.matchStrict(await wrapper.done, { code: 0, stdout: 'ran\n' });
  });
}

t.test('unix:// passes once the socket listens', async (t) => {
  const pod = createPod(t);
  const path = join(pod.dir, 'db.sock');
  const wrapper = awaitProbe(t, `unix://${path}`, { pod });
  await wrapper.fails('ENOENT');
  await listen(t, createServer(), { path });
  t.equal(await wrapper.code, 0);
});

for (const [host, hosts] of [
  ['localhost', ''],
  ['db', '127.0.0.2 db\n127.0.0.1 db\n'],
]) {
  t.test(`${host} is found when /etc/hosts is ${JSON.stringify(hosts)}`, needs(needsNamespaces), async (t) => {
    const port = await listen(t, createServer());
    const inside = withMounts('printf %s "$0" >hosts && mount -n --bind hosts /etc/hosts', hosts);
    t.equal(await createPod(t).spawn([...inside, ...epitaph, '--birth-deps', `tcp://${host}:${port}`, 'true']).code, 0);
  });
}

t.test('a connection to itself does not pass', needsNetwork, async (t) => {
  // With one port to choose from, every attempt connects to itself.
  const network = await createNetwork(t, 'echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range');
  const start = (...flags) => network.start(['--birth-deps=tcp://127.0.0.1:40000', ...flags, 'true']);
  const { code, stderr } = await start('--birth-timeout=1s').done;
  t.equal(code, 124);
  // On a busy machine that second may be over before any attempt is.
  t.matchStrict(stderr, /timed out after 1s waiting for \S+( \(ECONNREFUSED\))?: to wait/);
  start('--name=job', '--birth-timeout=never');
  await t.resolves(publishes(network.pod, 'job', 'ECONNREFUSED'));
});

t.test('epitaph wait takes HOST:PORT', async (t) => {
  const pod = createPod(t);
  const address = `localhost:${await listen(t, createServer())}`;
  t.equal((await pod.run(['wait', address])).code, 0);
});
