// `epitaph compose` on the real Docker.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { joinWords } from '../../../lib/values/words.js';
import { root } from '../../../tools/build/paths.js';
import { start } from '../../support/e2e/background.js';
import { Project } from '../../support/e2e/compose.js';
import { attempt, executable, run } from '../../support/e2e/engines.js';
import { tagOf } from '../../support/e2e/images.js';
import { needsDocker } from '../../support/e2e/prepare.js';

t.setTimeout(0);
t.jobs = 2;
const { skip } = await needsDocker('epitaph');
const ROLES = ['--keystones=tests', '--sidecars=db'];
const service = (script, keys) => ({ image: tagOf('busybox'), command: ['sh', '-c', script], ...keys });
const server = (keys) => service('trap "exit 0" TERM; echo serving; sleep 3600 & wait', keys);
const after = (name) => ({ depends_on: { [name]: { condition: 'service_completed_successfully' } } });
const running = async (project) =>
  [...(await project.containers())].flatMap(([name, { state }]) => (state === 'running' ? name : [])).sort();

t.test("a job exits with its keystone's code, and ends with the cause and the table", { skip }, async (t) => {
  const project = new Project(t, undefined, {
    db: server({ 'x-epitaph': { role: 'sidecar', ready: 'exec:true' } }),
    migrate: service('true'),
    tests: service('exit 3', { ...after('migrate'), 'x-epitaph': { role: 'keystone' } }),
  });
  const { code, output } = await project.epitaph('up').done;
  t.equal(code, 3);
  t.matchStrict(
    output,
    /tests exited with 3\nNAME .*\ndb +exited +0 +Released .*\nmigrate +exited +0 .*\ntests +exited +3 .*$/,
  );
  t.strictSame(await running(project), []);
  t.matchStrict(await project.epitaph('run', '--rm', '-T', 'tests', 'true').done, {
    code: 0,
    output: /^tests +exited +0/m,
  });
  t.matchStrict(
    await project.epitaph('ps', '--all').done,
    { code: 0, output: '-migrate-1' },
    'other verbs pass through',
  );

  t.matchStrict(await project.epitaph('down').done, { code: 0 });
  t.equal((await project.containers()).size, 0);
  t.notMatch((await run('docker', ['volume', 'ls'])).stdout, project.name, 'our volume goes too');
});

t.test('after a failed migration, it stops what it started and nothing else', { skip }, async (t) => {
  const project = new Project(t, undefined, {
    db: server(),
    cache: server(),
    migrate: service('exit 5', { depends_on: ['cache'] }),
    tests: service('echo tests ran', after('migrate')),
  });
  await project.compose('up', '--detach', 'db').done;
  const before = (await project.containers()).get('db-1');
  for (const verb of [['up'], ['run', '--rm', '-T', 'tests']]) {
    const { code, output } = await project.epitaph(...ROLES, ...verb).done;
    t.matchStrict({ code, output }, { code: 1, output: 'migrate exited with 5; then tests never started' }, verb[0]);
    t.notMatch(output, 'tests ran');
    t.strictSame(await running(project), ['db-1']);
    t.strictSame((await project.containers()).get('db-1'), before);
  }
});

t.test('Ctrl-C is no success, though the tests exit 0 on it', { skip }, async (t) => {
  const project = new Project(t, undefined, {
    db: server(),
    cache: server(),
    tests: service('trap "exit 0" INT TERM; echo testing; sleep 3600 & wait', { depends_on: ['cache'] }),
  });
  await project.compose('up', '--detach', 'db').done;
  for (const verb of [['up'], ['run', '--rm', '-T', 'tests']]) {
    const call = project.epitaph(...ROLES, ...verb);
    await call.prints('testing');
    call.interrupt();
    const { code, output } = await call.done;
    t.not(code, 0, verb[0]);
    t.matchStrict(output, 'the job was interrupted, and exits with 130');
    t.strictSame(await running(project), ['db-1']);
  }

  const command = joinWords([executable, ...project.scope, '--ansi=always', ...ROLES, 'up']);
  const terminal = start('script', ['--quiet', '--return', '--command', `exec ${command}`, '/dev/null']);
  await terminal.prints('testing');
  terminal.type('\x03');
  t.matchStrict(await terminal.done, { code: 130, output: 'the job was interrupted' }, 'typed on a terminal');
});

t.test('the root cause is named: a database that dies, or is never ready', { skip }, async (t) => {
  const dying = new Project(t, undefined, {
    db: server(),
    tests: service('trap "exit 0" TERM; echo testing; sleep 3600 & wait', { 'x-epitaph': { 'vital-deps': 'db' } }),
  });
  const up = dying.epitaph(...ROLES, 'up');
  await up.prints('testing');
  await run('docker', ['kill', dying.container('db')]);
  t.matchStrict(await up.done, { code: 125, output: /db exited with 137; then tests exited with 125/ });

  const stuck = new Project(t, undefined, {
    db: server({ 'x-epitaph': { ready: 'localhost:1' } }),
    tests: service('true'),
  });
  t.matchStrict(await stuck.epitaph(...ROLES, '--birth-timeout=1s', 'up').done, {
    code: 1,
    output: /db never became ready.*; then tests never started/,
  });
  t.strictSame(await running(stuck), []);
});

t.test('a one-off is never released, and keeps the database of a job that ends meanwhile', { skip }, async (t) => {
  const project = new Project(t, undefined, {
    db: server(),
    app: server({ 'x-epitaph': { 'death-deps': 'tests' } }),
    tests: service('echo testing; read line'),
  });
  const tests = project.epitaph(...ROLES, 'run', '--rm', '-T', 'tests');
  await tests.prints('testing');
  const oneOff = project.epitaph(...ROLES, 'run', '--rm', '-T', 'app', 'sh', '-c', 'echo begun; read line; exit 7');
  await oneOff.prints('begun');
  tests.type('\n');
  t.matchStrict(await tests.done, { code: 0, output: /leaving \S+-db-1 running for/ });
  oneOff.type('\n');
  t.matchStrict(await oneOff.done, { code: 7 });
});

