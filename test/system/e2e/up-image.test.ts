// examples/up/web: nginx and php-fpm under `up`, as a container's entry point.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { startDocker } from '../../support/e2e/background.js';
import { attempt, eventually, example, run, uniqueName } from '../../support/e2e/engines.js';
import { tagOf } from '../../support/e2e/images.js';
import { needsDocker } from '../../support/e2e/prepare.js';
import { createPod } from '../../support/pod.js';

t.setTimeout(0);
t.jobs = 2;
const { skip } = await needsDocker('epitaph', 'nginx-php');

const IMAGE = 'localhost/example/web:1';
if (!skip) {
  const { dir } = createPod(t);
  const file = join(dir, 'up.yaml');
  cpSync(example('up/web'), dir, { recursive: true });
  // By default php waits 8 s for nginx, which the docker commands of `drains` can use up on a busy machine.
  writeFileSync(file, readFileSync(file, 'utf8').replace(/^ {2}php:$/m, '$&\n    hold-timeout: 1m'));
  const base = `BASE_IMAGE=${tagOf('nginx-php')}`;
  await run('docker', ['buildx', 'build', '--load', '--build-arg', base, '--tag', IMAGE, dir]);
}

const SITE = 'http://127.0.0.1:8080';
const STARTS = { 'as PID 1': [], 'under --init': ['--init'] };
/** A page that says when it has begun, and answers when it is told to. */
const SLOW_PAGE = `<?php touch('/tmp/begun'); while (!file_exists('/tmp/go')) usleep(20000); echo 'the whole answer';`;

/** The image's own HEALTHCHECK runs, only more often. */
async function startWeb(t, ...flags) {
  const name = uniqueName();
  t.teardown(() => attempt('docker', ['rm', '--force', name]));
  const health = ['--health-interval=1s', '--health-retries=1'];
  await run('docker', ['run', '--detach', '--name', name, '--network=none', ...health, ...flags, IMAGE]);
  const web = {
    name,
    exec: (...command) => run('docker', ['exec', name, ...command]),
    execAs: (user, ...command) => attempt('docker', ['exec', '--user', user, name, ...command]),
    logs: async () => (await attempt('docker', ['logs', name])).all,
    code: async () => Number((await run('docker', ['wait', name])).stdout),
    /** The client has a container of its own, so that it outlives the server's. */
    get: (path) =>
      startDocker('run', '--rm', `--network=container:${name}`, tagOf('busybox'), 'wget', '-qO-', SITE + path).done,
    async status(user = 'root') {
      const { stdout } = await run('docker', ['exec', '--user', user, name, 'epitaph', 'status', '--json']);
      return Object.fromEntries(JSON.parse(stdout).map((wrapper) => [wrapper.name, wrapper]));
    },

    async processes(program) {
      const { stdout } = await web.exec('ps', '-e', '-o', 'pid,user,comm');
      const rows = stdout.split('\n').map((line) => line.trim().split(/ +/));
      return rows.filter(([, , comm]) => comm === program).map(([pid, user]) => ({ pid, user }));
    },
    /** The first worker answers a probe while the others are still to be forked. */
    hasAllWorkers: () =>
      eventually("php-fpm's workers", async () => (await web.logs()).includes('ready to handle connections')),
    becomes: (health) =>
      eventually(`the container to be ${health}`, async () => {
        const { stdout } = await run('docker', ['inspect', '--format={{json .State}}', name]);
        const state = JSON.parse(stdout);
        if (!state.Running) throw new Error(`the container has ended:\n${await web.logs()}`);
        return state.Health.Status === health;
      }),
  };
  return web;
}

const usersOf = (processes) => [...new Set(processes.map(({ user }) => user))];

/** Stops the container while it works on a request. */
async function drains(t, web) {
  await run('docker', ['exec', '--interactive', web.name, 'tee', '/srv/public/slow.php'], { input: SLOW_PAGE });
  const request = web.get('/slow.php');
  await web.exec('epitaph', 'wait', 'file:///tmp/begun');
  const stop = startDocker('stop', '--time=60', web.name);
  await eventually('nginx to close its port', async () => {
    return (await web.execAs('root', 'epitaph', 'wait', '127.0.0.1:8080', '--timeout=0')).exitCode === 124;
  });
  t.notMatch(await web.logs(), /php +\| .*Finishing/, 'php has not been told to stop');
  // The container may end before this command has.
  await web.execAs('root', 'touch', '/tmp/go');
  t.strictSame(await request, { code: 0, output: 'the whole answer' });
  await stop.done;
  t.equal(await web.code(), 0);
  t.matchStrict(await web.logs(), /php +\| .*Finishing/);
}

