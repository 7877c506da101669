import t from 'tap';
import { between, endOf, finish, pair, running, SERVES, signalsOf } from '../support/peers.js';
import { createPod } from '../support/pod.js';

t.jobs = 3;

t.test('--stop-signal stops a child that heeds only INT, and replaces a forwarded TERM', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--stop-signal', 'int'], { exitOn: ['INT=0'] });
  await finish(main);
  t.matchStrict(await side.done, { code: 0, stdout: /^up\nINT\n$/ });
  const other = await running(pod, 'other', ['--stop-signal', 'SIGUSR1']);
  other.signal('SIGTERM');
  await other.prints('USR1');
  t.strictSame(await signalsOf(other), ['USR1']);
});

t.test('a child that ignores the signal is killed after the grace period, and forgiven', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--grace-period', '300ms'], { exitOn: [] });
  await finish(main);
  t.matchStrict(await side.done, { code: 0, stderr: 'sending KILL' });
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 137]);
  t.ok(between(pod.tombstone('main').Died, pod.tombstone('side').Died) >= 299, 'and no sooner');
});

t.test('a suspended child is continued, so that it can stop', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  const script =
    'trap "exit 5" TERM; (until grep -q "^State:.T" /proc/$$/status; do :; done; echo suspended) & kill -STOP $$; wait';
  const side = pod.wrap('side', [...SERVES, '--grace-period', 'never'], ['sh', '-c', script]);
  await side.prints('suspended');
  await finish(main);
  await side.done;
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 5]);
});

t.test('a child that ignored an outside TERM is still ended by its death dependency', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--grace-period', '100ms'], { exitOn: [] });
  side.signal('SIGTERM');
  await side.prints('TERM');
  await finish(main);
  await side.done;
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 137]);
});

t.test('a grandchild that is still cleaning up gets TERM, and the grace period to finish in', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  // Its clean-up outlasts the 2 s that leftovers get when there is no stop.
  const grandchild = 'trap "sleep 3; echo cleaned; exit" TERM; echo up; while :; do sleep 0.05; done';
  const side = pod.wrap('side', SERVES, ['sh', '-c', 'sh -c "$0" & wait', grandchild]);
  await side.prints('up');
  await finish(main);
  t.matchStrict(await side.done, { code: 0, stdout: 'up\ncleaned\n' });
  t.ok(between(pod.tombstone('side').Stopping, pod.tombstone('side').Died) >= 2999, 'and Died waits for it');
});

t.test("a child that has had our TERM does not get the platform's too, but does get a second", async (t) => {
  const { main, side } = await pair(t, SERVES, { exitOn: [] });
  await finish(main);
  await side.prints('TERM');
  side.signal('SIGTERM');
  await side.logs('got TERM');
  t.strictSame(await signalsOf(side), ['TERM']);
  side.signal('SIGTERM');
  await side.prints(/TERM[^]*TERM/);
});

t.test('a TERM is passed on even if the child has just had its stop signal from outside', async (t) => {
  const app = await running(createPod(t), 'app', ['--stop-signal', 'USR1', '--pre-stop', 'exec:true']);
  app.signal('SIGUSR1');
  await app.prints('USR1');
  app.signal('SIGTERM');
  t.ok(await app.prints('USR1\nUSR1'));
});
