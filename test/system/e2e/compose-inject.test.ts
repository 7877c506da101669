// One stack, under plain compose and under the override that inject prints, side by side through a day of development.
import t from 'tap';
import { Project } from '../../support/e2e/compose.js';
import { eventually, example, run } from '../../support/e2e/engines.js';
import { needsDocker } from '../../support/e2e/prepare.js';

t.setTimeout(0);
const { skip } = await needsDocker('postgres');
const EXAMPLE = 'compose/stack/compose.yaml';
if (!skip) await run('docker', ['compose', '--file', example(EXAMPLE), 'build', 'db', 'app']);

const UP = { 'db-1': 'healthy', 'migrate-1': 0, 'app-1': 'healthy', 'worker-1': 'healthy' };
const STOPPED = { 'db-1': 0, 'migrate-1': 0, 'app-1': 0, 'worker-1': 0 };
const SCALED = { ...UP, 'worker-2': 'healthy', 'worker-3': 'healthy' };
const ALL = Object.keys(UP);

/** A project, and what a user sees of it after each step. */
class Day {
  private startedAt = new Map();
  attached;

  constructor(readonly project: Project) {}

  /** The exit code of a command, with the lines that the services' own programs print. */
  async compose(...args) {
    const { code, output } = await this.project.compose(...args).done;
    return { code, said: output.match(/^(hello from the app|tests passed|entered: .*)$/gm) ?? [] };
  }

  /** Waits until no container is on its way anywhere. */
  async look(count) {
    const containers = await eventually('the containers to settle', async () => {
      const all = [...(await this.project.containers())].filter(([name]) => !name.startsWith('epitaph-'));
      const isSettled = all.every(([, { state }]) => !['created', 'starting', 'running'].includes(state));
      return isSettled && all.length >= count && all;
    });
    const started = containers.filter(([name, { startedAt }]) => this.startedAt.get(name) !== startedAt);
    this.startedAt = new Map(containers.map(([name, { startedAt }]) => [name, startedAt]));
    return {
      states: Object.fromEntries(containers.map(([name, { state }]) => [name, state])),
      started: started.map(([name]) => name).sort(),
    };
  }
}

const compose =
  (...args) =>
  (day) =>
    day.compose(...args);
const OK = { code: 0, said: [] };
const PASSED = { code: 0, said: ['hello from the app', 'tests passed'] };
const SHELL = ['run', '--rm', '-T', 'app', 'sh', '-c', 'echo entered: $ENTERED $(id -u) $EPITAPH_NAME; exit 3'];

// Each has what it does, what that gives, the states afterwards and the containers that it starts.
const STEPS = [
  ['up', (day) => void (day.attached = day.project.compose('up')), undefined, UP, ALL],
  [
    // Compose itself sometimes takes one Ctrl-C for two, and kills.
    'stop',
    async ({ attached, project }) => {
      await project.compose('stop').done;
      await attached.done;
      // PostgreSQL says this on its STOPSIGNAL, and not on TERM.
      return (await project.compose('logs', 'db').done).output.includes('fast shutdown request');
    },
    true,
    STOPPED,
    [],
  ],
  ['up again', compose('up', '--detach'), OK, UP, ALL],
  ['restart app', compose('restart', 'app'), OK, UP, ['app-1']],
  ['restart db', compose('restart', 'db'), OK, UP, ['db-1']],
  ['one service recreated', compose('up', '--detach', '--force-recreate', '--no-deps', 'app'), OK, UP, ['app-1']],
  ...[1, 2, 3, 4, 5].map((n) => [`run tests, ${n}`, compose('run', '--rm', '-T', 'tests'), PASSED, UP, ['migrate-1']]),
  ['run app sh', compose(...SHELL), { code: 3, said: ['entered: yes 1001'] }, UP, ['migrate-1']],
  [
    '--scale worker=3',
    compose('up', '--detach', '--scale=worker=3'),
    OK,
    SCALED,
    ['migrate-1', 'worker-2', 'worker-3'],
  ],
  [
    'a profile added',
    compose('--profile=debug', 'up', '--detach', '--scale=worker=3'),
    OK,
    { ...SCALED, 'admin-1': 'healthy' },
    ['admin-1', 'migrate-1'],
  ],
  ['down', compose('--profile=debug', 'down'), OK, {}, []],
  ['up after down', compose('up', '--wait'), OK, UP, ALL],
];