t.test('it builds before it plans, so no command goes stale even where it has to be repeated', { skip }, async (t) => {
  const project = new Project(t, undefined, { tests: { build: 'tests', 'x-epitaph': { leftovers: 'stop' } } });
  mkdirSync(join(project.dir, 'tests'));
  const npm = [
    join(root, 'dist/npm/epitaph.cjs'),
    ...project.scope,
    `--image=${tagOf('epitaph')}`,
    '--keystones=tests',
  ];
  for (const [code, flags] of [
    [0, []],
    [3, ['--build']],
  ]) {
    const script = `/.epitaph/epitaph status; exit ${code}`;
    writeFileSync(join(project.dir, 'tests/Dockerfile'), `FROM ${tagOf('busybox')}\nCMD ${script}\n`);
    const call = start(process.execPath, [...npm, 'run', '--rm', '-T', ...flags, 'tests']);
    t.matchStrict(await call.done, { code, output: /^tests +ready/m });
  }
});

t.test("it finds compose's files, and leaves stdin and stdout to the command", { skip }, async (t) => {
  const project = new Project(t, undefined, { tests: service('true') });
  mkdirSync(join(project.dir, 'below'));
  writeFileSync(join(project.dir, 'compose.yml'), `services: { tests: { image: '${tagOf('busybox')}' } }`);
  writeFileSync(join(project.dir, 'compose.override.yaml'), 'services: { tests: { command: [tr, $FROM, $TO] } }');
  writeFileSync(join(project.dir, '.env'), 'FROM=a-z\nTO=outranked');
  writeFileSync(join(project.dir, 'below/.env'), 'TO=A-Z');
  const args = ['compose', '-p', project.name, '--keystones=tests', 'run', '--rm', '-T', 'tests'];
  const { exitCode, stdout } = await attempt(executable, args, { cwd: join(project.dir, 'below'), input: 'shout\n' });
  t.strictSame([exitCode, stdout], [0, 'SHOUT']);
});

t.test('a job that nobody follows still ends by itself, and leaves what ran before it', { skip }, async (t) => {
  for (const calls of [[['up', '--detach']], [['create'], ['start']]]) {
    const project = new Project(t, undefined, { db: server(), cache: server(), tests: service('true') });
    await project.compose('up', '--detach', 'cache').done;
    const before = (await project.containers()).get('cache-1');
    for (const call of calls) t.matchStrict(await project.epitaph(...ROLES, ...call).done, { code: 0 }, call[0]);
    t.equal((await run('docker', ['wait', project.container('db')])).stdout, '0');
    t.strictSame((await project.containers()).get('cache-1'), before);
  }
});

t.test('`up` takes no result from an old container, and replaces what compose would', { skip }, async (t) => {
  const project = new Project(t, undefined, { db: server(), worker: server(), tests: server() });
  await project.compose('up', '--detach').done;
  const hostOf = async (name) => (await project.containers()).get(name).hostname;
  project.addFile('services: { tests: { command: [sh, -c, exit 9] } }');
  t.matchStrict(await project.epitaph(...ROLES, 'up').done, {
    code: 125,
    output: /tests is still running: give [^\n]*$/,
  });
  const db = await hostOf('db-1');
  t.matchStrict(await project.epitaph(...ROLES, 'up', '--force-recreate', '-V=true').done, { code: 9 });
  t.not(await hostOf('db-1'), db);

  const worker = await hostOf('worker-1');
  project.addFile('services: { worker: { environment: [CHANGED=yes] } }');
  t.matchStrict(await project.epitaph(...ROLES, 'up').done, { code: 9 });
  t.not(await hostOf('worker-1'), worker);
  t.strictSame(await running(project), ['db-1', 'worker-1']);
});

t.test('the service that --exit-code-from names runs to its end', { skip }, async (t) => {
  const project = new Project(t, undefined, { tests: service('echo tests ran'), lint: server() });
  const up = project.epitaph('--keystones=tests', 'up', '--abort-on-container-failure', '--exit-code-from=lint');
  await up.prints('tests-1 exited');
  await up.prints('serving');
  await run('docker', ['kill', project.container('lint')]);
  t.matchStrict(await up.done, { code: 137 });
});

t.test('a job whose keystone is in a profile that is off is refused, since it would never end', { skip }, async (t) => {
  const project = new Project(t, undefined, { db: server(), tests: service('exit 3', { profiles: ['test'] }) });
  t.matchStrict(await project.epitaph(...ROLES, 'up').done, { code: 2, output: 'write `up tests`' });
  t.matchStrict(await project.epitaph('--keystones=db,tests', 'up').done, { code: 2, output: 'write `up db tests`' });
  t.strictSame(await running(project), []);
  t.matchStrict(await project.epitaph(...ROLES, 'up', 'tests').done, { code: 3 });
});

t.test('bad arguments get one line', { skip }, async (t) => {
  const project = new Project(t, undefined, { tests: service('true') });
  const call = (...args) => project.epitaph('--keystones=tests', ...args).done;
  t.matchStrict(await call('up', 'test'), {
    code: 2,
    output: /^[^\n]*no service is named "test": did you mean tests[^\n]*$/,
  });
  t.matchStrict(await call('up', '--sidecars=db'), { code: 2, output: /^[^\n]*put it before up$/ });
  const { code, output } = await call('up', '--bogus');
  t.not(code, 0);
  t.matchStrict(output, /^unknown flag: --bogus$/);
});
