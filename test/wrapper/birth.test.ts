import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { DEBUG, endOf, finish, KUBERNETES, running } from '../support/peers.js';
import { actor, createPod } from '../support/pod.js';

t.jobs = 4;
const RAN = ['echo', 'ran'];

t.test('a dependency that was ready before the wait began starts the child at once', async (t) => {
  const pod = createPod(t);
  await running(pod, 'db');
  const { code, stdout, stderr } = await pod.wrap('job', ['--birth-deps', 'db'], RAN).done;
  t.strictSame([code, stdout], [0, 'ran\n']);
  t.notMatch(stderr, 'waiting');
});

t.test('ready waits for every --ready probe, and started does not', async (t) => {
  const pod = createPod(t);
  const [first, second] = [join(pod.dir, 'first'), join(pod.dir, 'second')];
  const patient = pod.wrap('patient', ['--birth-deps', 'db', ...DEBUG], RAN);
  const eager = pod.wrap('eager', ['--birth-deps', 'db:started'], RAN);
  writeFileSync(first, '');
  await running(pod, 'db', ['--ready', `file://${first}`, '--ready', `file://${second}`]);
  t.equal(await eager.code, 0);
  await patient.logs('db is started');
  t.equal(patient.stdout, '');
  writeFileSync(second, '');
  t.matchStrict(await patient.done, { code: 0, stdout: 'ran\n' });
  t.ok(pod.tombstone('patient').Born >= pod.tombstone('db').Ready);
});

t.test('in a pod, each condition on a peer that has ended either holds or fails the wait at once', async (t) => {
  const pod = createPod(t);
  await pod.wrap('good', [], ['true']).done;
  await pod.wrap('bad', [], ['false']).done;
  await pod.wrap('unready', ['--ready', 'file:///no/such/file'], ['true']).done;
  const stopped = await running(pod, 'stopped', [], { exitOn: ['TERM=0'] });
  stopped.signal('SIGTERM');
  await stopped.done;
  const expected = {
    good: { started: 0, ready: 0, exited: 0, succeeded: 0, failed: 125 },
    bad: { started: 125, ready: 125, exited: 0, succeeded: 125, failed: 0 },
    unready: { started: 0, ready: 125 },
    stopped: { ready: 125, succeeded: 125, failed: 0 },
  };
  for (const [name, codes] of Object.entries(expected)) {
    for (const [condition, code] of Object.entries(codes)) {
      const result = await pod.run(['--birth-deps', `${name}:${condition}`, '--birth-timeout', 'never', ...RAN], {
        env: KUBERNETES,
      });
      t.strictSame([result.code, result.stdout], [code, code === 0 ? 'ran\n' : ''], `${name}:${condition}`);
    }
  }
});

t.test('a peer that is stopping is not ready', async (t) => {
  const pod = createPod(t);
  const db = await running(pod, 'db', [], { exitOn: [] });
  db.signal('SIGTERM');
  await pod.has('db', 'Stopping');
  const result = await pod.run(['--birth-deps', 'db', '--birth-timeout', '0', ...RAN]);
  t.matchStrict(result, { code: 124, stderr: 'db:ready (it is stopping)' });
});

t.test('the timeout gives 124, names what was missing, and leaves Died', async (t) => {
  const pod = createPod(t);
  await running(pod, 'here');
  const result = await pod.wrap('job', ['--birth-deps', 'here,db', '--birth-timeout', '50ms'], RAN).done;
  t.strictSame([result.code, result.stdout], [124, '']);
  t.matchStrict(
    result.stderr,
    /error: timed out after 50ms waiting for db:ready \(it has not appeared\): to wait longer, raise --birth-timeout on job\n/,
  );
  t.strictSame(endOf(pod, 'job'), ['NeverStarted', 124, undefined]);
  t.equal(pod.tombstone('job').Born, undefined);
});

t.test('--on-birth-timeout start warns and starts', async (t) => {
  const flags = ['--birth-deps', 'db', '--birth-timeout', '50ms', '--on-birth-timeout', 'START'];
  const result = await createPod(t).wrap('job', flags, RAN).done;
  t.matchStrict(result, { code: 0, stdout: 'ran\n', stderr: /warning: timed out .* starting anyway/ });
});

t.test('a wait says again and again what it is waiting for', async (t) => {
  const job = createPod(t).wrap('job', ['--birth-deps', 'db,unix:///no/such/socket'], RAN);
  await job.logs(/(still waiting for db:ready \(it has not appeared\), unix:\/\/\/no\/such\/socket \(ENOENT\)\n.*){2}/);
  t.equal(job.stdout, '');
});

t.test('an explicit timeout runs on while a migration is at work', async (t) => {
  const pod = createPod(t);
  await running(pod, 'migrate');
  t.equal(await pod.wrap('job', ['--birth-deps', 'migrate:succeeded', '--birth-timeout', '100ms'], RAN).code, 124);
});

