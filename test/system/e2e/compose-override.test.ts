// Under a saved override, compose reports no success that it would not report without one.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Project } from '../../support/e2e/compose.js';
import { eventually } from '../../support/e2e/engines.js';
import { tagOf } from '../../support/e2e/images.js';
import { needsDocker } from '../../support/e2e/prepare.js';

t.setTimeout(0);
t.jobs = 2;
const { skip } = await needsDocker('epitaph');
const service = (script, keys) => ({ image: tagOf('busybox'), command: ['sh', '-c', script], ...keys });
const server = (keys) => service('exec sleep 3600', { init: true, ...keys });
const run = (project, ...args) => project.compose('run', '--rm', '-T', ...args);

for (const [title, keys] of [
  ['on a network', {}],
  ['with a name of its own', { container_name: `epitaph-e2e-${process.pid}` }],
  ['with no network', { network_mode: 'none' }],
]) {
  t.test(`a one-off command runs to its end, ${title}`, { skip }, async (t) => {
    const project = new Project(t, undefined, {
      tests: service('echo tests ran', { profiles: ['ci'] }),
      app: server(keys),
    });
    await project.inject('--keystones=tests');
    // The name ends as that of the service's own container does.
    const oneOff = run(project, `--name=ci-${project.name}-app-1`, 'app', 'sh', '-c', 'echo begun; read line; exit 7');
    await oneOff.prints('begun');
    t.matchStrict(await project.compose('--profile=ci', 'up').done, { code: 0, output: 'tests ran' });
    t.equal((await project.codes()).tests, 0);
    oneOff.type('\n');
    t.matchStrict(await oneOff.done, { code: 7 }, 'though the job ended under it');
    const late = run(project, '--no-deps', 'app', 'sh', '-c', 'echo lint ran; exit 1');
    t.matchStrict(await late.done, { code: 1, output: 'lint ran' }, 'and after the job');
  });
}

t.test('a command that stands in for the migration is no migration', { skip }, async (t) => {
  const project = new Project(t, undefined, {
    migrate: service('true'),
    app: service('echo app ran', { 'x-epitaph': { 'birth-deps': 'migrate:succeeded', 'birth-timeout': '1s' } }),
  });
  await project.inject('--keystones=app', '--release-on=never');
  t.matchStrict(await run(project, 'migrate', 'echo', 'hello').done, { code: 0, output: 'hello' });
  t.matchStrict(await run(project, '--no-deps', 'app').done, { code: 124, output: 'migrate:succeeded' });
  t.matchStrict(await run(project, 'app').done, { code: 0, output: 'app ran' });
  t.matchStrict(await run(project, '--no-deps', 'app').done, { code: 0, output: 'app ran' }, 'now there has been one');
});

t.test('a rebuilt image runs its new command, wrapped, for any user', { skip }, async (t) => {
  const project = new Project(t, undefined, {
    db: server(),
    tests: { build: 'tests', user: '1001', read_only: true },
  });
  mkdirSync(join(project.dir, 'tests'));
  const runWith = async (script) => {
    writeFileSync(join(project.dir, 'tests/Dockerfile'), `FROM ${tagOf('busybox')}\nCMD ${script}\n`);
    return run(project, '--build', 'tests').done;
  };
  await project.inject('--keystones=tests', '--sidecars=db');
  t.matchStrict(await runWith('echo old command'), { code: 0, output: /^old command$/m });
  t.matchStrict(await runWith('/.epitaph/epitaph status; exit 3'), { code: 3, output: /^tests +ready/m });
});

t.test(
  "in the host's pids, and with the executable out of an image, a helper is still wrapped",
  { skip },
  async (t) => {
    for (const [keys, flags] of [
      [{ pid: 'host' }, []],
      [{}, [`--image=${tagOf('epitaph')}`]],
    ]) {
      const project = new Project(t, undefined, { db: server(keys), tests: service('echo tests ran') });
      await project.inject('--keystones=tests', '--sidecars=db', ...flags);
      t.matchStrict(await project.compose('up').done, { code: 0, output: 'tests ran' });
      t.hasStrict(await project.codes(), { db: 0, tests: 0 });
    }
  },
);

t.test("where Docker's own init would run in the wrapper's place, nothing starts", { skip }, async (t) => {
  const project = new Project(t, undefined, { db: server(), tests: service('echo tests ran') });
  await project.inject('--keystones=tests', '--sidecars=db');
  project.addFile('services: { epitaph-setup: { volumes: !reset [] } }');
  const { code, output } = await run(project, 'tests').done;
  t.not(code, 0);
  t.notMatch(output, 'tests ran');
});

t.test('in a stack, `restart` and `--no-deps` do not wait for a sidecar that is stopped', { skip }, async (t) => {
  const project = new Project(t, undefined, {
    db: server({ 'x-epitaph': { ready: 'exec:true' } }),
    web: service('echo serving; exec sleep 3600', { restart: 'always', 'x-epitaph': { leftovers: 'stop' } }),
  });
  await project.inject('--keystones=web', '--sidecars=db');
  const starts = async () => (await project.compose('logs', 'web').done).output.match(/serving/g)?.length;
  await project.compose('up', '--detach').done;
  await eventually('web to start', starts);
  await project.compose('stop', 'db').done;
  t.matchStrict(await project.compose('restart', 'web').done, { code: 0 });
  t.ok(await eventually('web to start again', async () => (await starts()) === 2));
  t.matchStrict(await run(project, '--no-deps', 'web', 'echo', 'hello').done, { code: 0, output: 'hello' });
});

t.test('after a job with three copies, one `run` can follow another', { skip }, async (t) => {
  const project = new Project(t, undefined, {
    db: server({ 'x-epitaph': { ready: 'exec:true' } }),
    tests: service('echo tests ran', { 'x-epitaph': { 'vital-deps': 'db' } }),
  });
  await project.inject('--keystones=tests', '--sidecars=db');
  await project.compose('up', '--scale=tests=3').done;
  for (const round of [1, 2])
    t.matchStrict(await run(project, 'tests').done, { code: 0, output: 'tests ran' }, `${round}`);
});

t.test('a service that compose starts after the job has ended does not fail it', { skip }, async (t) => {
  const project = new Project(t, undefined, {
    tests: service('true'),
    seed: service('until [ -e /work/go ]; do sleep 0.1; done', { volumes: ['.:/work'] }),
    worker: service('exit 4', { depends_on: { seed: { condition: 'service_completed_successfully' } } }),
  });
  await project.inject('--keystones=tests');
  t.matchStrict(await run(project, 'tests').done, { code: 0 });
  t.strictSame(await project.codes(), { 'epitaph-setup': 0 }, '`run` starts no more than in plain compose');
  const alone = () => project.compose('up', '--no-deps', '--exit-code-from=worker', 'worker').done;
  t.matchStrict(await alone(), { code: 125 }, 'it was no part of that job');

  const up = project.compose('up', '--abort-on-container-failure', '--exit-code-from=tests');
  await up.prints('tests-1 exited');
  writeFileSync(join(project.dir, 'go'), '');
  t.matchStrict(await up.done, { code: 0 });
  t.equal((await project.codes()).worker, 0);
  t.matchStrict(await alone(), { code: 4 }, 'started again by itself, it runs');
});
