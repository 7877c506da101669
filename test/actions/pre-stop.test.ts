import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { between, endOf, endpoint, finish, pair, SERVES, signalsOf } from '../support/peers.js';
import { actor, createPod } from '../support/pod.js';

t.jobs = 3;

t.test('a quit request comes first, a TERM does not overtake it, and no signal follows if it works', async (t) => {
  const quit = await endpoint(t);
  const { pod, main, side } = await pair(t, [...SERVES, '--pre-stop', `${quit.url}/quit`]);
  await finish(main);
  const request = await quit.request();
  t.matchStrict(request, { method: 'POST', path: '/quit' });
  side.signal('SIGTERM');
  await side.logs('got TERM');
  t.strictSame(await signalsOf(side), []);
  request.answer(200);
  t.equal(await finish(side, 0), 0);
  t.notMatch(side.stdout, 'TERM');
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 0]);
});

t.test('a child that accepts the request and stays has 2 s before the signal', async (t) => {
  const quit = await endpoint(t);
  const { pod, main, side } = await pair(t, [...SERVES, '--pre-stop', quit.url]);
  await finish(main);
  (await quit.request()).answer(204);
  t.matchStrict(await side.done, { code: 0, stdout: 'TERM' });
  t.ok(between(pod.tombstone('side').Stopping, pod.tombstone('side').Died) >= 1999);
});

t.test('a --pre-stop that fails or hangs blocks nothing', async (t) => {
  const [refusing, hanging] = [await endpoint(t), await endpoint(t)];
  const hooks = [refusing.url, 'exec:no-such-command', hanging.url].flatMap((action) => ['--pre-stop', action]);
  const { main, side } = await pair(t, [...SERVES, ...hooks, '--action-timeout', '2s']);
  await finish(main);
  (await refusing.request()).answer(500);
  t.matchStrict(await side.done, {
    code: 0,
    stdout: 'TERM',
    stderr: /HTTP 500\n.*no-such-command failed.*\n.*timed out/,
  });
});

t.test('the grace period covers --pre-stop', async (t) => {
  const flags = [...SERVES, '--pre-stop', 'exec:sleep 999', '--action-timeout', 'never', '--grace-period', '200ms'];
  const { pod, main, side } = await pair(t, flags);
  await finish(main);
  await side.done;
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 137]);
});

t.test('--stop-signal none leaves stopping to --pre-stop', async (t) => {
  const { main, side } = await pair(t, [...SERVES, '--stop-signal', 'none', '--pre-stop', 'signal:USR2']);
  await finish(main);
  await side.logs('ran --pre-stop');
  await side.prints('USR2');
  t.strictSame(await signalsOf(side), ['USR2']);
  t.equal(await finish(side, 9), 0);
});

t.test('an outside TERM runs --pre-stop, is passed on, and brings no KILL of ours', async (t) => {
  const pod = createPod(t);
  const app = pod.wrap('app', ['--grace-period', '0s', '--pre-stop', `exec:sh -c 'echo hook; : >hooked'`], actor());
  await app.prints('up');
  app.signal('SIGTERM');
  await app.prints('TERM');
  t.ok(existsSync(join(pod.dir, 'hooked')), 'the hook came first');
  t.ok(await app.logs(/^hook$/m));
  t.strictSame(await signalsOf(app), ['TERM']);
  t.equal(await finish(app, 4), 4);
  t.strictSame(endOf(pod, 'app'), ['Terminated', 4, 4]);
});

t.test('sleep: puts off the stop signal, for longer than the action timeout', async (t) => {
  const wrapper = createPod(t).start(['--pre-stop=sleep:500ms', '--action-timeout=10ms', ...actor('TERM=7')]);
  await wrapper.prints('up');
  const sent = performance.now();
  wrapper.signal('SIGTERM');
  t.matchStrict(await wrapper.done, { code: 7, stderr: 'ran --pre-stop sleep:500ms' });
  t.ok(performance.now() - sent >= 490);
});

t.test('the grace period cuts a sleep: short', async (t) => {
  const pod = createPod(t);
  const wrapper = pod.wrap('app', ['--pre-stop=sleep:1h', '--grace-period=200ms'], actor());
  await wrapper.prints('up');
  t.equal((await pod.run(['stop', 'app'])).code, 0);
  t.matchStrict(pod.tombstone('app'), { ChildExitCode: 137 });
});
