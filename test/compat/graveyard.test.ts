// A wrapper of one version and its peer of the other, both ways round.
import { existsSync } from 'node:fs';
import t from 'tap';
import { sh } from '../fixtures/group.js';
import { createMixedPod, IGNORES_TERM, MIXED } from './fixtures/versions.js';

const SAYS_RAN = ['echo', 'ran'];

t.jobs = 3;

for (const [one, other] of MIXED) {
  const test = (title, check) =>
    t.test(`${title} (${one.label}, then ${other.label})`, (t) => check(t, createMixedPod(t)));

  test('a peer becomes ready, and its dependent starts', async (t, pod) => {
    await pod.running(one, 'db', ['--ready', pod.file('listening')]);
    t.has(await pod.run(other, ['wait', 'db:started']), { code: 0 });
    const job = pod.wrap(other, 'job', ['--birth-deps', 'db'], ['test', '-e', 'listening']);
    await pod.has('job', 'WaitingFor');
    pod.touch('listening');
    t.equal(await job.code, 0);
  });

  test('a peer that has ended has succeeded or failed', async (t, pod) => {
    await Promise.all([pod.wrap(one, 'good', [], ['true']).done, pod.wrap(one, 'bad', [], ['false']).done]);
    const after = (name, dependencies) => pod.wrap(other, name, ['--birth-deps', dependencies], SAYS_RAN).done;
    t.has(await after('a', 'good:succeeded,good:exited,good:ready,bad:failed,bad:exited'), {
      code: 0,
      stdout: 'ran\n',
    });
    t.has(await after('b', 'bad:succeeded'), { code: 125, stdout: '' });
  });

  test('a job ends, and its helper is released', async (t, pod) => {
    const [job, helper] = await Promise.all([
      pod.running(one, 'job'),
      pod.running(other, 'helper', ['--death-deps', 'job']),
    ]);
    job.tell('3');
    t.strictSame([await job.code, await helper.code], [3, 0]);
    t.has(pod.tombstone('helper'), { Reason: 'Released', ChildExitCode: 143 });
  });

  test('a wrapper is killed, and its dependents notice', async (t, pod) => {
    const [job, helper, client] = await Promise.all([
      pod.running(one, 'job'),
      pod.running(other, 'helper', ['--death-deps', 'job']),
      pod.running(other, 'client', ['--vital-deps', 'job']),
    ]);
    job.signal('SIGKILL');
    t.strictSame([await helper.code, await client.code], [0, 143]);
    t.has(pod.tombstone('client'), { Reason: 'Interrupted' });
    t.has(await pod.run(other, ['wait', 'job:succeeded']), { code: 125 }, 'as does one that comes later');
  });

  test('sidecars start in order and leave in reverse', async (t, pod) => {
    const roles = ['--keystones', 'job', '--sidecars', 'logs,proxy'];
    const wrappers = [
      pod.wrap(one, 'job', roles, ['true']),
      pod.wrap(other, 'proxy', roles),
      pod.wrap(one, 'logs', roles),
    ];
    t.strictSame(await Promise.all(wrappers.map(({ code }) => code)), [0, 0, 0]);
    const [job, proxy, logs] = ['job', 'proxy', 'logs'].map(pod.tombstone);
    const times = [logs.Born, proxy.Born, job.Born, proxy.Stopping, logs.Stopping];
    t.strictSame(times.map(Date.parse), times.map(Date.parse).sort());
    t.ok(times.every(Boolean));
  });

  test('a sidecar holds TERM until the keystone has ended', async (t, pod) => {
    const roles = ['--keystones', 'job', '--sidecars', 'proxy', '--hold-timeout', '1h'];
    const [job, proxy] = await Promise.all([pod.running(one, 'job', roles), pod.running(other, 'proxy', roles)]);
    proxy.signal('SIGTERM');
    t.match(await pod.has('proxy', 'WaitingFor'), { WaitingFor: [/^job\b/] });
    job.tell('0');
    await proxy.done;
    t.has(pod.tombstone('proxy'), { ChildExitCode: 143 });
  });

  test('a name is refused while it is held, and passes on when it is free', async (t, pod) => {
    const first = await pod.running(one, 'job');
    const { Instance } = pod.tombstone('job');
    t.has(await pod.wrap(other, 'job', [], SAYS_RAN).done, { code: 125, stdout: '' });
    await pod.running(one, 'bystander');
    first.signal('SIGKILL');
    await first.done;
    t.equal(await pod.wrap(other, 'job', [], ['true']).code, 0);
    t.has(pod.tombstone('job'), { Generation: 2, Run: 1, PreviousInstance: Instance, PreviousExitCode: 137 });
  });

  test('a second run does not act on the tombstones of the first', async (t, pod) => {
    await pod.wrap(one, 'job', [], ['true']).done;
    await pod.wrap(one, 'helper', ['--death-deps', 'job']).done;
    const helper = await pod.running(other, 'helper', ['--death-deps', 'job']);
    await pod.wrap(one, 'job', [], ['true']).done;
    t.equal(await helper.code, 0);
    t.strictSame([pod.tombstone('job').Run, pod.tombstone('helper').Run], [2, 2]);
  });

  test('a run id is shared', async (t, pod) => {
    await pod.wrap(one, 'job', ['--run-id', 'r1'], ['true']).done;
    const codeIn = async (id) => (await pod.run(other, ['wait', 'job:succeeded', '--run-id', id, '--timeout=0'])).code;
    t.strictSame([await codeIn('r1'), await codeIn('r2')], [0, 124]);
  });

  test('stop', async (t, pod) => {
    const [db] = await Promise.all([pod.running(one, 'db'), pod.running(one, 'slow', [], IGNORES_TERM)]);
    t.has(await pod.run(other, ['stop', 'db']), { code: 0 });
    t.equal(await db.code, 0);
    t.has(pod.tombstone('db'), { Reason: 'Released' });
    t.has(await pod.run(other, ['stop', 'slow', '--timeout', '50ms']), { code: 124 });
  });

  test('notify', async (t, pod) => {
    const notifiers = ['mark=exec:touch marked', 'fail=exec:false', 'slow=exec:sleep 1000'];
    pod.wrap(
      one,
      'app',
      notifiers.map((notifier) => `--notifier=${notifier}`),
    );
    await pod.has('app', 'Ready');
    const notify = async (...args) => {
      const { code, stdout } = await pod.run(other, ['notify', '--json', ...args]);
      const [{ success, error }] = JSON.parse(stdout);
      return [code, success, error];
    };
    t.strictSame(await notify('mark'), [0, true, null]);
    t.ok(existsSync(pod.path('marked')));
    t.strictSame(await notify('fail'), [1, false, 'HandlerFailed']);
    t.strictSame(await notify('slow', '--timeout=50ms'), [1, false, 'HandlerTimeout']);
    t.strictSame(await notify('other', '--to=app'), [1, false, 'NotDeclared']);
    t.strictSame(await notify('mark', '--to=absent'), [1, false, 'NotRunning']);
  });

  test('a script under a wrapper starts a wrapper of its own', async (t, pod) => {
    const script = sh('"$@" --name inner --birth-deps outer -- echo ran', 'sh', ...other.command);
    t.has(await pod.wrap(one, 'outer', [], script).done, { code: 0, stdout: 'ran\n' });
  });
}
