import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { between, endOf, finish, pair, running, SERVES, signalsOf } from '../support/peers.js';
import { createPod } from '../support/pod.js';

t.jobs = 3;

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
  t.matchStrict(await shipper.done, { code: 0, stdout: 'first\nlast\n' });
  t.ok(between(pod.tombstone('main').Died, pod.tombstone('shipper').Died) >= 1999);
});

t.test('with a delay, a late wrapper does start, and the delay runs from when it is ready', async (t) => {
  const pod = createPod(t);
  const ready = join(pod.dir, 'ready');
  await pod.wrap('main', [], ['true']).done;
  const side = await running(pod, 'side', [...SERVES, '--stop-delay', '1ms', '--ready', `file://${ready}`]);
  t.strictSame(await signalsOf(side), []);
  writeFileSync(ready, '');
  t.equal(await side.code, 0);
  t.ok(pod.tombstone('side').Ready);

  const flags = [...SERVES, '--stop-delay', '1ms', '--ready', 'file:///never', '--birth-timeout', '200ms'];
  await pod.wrap('unready', flags, ['sleep', '999']).done;
  t.strictSame(endOf(pod, 'unready'), ['Released', 0, 143], 'readiness is awaited no longer than the birth timeout');
});

t.test('a child that fails during the delay keeps its code', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--stop-delay', '1h']);
  await finish(main);
  await side.logs('stopping the child in 1h');
  t.equal(await finish(side, 3), 3);
  t.strictSame(endOf(pod, 'side'), ['Exited', 3, 3]);
});

t.test('TERM cuts the delay short', async (t) => {
  const { main, side } = await pair(t, [...SERVES, '--stop-delay', '1h']);
  await finish(main);
  await side.logs('stopping the child in 1h');
  side.signal('SIGTERM');
  t.equal(await side.code, 0);
});

t.test('a vital dependency ends a stop delay', async (t) => {
  const pod = createPod(t);
  const [main, db] = [await running(pod, 'main'), await running(pod, 'db')];
  const side = await running(pod, 'side', [...SERVES, '--stop-delay', 'never', '--vital-deps', 'db']);
  await finish(main);
  await side.logs('the child runs until TERM');
  await finish(db, 1);
  await side.done;
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 143]);
});

t.test('epitaph stop shortens the deadline of a stop that is under way', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--stop-delay', '1h', '--grace-period', '1s'], { exitOn: [] });
  side.signal('SIGTERM');
  // The init passes it on before the supervisor has heard of it.
  await Promise.all([side.prints('TERM'), pod.has('side', 'Stopping')]);
  await finish(main);
  await side.logs('already stopping');
  t.equal((await pod.run(['stop', 'side', '--timeout', '60s'])).code, 0);
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 137]);
});
