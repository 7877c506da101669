import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import t from 'tap';
import { createPod } from '../support/pod.js';
import { awaitProbe } from '../support/probing.js';
import { listen, needsIpv6 } from '../support/servers.js';

const answerOk = (_request, response) => response.end();

t.test('400 and above fail, and 399 passes', async (t) => {
  let status;
  const port = await listen(
    t,
    createServer((_request, response) => response.writeHead(status ?? 503).end()),
  );
  const wrapper = awaitProbe(t, `http://localhost:${port}/ready`);
  await wrapper.fails('HTTP 503');
  status = 400;
  await wrapper.fails('HTTP 400');
  t.equal(wrapper.stdout, '');
  status = 399;
  t.equal(await wrapper.code, 0);
});

t.test('a redirect passes and is not followed, and no proxy is used', async (t) => {
  const seen = [];
  const server = createServer(({ method, url, headers }, response) => {
    seen.push(`${method} ${headers.host}${url}`);
    response.writeHead(302, { location: '/elsewhere' }).end();
  });
  const port = await listen(t, server);
  const proxy = `http://127.0.0.1:${await listen(t, createServer(answerOk))}`;
  const env = { HTTP_PROXY: proxy, http_proxy: proxy, NODE_USE_ENV_PROXY: '1' };
  t.equal(await awaitProbe(t, `http://localhost:${port}/ready?full=1`, { env }).code, 0);
  t.strictSame(seen, [`GET localhost:${port}/ready?full=1`]);
});

t.test('an IPv6 address', needsIpv6, async (t) => {
  const port = await listen(t, createServer(answerOk), { host: '::1' });
  t.equal(await awaitProbe(t, `http://[::1]:${port}/`).code, 0);
});

t.test('a body that never ends is not waited for', async (t) => {
  const port = await listen(
    t,
    createServer((_request, response) => response.write('more to come')),
  );
  t.equal(await awaitProbe(t, `http://localhost:${port}/`).code, 0);
});

t.test('a server that does not speak HTTP fails it', async (t) => {
  const port = await listen(
    t,
    createTcpServer((socket) => socket.write('-ERR unknown command\r\n')),
  );
  await t.resolves(awaitProbe(t, `http://localhost:${port}/`).fails('not an HTTP reply'));
});

t.test('credentials and the query reach the server, and neither the log nor the tombstone', async (t) => {
  const pod = createPod(t);
  const seen = new Set();
  const server = createServer(({ url, headers }, response) => {
    seen.add(`${url} ${atob(headers.authorization.split(' ')[1])}`);
    response.writeHead(503).end();
  });
  const probe = `http://me:hunter%402@localhost:${await listen(t, server)}/ready?key=sesame`;
  const wrapper = awaitProbe(t, probe, { pod, env: { EPITAPH_LOG_LEVEL: 'debug' } });
  await wrapper.fails('HTTP 503');
  t.notMatch(JSON.stringify(pod.tombstone('job')), /hunter|sesame/);
  wrapper.signal('SIGTERM');
  const { stderr } = await wrapper.done;
  t.matchStrict(stderr, '/ready');
  t.notMatch(stderr, /hunter|sesame/);
  t.strictSame([...seen], ['/ready?key=sesame me:hunter@2']);
});
