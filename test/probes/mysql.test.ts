import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { versionOf } from '../support/databases.js';
import { createNetwork, needsNetwork } from '../support/network.js';
import { actor, epitaph, needs, needsProgram, until } from '../support/pod.js';
import { publishes } from '../support/probing.js';

// The server never blocks 127.0.0.1, and counts errors only for an address with a name. So it gets a network and an
// /etc/hosts of its own.
const HOST = '10.1.1.1';
const WITH_HOSTS = ['unshare', '--mount', 'sh', '-c', 'mount -n --bind hosts /etc/hosts && exec "$@"', 'sh'];
const PROXY = `
  const { connect, createServer } = require('node:net');
  createServer((client) => {
    const server = connect(3306, '${HOST}').on('error', () => client.resume().end());
    client.on('error', () => server.end()).pipe(server).pipe(client);
  }).listen(3307, '127.0.0.1', () => console.log('up'));`;
const SMALL = ['--innodb-buffer-pool-size=16M', '--innodb-flush-method=nosync', '--innodb-use-native-aio=0'];

const SERVERS = {
  MariaDB: {
    needs: needsProgram('mariadb-install-db'),
    install: ['mariadb-install-db', '--no-defaults', '--skip-test-db', '--innodb-log-file-size=4M'],
    serve: ['mariadbd', '--no-defaults', '--innodb-log-file-size=4M', '--plugin-load-add=auth_ed25519'],
    client: 'mariadb',
    // An unknown user is asked to log in as one of the real ones is.
    methods: ["mysql_native_password USING PASSWORD('x')", "ed25519 USING PASSWORD('x')", 'unix_socket'],
  },
  MySQL: {
    needs: { skip: !/^(?!.*MariaDB).*Ver/.test(versionOf('mysqld')) && "the mysqld on the PATH is not MySQL's" },
    install: ['mysqld', '--no-defaults', '--initialize-insecure', ...SMALL],
    serve: ['mysqld', '--no-defaults', '--mysqlx=off', ...SMALL],
    client: 'mysql',
    methods: ["caching_sha2_password BY 'x'", "sha256_password BY 'x'"],
  },
};

t.jobs = 2;

for (const [name, { needs: needsServer, install, serve, client, methods }] of Object.entries(SERVERS)) {
  t.test(`the life of a real ${name}`, needs(needsNetwork, needsServer), async (t) => {
    const network = await createNetwork(t, `ip address add ${HOST}/32 dev lo`);
    const { pod } = network;
    const place = [`--datadir=${pod.dir}/data`, '--user=root'];
    const socket = `--socket=${pod.dir}/socket`;
    const sql = async (statements) => {
      const { code, stdout, stderr } = await network.spawn([
        client,
        '--no-defaults',
        socket,
        '-uroot',
        '-Ne',
        statements,
      ]).done;
      if (code !== 0) throw new Error(stderr);
      return stdout.trim();
    };
    const check = (probe, timeout = '0') => network.start(['wait', probe, '--timeout', timeout]).done;
    const hostCache = (column) => sql(`SELECT ${column} FROM performance_schema.host_cache WHERE ip = '${HOST}'`);
    const url = 'mysql://127.0.0.1:3307';
    // More than max_connect_errors, and all of them reach the server from HOST.
    const manyProbes = ['mysql', 'mariadb'].flatMap((scheme) =>
      [HOST, '127.0.0.1:3307', 'localhost:3307'].map((host) => `${scheme}://${host}`),
    );

    await network.spawn([process.execPath, '-e', PROXY]).prints('up');
    const wrapper = network.start(['--name=job', `--birth-deps=${url}`, '--birth-timeout=never', 'echo', 'ran']);
    await publishes(pod, 'job', 'closed without an answer');
    t.matchStrict(await network.spawn([...install, ...place]).done, { code: 0 });
    t.equal(wrapper.stdout, '');
    writeFileSync(join(pod.dir, 'hosts'), `${HOST} app\n`);
    const limits = ['--max-connect-errors=3', '--performance-schema=on'];
    const server = network.spawn([...WITH_HOSTS, ...serve, ...place, socket, ...limits]);
    t.equal(await wrapper.code, 0, 'it passes although no user may log in from this host');
    t.equal(await sql('SELECT 1'), '1');

    for (const [index, method] of methods.entries()) {
      await sql(
        `DROP USER IF EXISTS app; CREATE USER app IDENTIFIED WITH ${method}; CREATE USER u${index} IDENTIFIED WITH ${method}`,
      );
      t.matchStrict(await network.start(['wait', ...manyProbes]).done, { code: 0 }, method);
      t.equal(await hostCache('count_handshake_errors'), '0');
    }

    t.comment('attempts that time out while the server is stalled');
    server.signal('SIGSTOP');
    const late = network.start(['--name=late', `--birth-deps=${manyProbes}`, '--birth-timeout=never', ...actor()]);
    await publishes(pod, 'late', 'timed out');
    server.signal('SIGCONT');
    await late.prints('up');
    await until(
      async () => (await sql('SELECT count(*) FROM information_schema.processlist WHERE host LIKE "app%"')) === '0',
    );
    t.equal(await hostCache('count_handshake_errors'), '0');

    t.comment('a plain connection does get the host blocked');
    await until(async () => {
      await network.spawn([...epitaph, 'wait', `${HOST}:3306`]).done;
      return Number(await hostCache('sum_connect_errors')) >= 3;
    });
    t.matchStrict(await check(url), { code: 124, stderr: 'this host is blocked (1129)' });

    await sql('TRUNCATE performance_schema.host_cache');
    t.matchStrict(await check(url), { code: 0 });
    server.signal('SIGTERM');
    await server.logs(/normal shutdown|received shutdown/i);
    t.matchStrict(await check(url), { code: 124 });
    t.equal(await server.code, 0);
  });
}
