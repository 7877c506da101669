import t from 'tap';
import { DEBUG, endOf, finish, KUBERNETES, pair, running, signalsOf } from '../support/peers.js';
import { createPod } from '../support/pod.js';

const NEEDS = ['--vital-deps', 'main'];

t.test('tests that are stopped because their database died fail, however politely they leave', async (t) => {
  for (const [childCode, code] of [
    [0, 125],
    [3, 3],
  ]) {
    const flags = [...NEEDS, '--forgive', 'always', '--stop-delay', '1h'];
    const { pod, main, side } = await pair(t, flags, { exitOn: [`TERM=${childCode}`] });
    await finish(main, 0);
    t.matchStrict(await side.done, { code, stderr: 'a vital dependency has ended: main ended with 0' });
    t.strictSame(endOf(pod, 'side'), ['Interrupted', code, childCode]);
  }
});

t.test('a vital dependency that is killed', async (t) => {
  const { main, side } = await pair(t, NEEDS);
  await main.destroy();
  t.matchStrict(await side.done, { code: 143, stderr: 'main was lost' });
});

t.test('a vital dependency that left because the work was done is no failure', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  const proxy = await running(pod, 'proxy', ['--death-deps', 'main']);
  const shipper = await running(pod, 'shipper', ['--death-deps', 'main', '--vital-deps', 'proxy']);
  await Promise.all([finish(main), proxy.done]);
  t.equal(await shipper.code, 0);
});

t.test('two wrappers that need each other settle, even when they are restarted by turns', async (t) => {
  const pod = createPod(t);
  const start = (name, other) => running(pod, name, ['--vital-deps', other, ...DEBUG], { env: KUBERNETES });
  const [a, b] = [await start('a', 'b'), await start('b', 'a')];
  await finish(a, 1);
  t.equal(await b.code, 143);
  const [secondA, secondB] = [await start('a', 'b'), await start('b', 'a')];
  await secondA.logs('b is ready');
  t.strictSame([await signalsOf(secondA), await signalsOf(secondB)], [[], []]);
  await finish(secondB, 1);
  t.equal(await secondA.code, 143, 'a new end still counts');
});

t.test('a restarted wrapper passes over a death that it acted on only if it exited 0', async (t) => {
  const { pod, main, side } = await pair(t, ['--death-deps', 'main', '--forgive', 'never'], { env: KUBERNETES });
  await finish(main);
  t.equal(await side.code, 143);
  const retry = await pod.wrap('side', ['--death-deps', 'main'], ['echo', 'ran'], { env: KUBERNETES }).done;
  t.strictSame([retry.code, retry.stdout], [0, ''], 'after a failure, the retry is released');
  const third = await running(pod, 'side', ['--death-deps', 'main'], { env: KUBERNETES });
  t.strictSame(await signalsOf(third), [], 'after a success, it serves the next main');
  await pod.wrap('main', [], ['true'], { env: KUBERNETES }).done;
  t.equal(await third.code, 0);
});
