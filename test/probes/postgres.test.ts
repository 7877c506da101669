import { chmodSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { attempt, createSite } from '../support/databases.js';
import { until } from '../support/pod.js';
import { awaitProbe } from '../support/probing.js';
import { createCertificate, listen, reservePort } from '../support/servers.js';

const [version] = existsSync('/usr/lib/postgresql') ? readdirSync('/usr/lib/postgresql') : [];
const NOT_NOW = 'starting, recovering or shutting down (57P03)';

t.test('the life of a real server', { skip: !version && "Debian's postgresql is not installed" }, async (t) => {
  const env = { PATH: `/usr/lib/postgresql/${version}/bin:${process.env.PATH}`, PGDATA: 'data', PGUSER: 'postgres' };
  const { pod, port, address, start, run } = await createSite(t, env);
  const url = `postgres://${address}`;
  const wrapper = awaitProbe(t, url);
  await wrapper.fails('closed without an answer');

  await run('initdb', '--username=postgres', '--auth=trust', '--no-sync');
  const rules = ['local all all trust', 'host all guarded all scram-sha-256', 'host all banned all reject'];
  writeFileSync(join(pod.dir, 'data/pg_hba.conf'), [...rules, 'host all all all trust\n'].join('\n'));
  const postgres = (...flags) => start('postgres', '-k', pod.dir, '-p', String(port), '-c', 'fsync=off', ...flags);

  t.comment('a temporary server on the Unix socket alone, as the entry script of an image runs one');
  const temporary = postgres('-h', '');
  await temporary.logs('ready to accept connections');
  await run('pg_isready', '-h', pod.dir, '-p', String(port));
  t.not(await attempt(url), 'passes');
  temporary.signal('SIGINT');
  await temporary.done;

  t.comment('a standby that takes no queries stays in recovery until it is promoted');
  writeFileSync(join(pod.dir, 'data/standby.signal'), '');
  const server = postgres('-h', '127.0.0.1', '-c', 'hot_standby=off');
  await server.logs('entering standby mode');
  await wrapper.fails(NOT_NOW);
  t.equal(wrapper.stdout, '');
  await run('pg_ctl', 'promote');
  t.equal(await wrapper.code, 0);
  t.notMatch(server.stderr, /incomplete startup|unexpected EOF|could not (send|receive)/);

  for (const other of [`guarded@${address}`, `banned@${address}`, `nobody:x@${address}`, `${address}/missing`]) {
    t.equal(await attempt(`postgres://${other}`), 'passes', other);
  }

  t.comment('on TERM it waits for its clients, and takes no new ones');
  const client = start('psql', '-h', pod.dir, '-p', String(port), '--tuples-only');
  client.tell("SELECT 'connected';");
  await client.prints('connected');
  server.signal('SIGTERM');
  await server.logs('smart shutdown');
  t.equal(await attempt(url), NOT_NOW);
  client.process.stdin.end();
  t.equal(await server.code, 0);
});

t.test('a server of another kind fails it', async (t) => {
  t.equal(await attempt(`postgres://127.0.0.1:${await listen(t, createServer())}`), 'not a PostgreSQL reply');
});

const PGBOUNCER = '/usr/sbin/pgbouncer';
const needsPooler = { skip: !(version && existsSync(PGBOUNCER)) && "Debian's pgbouncer is not installed" };

t.test('a real PgBouncer passes where pg_isready does', needsPooler, async (t) => {
  const env = { PATH: `/usr/lib/postgresql/${version}/bin:${process.env.PATH}`, PGDATA: 'data', PGUSER: 'postgres' };
  const { pod, port, start, run } = await createSite(t, env);
  createCertificate(pod.dir, 'pooler');
  createCertificate(pod.dir, 'other');
  chmodSync(join(pod.dir, 'pooler.key'), 0o644);
  writeFileSync(join(pod.dir, 'users'), '"postgres" ""\n');
  const startPooler = async (...settings) => {
    const own = await reservePort(t);
    const lines = [
      ...['[databases]', `shop = host=127.0.0.1 port=${port} dbname=postgres`, '[pgbouncer]'],
      ...['listen_addr = 127.0.0.1', `listen_port = ${own}`, 'unix_socket_dir =', 'server_login_retry = 1'],
      ...['auth_type = trust', 'auth_file = users', ...settings, ''],
    ];
    writeFileSync(join(pod.dir, `${own}.ini`), lines.join('\n'));
    await start(PGBOUNCER, `${own}.ini`).logs('process up');
    return `postgres://127.0.0.1:${own}`;
  };
  const files = ['client_tls_key_file = pooler.key', 'client_tls_cert_file = pooler.crt'];
  const plain = await startPooler('client_login_timeout = 1');
  const secure = await startPooler('client_tls_sslmode = require', ...files);
  t.equal(await attempt(`${plain}/shop`), 'the connection pooler cannot reach its database (08P01)');

  await run('initdb', '--username=postgres', '--auth=trust', '--no-sync');
  const server = start('postgres', '-k', pod.dir, '-p', String(port), '-h', '127.0.0.1', '-c', 'fsync=off');
  await server.logs('ready to accept connections');
  await until(async () => (await attempt(`${plain}/shop`)) === 'passes');
  for (const url of [plain, secure, `${secure}/shop`, `${secure.replace('//', '//stranger@')}/shop`]) {
    await run('pg_isready', '--timeout=60', '--dbname', url);
    t.matchStrict(await pod.run(['wait', url, '--timeout', '1m']), { code: 0 }, url);
  }
  t.equal(await attempt(`${secure}/shop#ca-file=${pod.dir}/pooler.crt`), 'passes');
  t.matchStrict(await attempt(`${secure}/shop#ca-file=${pod.dir}/other.crt`), 'the certificate is not trusted');
  t.equal(await attempt(`${plain}/shop#ca-file=${pod.dir}/pooler.crt`), 'the server does not offer TLS');
  server.signal('SIGINT');
  await server.done;
});
