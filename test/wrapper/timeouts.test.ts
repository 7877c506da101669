import t from 'tap';
import { endOf, loseSupervisor, running } from '../support/peers.js';
import { createPod, needs, needsInit } from '../support/pod.js';

t.jobs = 3;

t.test('a child that is not ready in time has failed, whatever its code', async (t) => {
  const pod = createPod(t);
  const flags = ['--ready', `file://${pod.dir}/never`, '--ready-timeout', '200ms'];
  const { code, stderr } = await pod.wrap('app', flags, ['sleep', '999']).done;
  t.equal(code, 124);
  t.matchStrict(stderr, /not ready within 200ms: file:/);
  t.strictSame(endOf(pod, 'app'), ['Interrupted', 124, 143]);
});

t.test('a child that wedges before it is ready is restarted', async (t) => {
  const pod = createPod(t);
  const flags = ['--ready', `file://${pod.dir}/ready`, '--ready-timeout', '1s', '--restart', 'on-failure'];
  pod.wrap('app', flags, ['sh', '-c', 'mkdir wedged || touch ready; exec sleep 999']);
  t.ok((await pod.has('app', 'Ready')).Restarts >= 1);
});

t.test('the run timeout ends the restarts, and is not forgiven', async (t) => {
  const flags = ['--run-timeout', '300ms', '--restart', 'always', '--max-restarts', 'unlimited', '--forgive', 'always'];
  const pod = createPod(t);
  for (const command of [['true'], ['sleep', '999']])
    t.matchStrict(await pod.run([...flags, ...command]), { code: 124, stderr: 'the run timeout of 300ms is over' });
  t.equal((await pod.run(['--run-timeout', '1h', 'sh', '-c', 'exit 3'])).code, 3);
});

t.test('the run timeout outlives a supervisor, and an exit of 0 does not hide it', needs(needsInit), async (t) => {
  const app = await running(createPod(t), 'app', ['--run-timeout', '4s'], { exitOn: ['TERM=0'] });
  await loseSupervisor(app);
  t.hasStrict(await app.done, { code: 124, stdout: 'up\nTERM\n' });
});

t.test('a worker that exits 0 after each batch is restarted for ever, and in silence', async (t) => {
  const flags = ['--restart', 'always', '--max-restarts', '0', '--restart-delay', '1s'];
  const worker = createPod(t).start([...flags, 'echo', 'batch']);
  await worker.prints('batch\n'.repeat(3));
  t.equal(worker.stderr, '');
});

t.test('a bad value names its fix', async (t) => {
  const pod = createPod(t);
  for (const [flags, stderr] of [
    [['--ready-timeout', '5s'], /--ready as well/],
    [['--run-timeout', '0'], /or never for no limit/],
    [['--restart-delay', 'never'], /a duration that ends/],
  ])
    t.matchStrict(await pod.run([...flags, 'echo', 'ran']), { code: 2, stdout: /^$/, stderr });
});

t.test('the run timeout also ends a filter, and the stop of an unhealthy child', needs(needsInit), async (t) => {
  const pod = createPod(t);
  const flags = ['--run-timeout', '2s', '--grace-period', 'never'];
  const filtered = pod.run([...flags, 'bash', '-c', 'exec > >(sleep 999; cat); echo work']);
  const ill = ['--health', 'file:///no/such', '--health-interval', '10ms', '--stop-signal', 'WINCH'];
  const slow = pod.start([...flags, ...ill, 'sh', '-c', 'read line; exit 3']);
  await slow.logs('the run timeout');
  slow.tell('');
  t.equal((await filtered).code, 124);
  t.equal(await slow.code, 124);
});
