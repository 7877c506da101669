import { createServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { promisify } from 'node:util';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import t from 'tap';
import { awaitProbe } from '../support/probing.js';
import { listen, needsIpv6 } from '../support/servers.js';

t.jobs = 4;

async function startServer(t, statuses, host = '127.0.0.1') {
  const server = new Server();
  const health = statuses && new HealthImplementation(statuses);
  health?.addToServer(server);
  t.teardown(() => server.forceShutdown());
  const port = await promisify(server.bindAsync).call(server, `${host}:0`, ServerCredentials.createInsecure());
  return { health, url: `grpc://${host}:${port}` };
}

t.test('only SERVING passes', async (t) => {
  const { health, url } = await startServer(t, { '': 'NOT_SERVING' });
  const wrapper = awaitProbe(t, url);
  await wrapper.fails('NOT_SERVING');
  health.setStatus('', 'UNKNOWN');
  await wrapper.fails('UNKNOWN');
  t.equal(wrapper.stdout, '');
  health.setStatus('', 'SERVING');
  t.matchStrict(await wrapper.done, { code: 0, stdout: 'ran\n' });
});

for (const service of ['shop.v1.Orders', `a/é ${'long'.repeat(50)}`]) {
  t.test(`a service of ${service.length} characters is asked for by name`, async (t) => {
    const { health, url } = await startServer(t, { '': 'SERVING' });
    const wrapper = awaitProbe(t, `${url}/${encodeURI(service)}`);
    if (service.length < 100) await wrapper.fails('no such service');
    health.setStatus('', 'NOT_SERVING');
    health.setStatus(service, 'SERVING');
    t.equal(await wrapper.code, 0);
  });
}

t.test('an IPv6 address', needsIpv6, async (t) => {
  t.equal(await awaitProbe(t, (await startServer(t, { '': 'SERVING' }, '[::1]')).url).code, 0);
});

t.test('a server with no health service is said to have none', async (t) => {
  await t.resolves(awaitProbe(t, (await startServer(t)).url).fails('no health service'));
});

t.test('a 200 that is not gRPC fails', async (t) => {
  const answer = (_request, response) => response.end('ok');
  await t.resolves(awaitProbe(t, `grpc://localhost:${await listen(t, createHttp2Server(answer))}`).fails('not a gRPC'));
  await t.resolves(awaitProbe(t, `grpc://localhost:${await listen(t, createServer(answer))}`).fails('not an HTTP/2'));
});
