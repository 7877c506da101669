import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createSecureServer, createServer as createHttp2Server } from 'node:http2';
import { join } from 'node:path';
import t from 'tap';
import { createPod, needs, needsProgram } from '../support/pod.js';
import { awaitProbe } from '../support/probing.js';
import { createCertificate, listen } from '../support/servers.js';

t.jobs = 4;

/** A server that keeps its requests in `seen`. */
async function serve(t, answer = (_request, response) => response.end(), create = createServer) {
  const seen = [];
  const server = create((request, response) => {
    seen.push(request);
    answer(request, response);
  });
  return { seen, url: `http://localhost:${await listen(t, server)}` };
}

t.test('header= adds, replaces and removes headers, and the fragment is not sent', async (t) => {
  const { seen, url } = await serve(t);
  const headers = ['Host:app', 'User-Agent: kube probe', 'Accept:', 'X-A:1+1', 'x-a:%26%2C:=', 'X-B:é'];
  t.equal(await awaitProbe(t, `${url}/ready#${headers.map((header) => `header=${header}`).join('&')}`).code, 0);
  t.equal(seen[0].url, '/ready');
  t.strictSame(seen[0].headers, {
    host: 'app',
    'user-agent': 'kube probe',
    'x-a': '1+1, &,:=',
    'x-b': Buffer.from('é').toString('latin1'),
    connection: 'close',
  });
});

t.test('header-file= is read at each attempt, and no secret is published', async (t) => {
  const pod = createPod(t);
  const { url } = await serve(t, ({ headers }, response) =>
    response.writeHead(headers.authorization === 'Bearer sesame' ? 200 : 401).end(),
  );
  const path = join(pod.dir, 'token');
  const probe = `${url}/#header=X-Key:me@hunter&header-file=Authorization:${path}`;
  const wrapper = awaitProbe(t, probe, { pod, env: { EPITAPH_LOG_LEVEL: 'debug' } });
  await wrapper.fails('header-file of Authorization (ENOENT)');
  for (const [content, error] of [
    ['\n', 'it is empty'],
    ['sesame\r\nX-Other: 1', 'not one line'],
    ['sesame'.repeat(20_000), 'over 64 KiB'],
    ['Bearer sesame-of-old', 'HTTP 401'],
  ]) {
    writeFileSync(path, content);
    await wrapper.fails(error);
    t.notMatch(JSON.stringify(pod.tombstone('job')), /hunter|sesame/);
  }
  writeFileSync(path, '\ufeffBearer sesame\r\n');
  t.equal(await wrapper.code, 0);
  t.notMatch(wrapper.stderr, /hunter|sesame/);
});

t.test('two probes that differ only in their settings must both pass', async (t) => {
  const allowed = ['a'];
  const { url } = await serve(t, ({ headers }, response) =>
    response.writeHead(allowed.includes(headers.key) ? 200 : 403).end(),
  );
  const wrapper = awaitProbe(t, `${url}/#header=Key:a,${url}/#header=Key:b,${url}/#header=Key:a`);
  await wrapper.fails('HTTP 403');
  t.equal(wrapper.stdout, '');
  allowed.push('b');
  t.equal(await wrapper.code, 0);
});

t.test('status= replaces the statuses that pass', async (t) => {
  let status = 200;
  const { url } = await serve(t, (_request, response) => response.writeHead(status).end());
  const wrapper = awaitProbe(t, `${url}/#status=204,401-403&status=3xx`);
  await wrapper.fails('HTTP 200');
  status = 404;
  await wrapper.fails('HTTP 404');
  status = 403;
  t.equal(await wrapper.code, 0);
});

t.test('body= is found across chunks of a body that never ends, but only in its first MiB', async (t) => {
  let answer = (response) => response.end('{"status": "DOWN"}');
  const { url } = await serve(t, (_request, response) => answer(response));
  const wrapper = awaitProbe(t, `${url}/#body="status": "UP"`);
  await wrapper.fails('HTTP 200, but the text is not in the body');
  answer = (response) => response.write(`${' '.repeat(1 << 20)}"status": "UP"`);
  await wrapper.fails('first MiB');
  answer = (response) => ['{"stat', 'us": "', 'UP"'].forEach((piece) => response.write(piece));
  t.equal(await wrapper.code, 0);
});

t.test('follow goes to the same host, on any port, and keeps Host only for a relative redirect', async (t) => {
  const last = await serve(t, (_request, response) => response.writeHead(503).end());
  const first = await serve(t, ({ url }, response) =>
    response.writeHead(url === '/' ? 302 : 308, { location: url === '/' ? 'next?a=1' : `${last.url}/last` }).end(),
  );
  await awaitProbe(t, `${first.url}/#follow&header=Host:app&header=Key:k`).fails('HTTP 503');
  t.strictSame(
    [first.seen.find(({ url }) => url !== '/'), last.seen[0]].map(({ url, headers }) => [
      headers.host,
      url,
      headers.key,
    ]),
    [
      ['app', '/next?a=1', 'k'],
      [new URL(last.url).host, '/last', 'k'],
    ],
  );
});

t.test('follow takes a redirect to another host for the answer', async (t) => {
  const other = await serve(t);
  const location = other.url.replace('localhost', '127.0.0.1');
  const { url } = await serve(t, (_request, response) => response.writeHead(302, { location }).end());
  t.equal(await awaitProbe(t, `${url}/#follow`).code, 0);
  t.strictSame(other.seen, []);
});

t.test('follow gives up after ten requests', async (t) => {
  const { seen, url } = await serve(t, (request, response) =>
    response.writeHead(302, { location: `/${Number(request.url.slice(1)) + 1}` }).end(),
  );
  await awaitProbe(t, `${url}/1#follow`).fails('still redirected');
  t.equal(Math.max(...seen.map((request) => Number(request.url.slice(1)))), 10);
});

t.test('h2c speaks HTTP/2 from the start', async (t) => {
  const { seen, url } = await serve(t, (_request, response) => response.end('fine'), createHttp2Server);
  t.equal(await awaitProbe(t, `${url}/a?b#h2c&header=Host:app&header=Connection:close&body=fine`).code, 0);
  t.hasStrict(seen[0].headers, { ':authority': 'app', ':path': '/a?b', ':method': 'GET' });
});

t.test('https:// reaches a server that speaks only HTTP/2', needs(needsProgram('openssl')), async (t) => {
  const pod = createPod(t);
  const { url } = await serve(t, undefined, (answer) => createSecureServer(createCertificate(pod.dir, 'h2'), answer));
  t.equal(await awaitProbe(t, url.replace('http', 'https'), { pod }).code, 0);
});

t.test('actions take the settings, and method=', async (t) => {
  const { seen, url } = await serve(t, (request, response) =>
    response.writeHead(Number(request.url.slice(1)), { location: '/200' }).end(),
  );
  const actions = ['200', '200#method=put&header=Key:sesame', '404#method=GET&status=404', '303#follow', '302'];
  const { stderr } = await createPod(t).run([...actions.map((action) => `--post-stop=${url}/${action}`), 'true']);
  t.strictSame(
    seen.map((request) => `${request.method} ${request.url}`),
    ['POST /200', 'PUT /200', 'GET /404', 'POST /303', 'GET /200', 'POST /302'],
  );
  t.hasStrict(seen[1].headers, { key: 'sesame', 'content-length': '0' });
  t.strictSame(stderr.match(/failed: .*/g), ['failed: HTTP 302']);
  t.notMatch(stderr, 'sesame');
});
