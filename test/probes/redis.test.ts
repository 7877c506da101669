import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { attempt, createSite } from '../support/databases.js';
import { needs, needsProgram, until } from '../support/pod.js';
import { awaitProbe } from '../support/probing.js';
import { createCertificate, reservePort } from '../support/servers.js';

t.jobs = 3;

const needsRedis = () => needs(needsProgram('redis-server'), needsProgram('redis-cli'), needsProgram('openssl'));

async function createRedis(t) {
  const site = await createSite(t);
  const port = String(site.port);
  return {
    ...site,
    serve: (...flags) => site.start('redis-server', '--bind', '127.0.0.1', '--port', port, '--save', '', ...flags),
    ask: (...words) => site.run('redis-cli', '-p', port, ...words),
  };
}

t.test('the life of a real server', needsRedis(), async (t) => {
  const { address, serve, ask } = await createRedis(t);
  const url = `redis://${address}`;
  const first = serve();
  await first.prints('Ready to accept');
  await ask('EVAL', "for key = 1, 2000 do redis.call('SET', key, string.rep(math.random(), 10)) end", '0');
  await ask('SHUTDOWN', 'SAVE');
  await first.done;

  const wrapper = awaitProbe(t, url);
  await wrapper.fails('closed without an answer');
  // A tenth of a second for each key, until it is told to hurry.
  const server = serve(
    '--key-load-delay',
    '100000',
    '--loading-process-events-interval-bytes',
    '1024',
    '--rdbcompression',
    'no',
  );
  await wrapper.fails('LOADING');
  t.equal(wrapper.stdout, '');
  await ask('CONFIG', 'SET', 'key-load-delay', '0');
  t.equal(await wrapper.code, 0);
  t.equal(await ask('DBSIZE'), '2000');

  server.signal('SIGTERM');
  await server.done;
  t.equal(await attempt(url), 'closed without an answer');
});

t.test('a password is not needed, and one that is given must be right', needsRedis(), async (t) => {
  const { address, serve } = await createRedis(t);
  await serve('--requirepass', 'sé/same', '--user', 'app', 'on', '>other', '+get').prints('Ready to accept');
  for (const login of ['', ':s%C3%A9%2Fsame@', 'app:other@'])
    t.equal(await attempt(`redis://${login}${address}`), 'passes');
  t.equal(await attempt(`redis://:wrong@${address}`), 'the password was refused');
});

t.test('a replica that has no master and serves no stale data fails it, over TLS too', needsRedis(), async (t) => {
  const { pod, address, serve, ask } = await createRedis(t);
  createCertificate(pod.dir, 'redis');
  chmodSync(join(pod.dir, 'redis.key'), 0o644);
  const [secure, master] = [String(await reservePort(t)), String(await reservePort(t))];
  const tls = [
    '--tls-port',
    secure,
    '--tls-cert-file',
    'redis.crt',
    '--tls-key-file',
    'redis.key',
    '--tls-auth-clients',
    'no',
  ];
  await serve(...tls, '--replicaof', '127.0.0.1', master, '--replica-serve-stale-data', 'no').prints('Ready to accept');
  t.equal(await attempt(`redis://${address}`), 'MASTERDOWN');
  const wrapper = awaitProbe(t, `rediss://127.0.0.1:${secure}`);
  await wrapper.fails('MASTERDOWN');
  await ask('REPLICAOF', 'NO', 'ONE');
  t.equal(await wrapper.code, 0);
});

t.test('with the password, a server that has one is seen to be loading', needsRedis(), async (t) => {
  const { address, serve, ask } = await createRedis(t);
  const server = serve(
    '--enable-debug-command',
    'yes',
    '--key-load-delay',
    '100000',
    '--loading-process-events-interval-bytes',
    '1024',
  );
  await server.prints('Ready to accept');
  await ask('DEBUG', 'POPULATE', '10000');
  await ask('CONFIG', 'SET', 'requirepass', 'sesame');
  ask('-a', 'sesame', 'DEBUG', 'RELOAD').catch(() => {});
  await until(async () => (await attempt(`redis://:sesame@${address}`)) === 'LOADING');
  t.equal(await attempt(`redis://${address}`), 'passes');
});