t.test('the default timeout pauses for a migration, but not for a peer that is waiting for us', async (t) => {
  const pod = createPod(t);
  const migrate = await running(pod, 'migrate');
  const job = pod.wrap('job', ['--birth-deps', 'migrate:succeeded'], RAN);
  await job.logs('waiting for');
  const cycle = [
    pod.wrap('a', ['--birth-deps', 'b:succeeded'], RAN),
    pod.wrap('b', ['--birth-deps', 'a:succeeded'], RAN),
  ];
  const roles = ['--keystones', 'work', '--sidecars', 'x,y,z'];
  const among = Object.entries({ x: 'z', y: 'x', z: 'y' });
  cycle.push(...among.map(([name, other]) => pod.wrap(name, [...roles, '--birth-deps', `${other}:succeeded`], RAN)));
  const codes = await Promise.all(cycle.map(({ code }) => code));
  t.ok(codes.includes(124) && !codes.includes(0), `the cycle ends with ${codes}`);
  await finish(migrate);
  t.matchStrict(await job.done, { code: 0, stdout: 'ran\n' }, 'the job, which began before them, was still waiting');
});

for (const [signal, code] of Object.entries({ TERM: 143, INT: 130, HUP: 129, QUIT: 131 })) {
  t.test(`${signal} during the wait ends the wrapper, and the child never starts`, async (t) => {
    const pod = createPod(t);
    const job = pod.wrap('job', ['--birth-deps', 'db'], RAN);
    await job.logs('waiting for');
    job.signal(`SIG${signal}`);
    const result = await job.done;
    t.strictSame([result.code, result.stdout], [code, '']);
    t.strictSame(endOf(pod, 'job'), ['NeverStarted', code, undefined]);
  });
}

t.test('TERM long after the wait is forwarded, and the child drains', async (t) => {
  const pod = createPod(t);
  const job = pod.wrap('job', ['--birth-deps', 'db'], actor());
  await job.logs('waiting for');
  await running(pod, 'db');
  await job.prints('up');
  job.signal('SIGTERM');
  await job.prints('TERM');
  t.equal(await finish(job, 0), 0);
  t.strictSame(endOf(pod, 'job'), ['Terminated', 0, 0]);
});

t.test('a death dependency that ends during the wait means that the child never starts', async (t) => {
  const pod = createPod(t);
  const side = pod.wrap('side', ['--birth-deps', 'db', '--death-deps', 'main'], RAN);
  await side.logs('waiting for');
  await pod.wrap('main', [], ['true']).done;
  const { code, stdout } = await side.done;
  t.strictSame([code, stdout], [0, '']);
  t.strictSame(endOf(pod, 'side'), ['Released', 0, undefined]);
});

t.test('before the start, death outranks vital, vital an impossible birth, and that the timeout', async (t) => {
  const pod = createPod(t);
  await pod.wrap('gone', ['--run-id', 'one'], ['false']).done;
  const birth = ['--run-id', 'one', '--birth-deps', 'gone', '--birth-timeout', '0'];
  const vital = [...birth, '--vital-deps', 'gone'];
  t.matchStrict(await pod.run([...birth, ...RAN]), {
    code: 125,
    stderr: 'can no longer be met: gone:ready (it ended with 1)',
  });
  t.matchStrict(await pod.run([...vital, ...RAN]), { code: 125, stderr: 'a vital dependency has ended' });
  t.matchStrict(await pod.run([...vital, '--death-deps', 'gone', ...RAN]), { code: 0, stdout: /^$/ });
});

t.test('--on-birth-timeout start does not start a child whose vital dependency ended long ago', async (t) => {
  const pod = createPod(t);
  await pod.wrap('db', [], ['false']).done;
  const flags = ['--birth-deps', 'db', '--vital-deps', 'db', '--birth-timeout', '0', '--on-birth-timeout', 'start'];
  t.matchStrict(await pod.run([...flags, ...RAN]), { code: 125, stdout: /^$/ });
});

t.test('where things get restarted, an ended dependency is waited for', async (t) => {
  const pod = createPod(t);
  const inPod = { env: KUBERNETES };
  await pod.wrap('db', [], ['false'], inPod).done;
  t.equal(await pod.wrap('retried', ['--birth-deps', 'db'], RAN, inPod).code, 125);
  const waiters = [
    pod.wrap('retried', ['--birth-deps', 'db'], RAN, inPod),
    pod.wrap('told', ['--birth-deps', 'db', '--release-on', 'success'], RAN, inPod),
  ];
  for (const waiter of waiters) await waiter.logs('waiting for');
  await running(pod, 'db', [], inPod);
  for (const waiter of waiters) t.matchStrict(await waiter.done, { code: 0, stdout: 'ran\n' });
});
