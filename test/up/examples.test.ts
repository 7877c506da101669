import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { linesOf, startUp } from '../support/group.js';
import { createPod, epitaph, needs, needsNamespaces, needsProgram, pidNamespace, root } from '../support/pod.js';
import { reservePort } from '../support/servers.js';

const example = (name) => readFileSync(join(root, 'examples/up', name), 'utf8');
const [postgres] = existsSync('/usr/lib/postgresql') ? readdirSync('/usr/lib/postgresql') : [];

t.test('hello', async (t) => {
  const up = startUp(t, example('hello.yaml'));
  t.equal(await up.code, 0);
  t.strictSame(linesOf('job', up.stdout), ['built version 1.10']);
});

t.test('PostgreSQL', { skip: !postgres && "Debian's postgresql is not installed" }, async (t) => {
  const port = await reservePort(t);

  const pod = createPod(t);
  const copy = pod.openToAll();
  writeFileSync(join(pod.dir, 'up.yaml'), example('postgres.yaml').replace('54329', port));
  const env = { PATH: `/usr/lib/postgresql/${postgres}/bin:${process.env.PATH}`, TMPDIR: pod.dir };
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
  const { code, stdout, stderr } = await pod.spawn([...copy, 'up', 'up.yaml'], { env, ...user }).done;
  t.equal(code, 0, stderr);
  t.strictSame(linesOf('tests', stdout), ['total 42']);
  t.matchStrict(stderr, /^db +\| .*database system is shut down/m);
});

const namespaces = [...pidNamespace, '--net'];
const needsNetwork = {
  skip:
    spawnSync(namespaces[0], [...namespaces.slice(1), 'true']).status !== 0 && 'this host gives no network namespace',
};

/** A shell is PID 1 and outlives `up`, or the end of the namespace would clean up for it. */
const JOB = `
  ip link set lo up
  "$@"
  code=$?
  ps -e -o stat=,args= >processes
  ss --listening --tcp --no-header >ports
  exit $code`;

for (const { title, change = ['server.mjs', '', ''], code, prints } of [
  { title: 'the tests pass', code: 0, prints: /pass 2$/m },
  { title: 'a test fails', change: ['server.mjs', 'Welcome', 'Go away'], code: 1, prints: /fail 1$/m },
  { title: 'the tests exit 7', change: ['package.json', 'test.mjs', 'test.mjs; exit 7'], code: 7, prints: /pass 2$/m },
]) {
  const programs = ['npm', 'ip', 'ss', 'ps'].map(needsProgram);
  t.test(
    `a dev server: ${title}, and nothing is left`,
    needs(needsNamespaces, needsNetwork, ...programs),
    async (t) => {
      const pod = createPod(t);
      const path = (name) => join(pod.dir, name);
      const read = (name) => readFileSync(path(name), 'utf8');
      cpSync(join(root, 'examples/up/ci'), path('site'), { recursive: true });
      const [file, from, to] = change;
      writeFileSync(path(`site/${file}`), read(`site/${file}`).replace(from, to));
      mkdirSync(path('tmp'));
      const env = {
        EPITAPH_GRAVEYARD: undefined,
        EPITAPH_LOG_LEVEL: 'debug',
        TMPDIR: path('tmp'),
        HOME: pod.dir,
        // npm would keep its compiled code in TMPDIR, and look for a newer npm.
        NODE_DISABLE_COMPILE_CACHE: '1',
        npm_config_update_notifier: 'false',
      };

      const job = await pod.spawn([...namespaces, 'sh', '-c', JOB, 'sh', ...epitaph, 'up', 'site/up.yaml'], { env })
        .done;
      t.equal(job.code, code, job.stderr);
      t.matchStrict(linesOf('server', job.stdout).join('\n'), 'listening on http://localhost:3000');
      t.matchStrict(linesOf('tests', job.stdout).join('\n'), prints);
      const running = [...read('processes').matchAll(/^[^Z\s]\S* +(\S*)/gm)].map(([, program]) => program);
      t.strictSame(running, ['sh', 'ps'], 'no process');
      t.equal(read('ports'), '', 'no port');
      t.matchStrict(job.stderr, `the graveyard is ${path('tmp')}/`);
      t.strictSame(readdirSync(path('tmp')), [], 'no directory');
      t.strictSame(readdirSync(path('site')), readdirSync(join(root, 'examples/up/ci')));
    },
  );
}
