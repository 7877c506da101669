import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { endOf, endpoint, finish, pair, running, signalsOf } from '../fixtures/peers.js';
import { actor, createPod } from '../fixtures/pod.js';

t.jobs = 3;
const SERVES = ['--death-deps', 'main'];
const between = (from, to) => Date.parse(to) - Date.parse(from);

t.test('--stop-signal stops a child that heeds only INT, and replaces a forwarded TERM', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--stop-signal', 'int'], { exitOn: ['INT=0'] });
  await finish(main);
  t.match(await side.done, { code: 0, stdout: /^up\nINT\n$/ });
  const other = await running(pod, 'other', ['--stop-signal', 'SIGUSR1']);
  other.signal('SIGTERM');
  await other.prints('USR1');
  t.same(await signalsOf(other), ['USR1']);
});

t.test('a child that ignores the signal is killed after the grace period, and forgiven', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--grace-period', '300ms'], { exitOn: [] });
  await finish(main);
  t.match(await side.done, { code: 0, stderr: 'sending KILL' });
  t.same(endOf(pod, 'side'), ['Released', 0, 137]);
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
  t.same(endOf(pod, 'side'), ['Released', 0, 5]);
});

t.test('--stop-delay lets a log shipper catch up', async (t) => {
  const pod = createPod(t);
  const log = join(pod.dir, 'app.log');
  writeFileSync(log, 'first\n');
  const main = await running(pod, 'main');
  const shipper = pod.wrap('shipper', [...SERVES, '--stop-delay', '2s'], ['tail', '-f', log]);
  await shipper.prints('first');
  await finish(main);
  await shipper.logs('stopping the child in 2s');
  appendFileSync(log, 'last\n');
  t.match(await shipper.done, { code: 0, stdout: 'first\nlast\n' });
  t.ok(between(pod.tombstone('main').Died, pod.tombstone('shipper').Died) >= 1999);
});

t.test('with a delay, a late wrapper does start, and the delay runs from when it is ready', async (t) => {
  const pod = createPod(t);
  const ready = join(pod.dir, 'ready');
  await pod.wrap('main', [], ['true']).done;
  const side = await running(pod, 'side', [...SERVES, '--stop-delay', '1ms', '--ready', `file://${ready}`]);
  t.same(await signalsOf(side), []);
  writeFileSync(ready, '');
  t.equal(await side.code, 0);
  t.ok(pod.tombstone('side').Ready);

  const flags = [...SERVES, '--stop-delay', '1ms', '--ready', 'file:///never', '--birth-timeout', '200ms'];
  await pod.wrap('unready', flags, ['sleep', '999']).done;
  t.same(endOf(pod, 'unready'), ['Released', 0, 143], 'readiness is awaited no longer than the birth timeout');
});

t.test('a child that fails during the delay keeps its code', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--stop-delay', '1h']);
  await finish(main);
  await side.logs('stopping the child in 1h');
  t.equal(await finish(side, 3), 3);
  t.same(endOf(pod, 'side'), ['Exited', 3, 3]);
});

t.test('TERM cuts the delay short', async (t) => {
  const { main, side } = await pair(t, [...SERVES, '--stop-delay', '1h']);
  await finish(main);
  await side.logs('stopping the child in 1h');
  side.signal('SIGTERM');
  t.equal(await side.code, 0);
});

t.test('a quit request comes first, a TERM does not overtake it, and no signal follows if it works', async (t) => {
  const quit = await endpoint(t);
  const { pod, main, side } = await pair(t, [...SERVES, '--pre-stop', `${quit.url}/quit`]);
  await finish(main);
  const request = await quit.request();
  t.match(request, { method: 'POST', path: '/quit' });
  side.signal('SIGTERM');
  await side.logs('got TERM');
  t.same(await signalsOf(side), []);
  request.answer(200);
  t.equal(await finish(side, 0), 0);
  t.notMatch(side.stdout, 'TERM');
  t.same(endOf(pod, 'side'), ['Released', 0, 0]);
});

t.test('a child that accepts the request and stays has 2 s before the signal', async (t) => {
  const quit = await endpoint(t);
  const { pod, main, side } = await pair(t, [...SERVES, '--pre-stop', quit.url]);
  await finish(main);
  (await quit.request()).answer(204);
  t.match(await side.done, { code: 0, stdout: 'TERM' });
  t.ok(between(pod.tombstone('side').Stopping, pod.tombstone('side').Died) >= 1999);
});

