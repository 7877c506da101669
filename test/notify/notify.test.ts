import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { endpoint, finish, running, signalsOf, socketOf } from '../support/peers.js';
import { actor, createPod, until } from '../support/pod.js';

t.jobs = 2;
const RELOAD = ['--notifier', 'reload=signal:HUP'];

async function notify(pod, ...args) {
  const { code, stdout } = await pod.run(['notify', ...args, '--json']);
  return [code, Object.fromEntries(JSON.parse(stdout).map(({ name, error }) => [name, error]))];
}

/** A request made as `epitaph notify` makes it, without the cost of a process. */
function request(t, pod, name, notifier) {
  const socket = connect(socketOf(pod, name)).on('error', () => {});
  t.teardown(() => socket.destroy());
  socket.write(`${JSON.stringify({ request: 'notify', notifier })}\n`);
  let text = '';
  socket.on('data', (data) => (text += data));
  return { socket, result: () => JSON.parse(/^\{"result".*\n/m.exec(text)?.[0] ?? '{}').result };
}

t.test('every live wrapper that declares it runs it once, and the result is printed and logged', async (t) => {
  const pod = createPod(t);
  const [a, b, other] = [await running(pod, 'a', RELOAD), await running(pod, 'b', RELOAD), await running(pod, 'other')];
  await pod.wrap('ended', RELOAD, ['true']).done;
  const { code, stdout } = await pod.run(['notify', 'reload']);
  t.equal(code, 0);
  t.matchStrict(stdout, /^NAME +START +END +SUCCESS +ERROR\na( +[\d:.]+Z){2} +true +-\nb .* true +-\n$/);
  await Promise.all([a.prints('HUP'), b.prints('HUP')]);
  t.strictSame(await Promise.all([a, b, other].map(signalsOf)), [['HUP'], ['HUP'], []]);
  await a.logs('ran notifier reload');
});

t.test('each kind of error', async (t) => {
  const pod = createPod(t);
  await running(pod, 'good', ['--notifier', 'go=exec:true']);
  await running(pod, 'failing', ['--notifier', 'go=exec:false']);
  await running(pod, 'slow', ['--notifier', 'go=exec:sleep 999', '--action-timeout', '100ms']);
  await running(pod, 'unaware');
  (await running(pod, 'stopping', ['--notifier', 'go=exec:true'], { exitOn: [] })).signal('SIGTERM');
  await Promise.all([pod.has('stopping', 'Stopping'), pod.wrap('ended', [], ['true']).done]);
  t.strictSame(await notify(pod, 'go', '--to', 'good,failing,slow,unaware', '--to', 'stopping,ended,absent'), [
    1,
    {
      good: null,
      failing: 'HandlerFailed',
      slow: 'HandlerTimeout',
      unaware: 'NotDeclared',
      stopping: 'NotRunning',
      ended: 'NotRunning',
      absent: 'NotRunning',
    },
  ]);
  t.matchStrict(await pod.run(['notify', 'og']), { code: 1, stderr: 'declares the notifier og: did you mean go?' });
  t.matchStrict(await pod.run(['notify', 'exec:true']), { code: 2 });
});

t.test('--parallelism 1 asks one after another', async (t) => {
  const [pod, server] = [createPod(t), await endpoint(t)];
  for (const name of ['a', 'b']) await running(pod, name, ['--notifier', `go=${server.url}/${name}`]);
  const caller = pod.start(['notify', 'go', '--parallelism', '1', '--json']);
  for (const index of [0, 1]) (await server.request(index)).answer(200);
  const [a, b] = JSON.parse((await caller.done).stdout);
  t.ok(a.success && b.success && a.start <= a.end && a.end <= b.start);
});

t.test('a request to a waiting wrapper is held until it is ready, unless its caller gives up', async (t) => {
  const pod = createPod(t);
  const ready = join(pod.dir, 'ready');
  const app = pod.wrap(
    'app',
    [...RELOAD, '--notifier', 'stale=signal:USR1', '--birth-deps', 'db', '--ready', `file://${ready}`],
    actor(),
  );
  await app.logs('waiting for');
  const held = request(t, pod, 'app', 'reload');
  t.strictSame(await notify(pod, 'stale', '--timeout', '100ms'), [1, { app: 'HandlerTimeout' }]);
  await running(pod, 'db');
  await app.prints('up');
  t.strictSame(await signalsOf(app), []);
  writeFileSync(ready, '');
  t.notOk((await until(held.result)).error);
  await app.prints('HUP');
  t.strictSame(await signalsOf(app), ['HUP']);
});

t.test('a held request fails when the wrapper gives up waiting', async (t) => {
  const pod = createPod(t);
  const app = pod.wrap('app', [...RELOAD, '--birth-deps', 'db'], ['true']);
  await app.logs('waiting for');
  const held = request(t, pod, 'app', 'reload');
  await notify(pod, 'reload', '--timeout', '1ms');
  app.signal('SIGTERM');
  t.equal((await until(held.result)).error, 'NotRunning');
});

for (const [how, end] of Object.entries({ ends: finish, 'is killed': (app) => app.destroy() })) {
  t.test(`a target that ${how} mid-request fails it, and its successor is not asked`, async (t) => {
    const [pod, server] = [createPod(t), await endpoint(t)];
    const flags = ['--notifier', `go=${server.url}`, '--action-timeout', 'never'];
    const app = await running(pod, 'app', flags);
    const answer = notify(pod, 'go');
    await server.request();
    await end(app);
    t.strictSame(await answer, [1, { app: 'NotRunning' }]);
    await finish(await running(pod, 'app', flags));
    t.equal(server.requests.length, 1);
  });
}

t.test('a flood: 4 run at once, 64 are held, and the rest are refused', async (t) => {
  const [pod, server] = [createPod(t), await endpoint(t)];
  await running(pod, 'app', ['--notifier', `go=${server.url}`, '--action-timeout', 'never']);
  const flood = Array.from({ length: 100 }, () => request(t, pod, 'app', 'go'));
  const count = (error) => flood.filter(({ result }) => result() && result().error === error).length;
  await until(() => count('Busy') === 32);
  t.strictSame(await notify(pod, 'go'), [1, { app: 'Busy' }]);
  await server.request(3);
  t.equal(server.requests.length, 4);
  for (let index = 0; index < 68; index++) (await server.request(index)).answer(200);
  await until(() => count(undefined) === 68);
  t.equal(server.requests.length, 68);
});
