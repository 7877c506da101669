import fc from 'fast-check';
import t from 'tap';
import { bury, endOf, finish, KUBERNETES, running } from '../support/peers.js';
import { createPod } from '../support/pod.js';

t.jobs = 4;
const TESTS = ['--birth-deps', 'migrate:succeeded'];
const ONE_LOOK = ['--birth-timeout', '0'];

t.test("beside a database that stays up, the tests go by this time's migration alone", async (t) => {
  const pod = createPod(t);
  await running(pod, 'db');
  const order = fc.constantFrom('tests first', 'migration first');
  const tries = fc.sample(fc.record({ order, code: fc.constantFrom(0, 0, 1) }), { numRuns: 12, seed: 1 });
  const results = [];
  for (const { order, code } of tries) {
    const migration = order === 'migration first' ? await running(pod, 'migrate') : undefined;
    const tests = pod.wrap('tests', TESTS, ['echo', 'ran']);
    await tests.logs('waiting for migrate');
    await finish(migration ?? (await running(pod, 'migrate')), code);
    results.push([await tests.code, tests.stdout]);
  }
  t.strictSame(
    results,
    tries.map(({ code }) => (code === 0 ? [0, 'ran\n'] : [125, ''])),
  );
});

for (const [condition, command] of [
  ['succeeded', 'true'],
  ['ready', 'true'],
  ['exited', 'false'],
  ['failed', 'false'],
]) {
  t.test(`an old end does not meet ${condition}, and the wrapper says so`, async (t) => {
    const pod = createPod(t);
    await pod.wrap('migrate', [], [command]).done;
    const flags = ['--birth-deps', `migrate:${condition}`];
    for (const wrapper of [pod.wrap('tests', flags, ['echo', 'ran']), pod.start([...flags, '--', 'echo', 'ran'])]) {
      await wrapper.logs('migrate ended before this wrapper started');
      wrapper.signal('SIGTERM');
      t.equal((await wrapper.done).stdout, '');
    }
    const { code, stderr } = await pod.wrap('other', [...flags, ...ONE_LOOK], ['true']).done;
    t.equal(code, 124);
    t.matchStrict(stderr, /before this wrapper started.*--run-id.*service_completed_successfully/);
    t.equal((await pod.run(['wait', `migrate:${condition}`, '--timeout', '0'])).code, 0, 'wait answers about the past');
  });
}

t.test('an end that is dated in the future is old too', async (t) => {
  const pod = createPod(t);
  bury(pod, 'migrate', `Died: "${new Date(Date.now() + 3_600_000).toISOString()}"\nExitCode: 0\n`);
  t.equal(await pod.wrap('tests', [...TESTS, ...ONE_LOOK], ['true']).code, 124);
});

for (const [run, flags, env] of [
  ['a pod', [], KUBERNETES],
  ['a --run-id', ['--run-id', 'one'], {}],
]) {
  t.test(`in ${run}, all history counts`, async (t) => {
    const pod = createPod(t);
    const wrap = (name, more) => pod.wrap(name, [...flags, ...more], ['echo', 'ran'], { env }).done;
    const roles = ['--keystones', 'migrate,tests'];
    await wrap('migrate', roles);
    t.matchStrict(await wrap('tests', [...roles, ...TESTS, ...ONE_LOOK]), { code: 0, stdout: /^ran\n$/ });
    t.matchStrict(await wrap('late', roles), { code: 0, stdout: /^$/ });
  });
}

t.test('after the job, a helper leaves with 0 and a wrapper with no role fails', async (t) => {
  const pod = createPod(t);
  const roles = ['--keystones', 'job', '--sidecars', 'proxy', '--on-birth-timeout', 'start', ...ONE_LOOK];
  await pod.wrap('job', roles, ['true']).done;
  const late = (name, flags = []) => pod.wrap(name, [...roles, ...flags], ['echo', 'ran']).done;
  t.matchStrict(await late('proxy'), { code: 0, stdout: /^$/ });
  t.matchStrict(await late('shipper', ['--death-deps', 'job']), { code: 0, stdout: /^$/ });
  t.matchStrict(await late('lint'), {
    code: 125,
    stdout: /^$/,
    stderr: /before this wrapper came: list it in --keystones/,
  });
});

t.test('the old end of a vital dependency does not end the wait for its return', async (t) => {
  const pod = createPod(t);
  await running(pod, 'cache');
  await finish(await running(pod, 'db'), 1);
  const app = pod.wrap('app', ['--birth-deps', 'db', '--vital-deps', 'db'], ['echo', 'ran']);
  await app.logs('db ended before');
  await running(pod, 'db');
  t.matchStrict(await app.done, { code: 0, stdout: 'ran' });
});

t.test('a sidecar that the last up did not have opens a new run', async (t) => {
  const pod = createPod(t);
  const roles = (sidecars) => ['--keystones', 'tests', '--sidecars', sidecars];
  await Promise.all([
    pod.wrap('db', roles('db'), ['sleep', '999']).done,
    pod.wrap('tests', roles('db'), ['true']).done,
  ]);
  const cache = await running(pod, 'cache', roles('cache,db'));
  const db = await running(pod, 'db', roles('cache,db'));
  t.matchStrict(await pod.wrap('tests', roles('cache,db'), ['echo', 'ran']).done, { code: 0, stdout: 'ran' });
  await Promise.all([cache.done, db.done]);
  t.strictSame([endOf(pod, 'cache'), pod.tombstone('cache').Run], [['Released', 0, 143], 2]);
});

t.test('a keystone that is restarted after it released its sidecar is told how to keep it', async (t) => {
  const pod = createPod(t);
  const roles = ['--keystones', 'app', '--sidecars', 'db'];
  const db = await running(pod, 'db', roles);
  await finish(await running(pod, 'app', roles));
  await db.done;
  const { stderr } = await pod.wrap('app', [...roles, '--birth-timeout', '0'], ['true']).done;
  t.matchStrict(stderr, '--release-on never');
  t.notMatch(stderr, '--run-id');
});

t.test('a keystone that the last up did not have opens a new run', async (t) => {
  const pod = createPod(t);
  const roles = (keystone) => ['--keystones', keystone, '--sidecars', 'db'];
  await Promise.all([
    pod.wrap('db', roles('tests'), ['sleep', '999']).done,
    pod.wrap('tests', roles('tests'), ['true']).done,
  ]);
  const lint = pod.wrap('lint', roles('lint'), ['true']);
  await lint.logs('waiting for db');
  t.strictSame([await pod.wrap('db', roles('lint'), ['sleep', '999']).code, await lint.code], [0, 0]);
});
