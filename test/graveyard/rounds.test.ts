import fc from 'fast-check';
import t from 'tap';
import { endOf, finish, freeze, running } from '../fixtures/peers.js';
import { createPod, form, until } from '../fixtures/pod.js';

t.jobs = 4;
const TESTS = ['--birth-deps', 'migrate:succeeded'];

/** Resolves with what the tests did. */
async function playRound(pod, { order, code }) {
  const before = pod.tombstone('migrate')?.Instance;
  const hasAppeared = () => until(() => pod.tombstone('migrate')?.Instance !== before);
  const migrate = () => pod.wrap('migrate', ['--birth-deps', 'db'], ['sh', '-c', `exit ${code}`]);
  let migration;
  if (order !== 'tests first') migration = migrate();
  if (order === 'migration over') await migration.done;
  else if (migration) await hasAppeared();
  const tests = pod.wrap('tests', TESTS, ['echo', 'ran']);
  if (!migration) {
    await tests.logs(/earlier round|waiting for/);
    // However busy the machine is, the migration comes within the 2 s.
    const thaw = freeze(tests);
    migration = migrate();
    await hasAppeared();
    thaw();
  }
  await migration.done;
  const { code: result, stdout } = await tests.done;
  return [result, stdout];
}

const round = fc.record({
  order: fc.constantFrom('tests first', 'tests first', 'together', 'migration over'),
  code: fc.constantFrom(0, 0, 1),
});
const ROUNDS = form === 'npm' ? 5 : 50;

for (const seed of [1, 2, 3, 4]) {
  t.test(`${ROUNDS} rounds beside a database, in random order and with random failures (seed ${seed})`, async (t) => {
    const pod = createPod(t);
    await running(pod, 'db');
    const rounds = fc.sample(round, { numRuns: ROUNDS, seed });
    const results = [];
    for (const one of rounds) results.push(await playRound(pod, one));
    t.same(
      results,
      rounds.map(({ code }) => (code === 0 ? [0, 'ran\n'] : [125, ''])),
    );
  });
}

t.test('a success counts again if the migration does not come back, and the log says so', async (t) => {
  const pod = createPod(t);
  await running(pod, 'db');
  await playRound(pod, { order: 'migration over', code: 0 });
  t.match(await pod.wrap('tests', TESTS, ['true']).done, {
    code: 0,
    stderr: /waiting 2s.*\n.*migrate has not started again/,
  });
});

t.test('a sidecar that the last round did not have opens a new run', async (t) => {
  const pod = createPod(t);
  const roles = (sidecars) => ['--keystones', 'tests', '--sidecars', sidecars];
  await Promise.all([
    pod.wrap('db', roles('db'), ['sleep', '999']).done,
    pod.wrap('tests', roles('db'), ['true']).done,
  ]);
  const cache = await running(pod, 'cache', roles('cache,db'));
  const db = await running(pod, 'db', roles('cache,db'));
  t.match(await pod.wrap('tests', roles('cache,db'), ['echo', 'ran']).done, { code: 0, stdout: 'ran' });
  await Promise.all([cache.done, db.done]);
  t.same([endOf(pod, 'cache'), pod.tombstone('cache').Run], [['Released', 0, 143], 2]);
});

t.test('a keystone that is restarted after it released its sidecar is told how to keep it', async (t) => {
  const pod = createPod(t);
  const roles = ['--keystones', 'app', '--sidecars', 'db'];
  const db = await running(pod, 'db', roles);
  await finish(await running(pod, 'app', roles));
  await db.done;
  const { stderr } = await pod.wrap('app', [...roles, '--birth-timeout', '0'], ['true']).done;
  t.match(stderr, '--release-on never');
  t.notMatch(stderr, '--run-id');
});

t.test('a keystone that the last round did not have opens a new run', async (t) => {
  const pod = createPod(t);
  const roles = (keystone) => ['--keystones', keystone, '--sidecars', 'db'];
  await Promise.all([
    pod.wrap('db', roles('tests'), ['sleep', '999']).done,
    pod.wrap('tests', roles('tests'), ['true']).done,
  ]);
  const lint = pod.wrap('lint', roles('lint'), ['true']);
  await lint.logs('waiting for db');
  t.same([await pod.wrap('db', roles('lint'), ['sleep', '999']).code, await lint.code], [0, 0]);
});
