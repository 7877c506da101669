import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { attempt, createSite } from '../fixtures/databases.js';
import { awaitProbe } from '../fixtures/probing.js';
import { listen } from '../fixtures/servers.js';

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
