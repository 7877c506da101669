import t from 'tap';
import { actor, createPod } from '../fixtures/pod.js';

t.test('sleep: puts off the stop signal, for longer than the action timeout', async (t) => {
  const wrapper = createPod(t).start(['--pre-stop=sleep:500ms', '--action-timeout=10ms', ...actor('TERM=7')]);
  await wrapper.prints('up');
  const sent = performance.now();
  wrapper.signal('SIGTERM');
  t.match(await wrapper.done, { code: 7, stderr: 'ran --pre-stop sleep:500ms' });
  t.ok(performance.now() - sent >= 490);
});

t.test('the grace period cuts it short', async (t) => {
  const pod = createPod(t);
  const wrapper = pod.wrap('app', ['--pre-stop=sleep:1h', '--grace-period=200ms'], actor());
  await wrapper.prints('up');
  t.equal((await pod.run(['stop', 'app'])).code, 0);
  t.match(pod.tombstone('app'), { ChildExitCode: 137 });
});
