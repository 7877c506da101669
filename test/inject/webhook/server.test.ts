import { connect } from 'node:net';
import t from 'tap';
import { createNetwork, needsNetwork } from '../../support/network.js';
import { createPod, needs, until } from '../../support/pod.js';
import { reviewOf } from '../../support/webhook/client.js';
import { FLAGS, podWith, postHead, skip, startWebhook, withCertificate } from '../../support/webhook/webhook.js';

const MIB = 2 ** 20;
const REVIEW = JSON.stringify(reviewOf(podWith()));
t.jobs = 3;

t.test('junk gets one line, and the next request its answer', { skip }, async (t) => {
  const { ask, running } = await startWebhook(t);
  t.hasStrict(await ask('/healthz'), { status: 200, text: 'ok\n' });
  for (const [path, body, status, text] of [
    ['/', undefined, 404, /only \/mutate, \/healthz and \/metrics/],
    ['/mutate', undefined, 405, /POST/],
    ['/mutate', '', 400, /not valid JSON/],
    ['/mutate', '{"PASSWORD": hunter2}', 400, /not valid JSON/],
    ['/mutate', Buffer.from([0xff, 0, 0x80]), 400, /not valid JSON/],
    ['/mutate', 'null', 400, /no valid object/],
    ['/mutate', REVIEW.replace('/v1', '/v1beta1'), 400, /of admission.k8s.io\/v1 has no valid apiVersion/],
    ['/mutate', REVIEW.replace('"uid"', '"id"'), 400, /no valid request.uid/],
    ['/mutate', REVIEW.padEnd(3 * MIB + 1), 413, /larger than 3 MiB/],
  ]) {
    t.matchStrict(await ask(path, body), { status, text });
    t.matchStrict(await ask('/mutate', REVIEW), { status: 200, text: 'JSONPatch' });
  }
  t.matchStrict(await ask('/mutate', REVIEW.padEnd(3 * MIB)), { status: 200, text: 'JSONPatch' });
  await running.logs('larger than 3 MiB');
  t.notMatch(running.stderr, 'hunter2');
});

t.test('a body that is too large is refused before it has all come', { skip }, async (t) => {
  const webhook = await startWebhook(t);
  const [declared, chunked] = [await webhook.connect(), await webhook.connect()];
  declared.write(postHead(2 ** 40));
  chunked.write(
    `POST /mutate HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\nffffff\r\n${' '.repeat(3 * MIB + 1)}`,
  );
  for (const socket of [declared, chunked]) t.matchStrict(await until(() => socket.heard), /^HTTP\/1.1 413/);
});

t.test('large bodies share a limit, which small ones pass and which is given back', { skip }, async (t) => {
  const webhook = await startWebhook(t);
  const sockets = await Promise.all(Array.from({ length: 8 }, webhook.connect));
  for (const socket of sockets) socket.write(postHead(3 * MIB) + ' '.repeat(3 * MIB - 1));
  await until(() => sockets.some(({ heard }) => /^HTTP\/1.1 429.*retry-after: 1/s.test(heard)));
  t.equal((await webhook.ask('/mutate', REVIEW)).status, 200);
  for (const socket of sockets) socket.destroy();
  t.ok(await until(async () => (await webhook.ask('/mutate', REVIEW.padEnd(3 * MIB))).status === 200));
});

t.test('a body in tiny chunks counts for the memory that it takes', { skip }, async (t) => {
  const socket = await (await startWebhook(t)).connect();
  socket.write('POST /mutate HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n');
  socket.write('1\r\n \r\n'.repeat(40_000));
  t.matchStrict(await until(() => socket.heard), /^HTTP\/1.1 429/);
});