t.test('a --pre-stop that fails or hangs blocks nothing', async (t) => {
  const [refusing, hanging] = [await endpoint(t), await endpoint(t)];
  const hooks = [refusing.url, 'exec:no-such-command', hanging.url].flatMap((action) => ['--pre-stop', action]);
  const { main, side } = await pair(t, [...SERVES, ...hooks, '--action-timeout', '2s']);
  await finish(main);
  (await refusing.request()).answer(500);
  t.match(await side.done, { code: 0, stdout: 'TERM', stderr: /HTTP 500\n.*no-such-command failed.*\n.*timed out/ });
});

t.test('the grace period covers --pre-stop', async (t) => {
  const flags = [...SERVES, '--pre-stop', 'exec:sleep 999', '--action-timeout', 'never', '--grace-period', '200ms'];
  const { pod, main, side } = await pair(t, flags);
  await finish(main);
  await side.done;
  t.same(endOf(pod, 'side'), ['Released', 0, 137]);
});

t.test('--stop-signal none leaves stopping to --pre-stop', async (t) => {
  const { main, side } = await pair(t, [...SERVES, '--stop-signal', 'none', '--pre-stop', 'signal:USR2']);
  await finish(main);
  await side.logs('ran --pre-stop');
  await side.prints('USR2');
  t.same(await signalsOf(side), ['USR2']);
  t.equal(await finish(side, 9), 0);
});

t.test('an outside TERM runs --pre-stop, is passed on, and brings no KILL of ours', async (t) => {
  const pod = createPod(t);
  const app = pod.wrap('app', ['--grace-period', '0s', '--pre-stop', 'exec:echo hook'], actor());
  await app.prints('up');
  app.signal('SIGTERM');
  await app.prints('TERM');
  t.match(app.stderr, /^hook$/m);
  t.same(await signalsOf(app), ['TERM']);
  t.equal(await finish(app, 4), 4);
  t.same(endOf(pod, 'app'), ['Terminated', 4, 4]);
});

t.test('a child that ignored an outside TERM is still ended by its death dependency', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--grace-period', '100ms'], { exitOn: [] });
  side.signal('SIGTERM');
  await side.prints('TERM');
  await finish(main);
  await side.done;
  t.same(endOf(pod, 'side'), ['Released', 0, 137]);
});

t.test('a grandchild that is still cleaning up gets TERM, and the grace period to finish in', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  // Its clean-up outlasts the 2 s that leftovers get when there is no stop.
  const grandchild = 'trap "sleep 3; echo cleaned; exit" TERM; echo up; while :; do sleep 0.05; done';
  const side = pod.wrap('side', SERVES, ['sh', '-c', 'sh -c "$0" & wait', grandchild]);
  await side.prints('up');
  await finish(main);
  t.match(await side.done, { code: 0, stdout: 'up\ncleaned\n' });
  t.ok(between(pod.tombstone('side').Stopping, pod.tombstone('side').Died) >= 2999, 'and Died waits for it');
});

t.test('a vital dependency ends a stop delay', async (t) => {
  const pod = createPod(t);
  const [main, db] = [await running(pod, 'main'), await running(pod, 'db')];
  const side = await running(pod, 'side', [...SERVES, '--stop-delay', 'never', '--vital-deps', 'db']);
  await finish(main);
  await side.logs('the child runs until TERM');
  await finish(db, 1);
  await side.done;
  t.same(endOf(pod, 'side'), ['Released', 0, 143]);
});

t.test('epitaph stop shortens the deadline of a stop that is under way', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--stop-delay', '1h', '--grace-period', '1s'], { exitOn: [] });
  side.signal('SIGTERM');
  await side.prints('TERM');
  await finish(main);
  await side.logs('already stopping');
  t.equal((await pod.run(['stop', 'side', '--timeout', '60s'])).code, 0);
  t.same(endOf(pod, 'side'), ['Released', 0, 137]);
});

t.test("a child that has had our TERM does not get the platform's too, but does get a second", async (t) => {
  const { main, side } = await pair(t, SERVES, { exitOn: [] });
  await finish(main);
  await side.prints('TERM');
  side.signal('SIGTERM');
  await side.logs('got TERM');
  t.same(await signalsOf(side), ['TERM']);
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