t.test('a stack does under epitaph all that it does under plain compose', { skip }, async (t) => {
  const [plain, wrapped] = [new Day(new Project(t, EXAMPLE)), new Day(new Project(t, EXAMPLE))];
  t.equal(await wrapped.project.inject('--keystones=app', '--sidecars=db'), '', 'inject has no warning');
  for (const [name, act, result, states, started] of STEPS) {
    const take = async (day) => ({ result: await act(day), ...(await day.look(Object.keys(states).length)) });
    const [without, under] = await Promise.all([take(plain), take(wrapped)]);
    t.strictSame(without, { result, states, started: started.toSorted() }, `${name}: plain compose`);
    if (!t.strictSame(under, without, `${name}: epitaph`))
      return t.comment((await wrapped.project.compose('logs').done).output);
  }
  const { output } = await wrapped.project.compose('exec', '-T', 'db', '/.epitaph/epitaph', 'status').done;
  t.matchStrict(output, /^db +ready/m, 'and it was wrapped all along');
});

const JOB = ['--keystones=tests', '--sidecars=db'];
const job = { 'epitaph-setup': 0, db: 0, migrate: 0, app: 0, worker: 0 };

t.test('only under epitaph', { skip }, async (t) => {
  t.jobs = 2;

  // With no depends_on, and a healthcheck that the temporary server would pass.
  t.test('helpers that are `unless-stopped` leave when the job ends, and `up` returns', async (t) => {
    const project = new Project(t, EXAMPLE, { db: { healthcheck: { test: 'pg_isready' } } });
    project.addFile('services: { migrate: { depends_on: !reset {} } }');
    await project.inject(...JOB);
    t.matchStrict(await project.compose('--profile=test', 'up').done, { code: 0, output: 'tests passed' });
    t.strictSame(await project.codes(), { ...job, 'epitaph-wait-db': 0, tests: 0 });
    t.matchStrict(
      await project.compose('run', '--rm', '-T', 'tests', 'sh', '-c', 'exit 7').done,
      { code: 7 },
      'and again',
    );
  });

  t.test('tests that would exit 0 fail when the database dies', async (t) => {
    const command = ['sh', '-c', 'trap "exit 0" TERM; echo testing; sleep 3600 & wait'];
    const project = new Project(t, EXAMPLE, { tests: { command } });
    await project.inject(...JOB);
    const up = project.compose('--profile=test', 'up');
    await up.prints('testing');
    await run('docker', ['kill', project.container('db')]);
    await up.done;
    t.strictSame(await project.codes(), { ...job, db: 137, tests: 125 });
  });

  t.test('in a job, one `run` can follow another, though the sidecar is slow to stop', async (t) => {
    const command = ['sh', '-c', 'trap "sleep 3; exit 0" INT; sleep 3600 & wait'];
    const project = new Project(t, EXAMPLE, { db: { command, healthcheck: { disable: true } } });
    project.addFile('services: { tests: { depends_on: !reset {} } }');
    await project.inject(...JOB);
    for (const round of [1, 2]) {
      t.matchStrict(await project.compose('run', '--rm', '-T', 'tests', 'true').done, { code: 0 }, `run ${round}`);
    }
  });

  for (const [kind, roles] of [
    ['a stack', [...JOB, '--release-on=never']],
    ['a job', JOB],
    ['a job whose migration is a keystone', ['--keystones=migrate,tests', '--sidecars=db']],
  ]) {
    t.test(`in ${kind}, the tests run after this migration has succeeded, and after no other`, async (t) => {
      const project = new Project(t, EXAMPLE, {
        db: { command: ['sleep', '3600'], stop_signal: 'SIGTERM', healthcheck: { disable: true } },
        migrate: { command: ['true'], depends_on: { db: { condition: 'service_started' } } },
        tests: { command: ['echo', 'tests passed'], 'x-epitaph': { 'birth-deps': 'migrate:succeeded' } },
      });
      project.addFile('services: { tests: { depends_on: !reset {} } }');
      await project.inject(...roles);
      for (const [migration, result] of [
        ['true', { code: 0, said: ['tests passed'] }],
        ['false', { code: 1, said: [] }],
        ['true', { code: 0, said: ['tests passed'] }],
        ['true', { code: 0, said: ['tests passed'] }],
      ]) {
        project.addFile(`services: { migrate: { command: ['${migration}'] } }`);
        t.strictSame(await new Day(project).compose('run', '--rm', '-T', 'tests'), result, migration);
      }
    });
  }
});