t.test('a frozen php-fpm makes the container unhealthy, and is restarted', { skip }, async (t) => {
  const web = await startWeb(t, '--env=HEALTH_INTERVAL=500ms');
  await Promise.all([web.becomes('healthy'), web.hasAllWorkers()]);
  const frozen = (await web.processes('php-fpm')).map(({ pid }) => pid);
  await web.exec('kill', '-STOP', ...frozen);
  await web.becomes('unhealthy');
  await web.becomes('healthy');
  t.matchStrict(await web.status(), { php: { state: 'ready', restarts: 1 }, nginx: { state: 'ready', restarts: 0 } });
  t.strictSame(
    (await web.processes('php-fpm')).filter(({ pid }) => frozen.includes(pid)),
    [],
  );
  t.matchStrict(await web.get('/'), { code: 0, output: /^Hello from PHP/ });
});

for (const [how, flags] of Object.entries(STARTS)) {
  t.test(`${how}: it serves as two users, and \`docker stop\` drains a request`, { skip }, async (t) => {
    const web = await startWeb(t, ...flags);
    await web.becomes('healthy');
    t.matchStrict(await web.status(), { directories: { state: 'exited', exitCode: 0 } });
    t.matchStrict(await web.get('/'), { code: 0, output: /^Hello from PHP/ });
    t.strictSame(usersOf(await web.processes('nginx')), ['www-data']);
    t.strictSame(usersOf(await web.processes('php-fpm')), ['app']);
    await drains(t, web);
    t.matchStrict(await web.logs(), /^nginx +\| .*"GET \/slow.php HTTP\/1.1" 200/m);
  });

  for (const user of ['root', 'app']) {
    t.test(`${how}: \`docker exec\` as ${user} finds the group with no setting`, { skip }, async (t) => {
      const web = await startWeb(t, ...flags);
      const succeeds = async (...args) => {
        const { exitCode, all } = await web.execAs(user, 'epitaph', ...args);
        t.equal(exitCode, 0, args.join(' '), { all });
        return all;
      };
      await succeeds('wait', 'nginx', 'php');
      t.matchStrict(await succeeds('status'), /^nginx +ready /m);

      await succeeds('restart', 'php', 'nginx');
      const again = { state: 'ready', restarts: 1 };
      t.matchStrict(await web.status(user), { php: again, nginx: again });

      // nginx opens its port before it handles HUP, which until then would kill it.
      await succeeds('wait', SITE);
      const answers = JSON.parse(await succeeds('notify', 'reload', '--json'));
      t.strictSame(answers.map(({ name }) => name).sort(), ['nginx', 'php']);
      await eventually('php-fpm to reload', async () => (await web.logs()).includes('Reloading in progress'));

      // The container ends with nginx and takes this command along, so its own code says nothing.
      await web.execAs(user, 'epitaph', 'stop', 'nginx');
      t.equal(await web.code(), 125);
    });
  }

  t.test(`${how}: the group outlives its supervisor`, { skip }, async (t) => {
    const web = await startWeb(t, ...flags);
    await web.exec('epitaph', 'wait', 'nginx');
    const servers = async () => [await web.processes('nginx'), await web.processes('php-fpm')];
    await Promise.all([web.get('/'), web.hasAllWorkers()]);
    const before = await servers();
    await web.exec('pkill', '-9', 'supervisor');
    await eventually('a new supervisor', async () => (await web.logs()).includes('the supervisor was killed'));
    await web.exec('epitaph', 'wait', 'nginx', 'php');
    t.strictSame(await servers(), before);
    await drains(t, web);
  });
}

t.test('on a read-only root it needs a /run, or the set-up step fails and nothing starts', { skip }, async (t) => {
  const without = await startWeb(t, '--read-only');
  t.equal(await without.code(), 1);
  const logs = await without.logs();
  t.matchStrict(logs, /^directories +\| .*Read-only file system/m);
  t.notMatch(logs, /^(php|nginx) +\|/m);

  const web = await startWeb(t, '--read-only', '--tmpfs=/run', '--tmpfs=/tmp');
  await web.becomes('healthy');
  t.matchStrict(await web.get('/'), { code: 0, output: /^Hello from PHP/ });
});