t.test('slow clients are cut off, while others are served and an idle one is kept', { skip }, async (t) => {
  const webhook = await startWebhook(t);
  const idle = await webhook.connect();
  idle.write(postHead(REVIEW.length) + REVIEW);
  await until(() => idle.heard.includes('JSONPatch'));

  const [noHandshake, plainHttp] = [0, 1].map(() =>
    connect(webhook.port, '127.0.0.1')
      .on('error', () => {})
      .resume(),
  );
  const closes = [noHandshake, plainHttp].map((socket) => new Promise((resolve) => socket.on('close', resolve)));
  plainHttp.write('GET /healthz HTTP/1.1\r\n\r\n');
  const [silent, inHead, inBody, notHttp] = await Promise.all(Array.from({ length: 4 }, webhook.connect));
  inHead.write('POST /mutate HTTP/1.1\r\nx: ');
  inBody.write(postHead(1e6));
  notHttp.write('\0junk\r\n\r\n');
  const drip = setInterval(() => [inHead, inBody].forEach((socket) => socket.write('a')), 100);
  t.teardown(() => clearInterval(drip));

  t.equal((await webhook.ask('/mutate', REVIEW)).status, 200);
  t.matchStrict(await notHttp.ended, /^HTTP\/1.1 400/);
  t.matchStrict(await silent.ended, /^HTTP\/1.1 408/);
  await Promise.all([inHead.ended, inBody.ended, ...closes]);
  idle.write('GET /healthz HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n');
  t.matchStrict(await idle.ended, /ok\n$/);
});

t.test('after TERM it serves on, and ends each connection with its answer', { skip }, async (t) => {
  const webhook = await startWebhook(t, ['--drain-delay=1h']);
  t.equal((await webhook.ask('/mutate', REVIEW)).headers.connection, 'keep-alive');
  webhook.running.signal('SIGTERM');
  await webhook.running.logs('got TERM');
  webhook.running.signal('SIGTERM');
  for (const connection of ['an old connection', 'a new one']) {
    t.hasStrict(await webhook.ask('/mutate', REVIEW), { status: 200, headers: { connection: 'close' } }, connection);
  }
  t.equal((await webhook.ask('/healthz')).status, 503);
});

for (const [signal, delay] of [
  ['SIGTERM', '0'],
  ['SIGINT', '1h'],
]) {
  t.test(`${signal} with a delay of ${delay} lets a request that has begun finish`, { skip }, async (t) => {
    const webhook = await startWebhook(t, [`--drain-delay=${delay}`]);
    const [idle, busy] = [await webhook.connect(), await webhook.connect()];
    idle.write(postHead(REVIEW.length) + REVIEW);
    busy.write(postHead(REVIEW.length).replace('host:', 'expect: 100-continue\r\nhost:'));
    await until(() => idle.heard && busy.heard);
    webhook.running.signal(signal);
    await idle.ended;
    busy.write(REVIEW);
    t.matchStrict(await busy.ended, 'JSONPatch');
    t.equal(await webhook.running.code, 0);
  });
}

t.test(
  'it listens on 8443 unless told otherwise, and says so if that is taken',
  needs({ skip }, needsNetwork),
  async (t) => {
    const { pod, start } = await createNetwork(t);
    withCertificate(pod);
    const args = ['webhook', ...FLAGS.filter((flag) => !flag.startsWith('--listen'))];
    await start(args).logs(/listening on (\[::\]|0.0.0.0):8443/);
    t.matchStrict(await start(args).done, { code: 125, stderr: /error: cannot listen on :8443 \(EADDRINUSE\)/ });
  },
);

t.test('misuse is one line, and exit 2', async (t) => {
  const pod = createPod(t);
  for (const [args, message] of [
    [FLAGS.slice(2), /give --image/],
    [FLAGS.slice(0, -1), /--tls-key/],
    [[...FLAGS, '--listen=:99999'], /--listen: .*such as :8443/],
    [[...FLAGS, '--metrics-listen='], /--metrics-listen: .*such as/],
    [[...FLAGS, '--drain-delay=never'], /--drain-delay: /],
    [[...FLAGS, '--resolve-images'], /needs --allow-registry/],
    [[...FLAGS, '--allow-registry=ghcr.io'], /give --resolve-images/],
    [[...FLAGS, '--resolve-images', '--allow-registry=ghcr.io/team'], /HOST or HOST:PORT/],
    [[...FLAGS, '--resolve-images', '--allow-registry=docker.io', '--registry-mirror=m.example'], /registry m.example/],
  ]) {
    const { code, stderr } = await pod.run(['webhook', ...args]);
    t.matchStrict({ code, stderr, lines: stderr.split('\n').length - 1 }, { code: 2, stderr: message, lines: 1 });
  }
});
