import t from 'tap';
import { endOf, finish, pair, running, signalsOf } from '../support/peers.js';
import { createPod } from '../support/pod.js';

const HOLDS = ['--death-deps', 'main:succeeded', '--on-term', 'hold', '--hold-timeout', 'never'];

async function holding(t, flags, signal = 'SIGTERM') {
  const wrappers = await pair(t, flags, { exitOn: ['TERM=143', 'QUIT=0'] });
  wrappers.side.signal(signal);
  await wrappers.side.logs('holding it');
  return wrappers;
}

t.test('TERM is held until the peer has ended, in any way', async (t) => {
  const { pod, main, side } = await holding(t, HOLDS);
  t.strictSame(await signalsOf(side), []);
  await finish(main, 1);
  t.equal(await side.code, 143);
  t.strictSame(endOf(pod, 'side'), ['Terminated', 143, 143]);
});

t.test('a peer that is killed ends the hold', async (t) => {
  const { main, side } = await holding(t, HOLDS);
  await main.destroy();
  t.equal(await side.code, 143);
});

t.test('a second TERM ends the hold', async (t) => {
  const { side } = await holding(t, HOLDS);
  side.signal('SIGTERM');
  t.equal(await side.code, 143);
});

t.test('the timeout ends the hold, and says whom it gave up on', async (t) => {
  const { side } = await holding(t, [...HOLDS, '--hold-timeout', '100ms']);
  t.matchStrict(await side.done, {
    code: 143,
    stderr: 'hold timeout is over: passing TERM on without waiting for main:exited (it is ready)',
  });
});

t.test('a peer that never appeared is not waited for', async (t) => {
  const side = await running(createPod(t), 'side', HOLDS);
  side.signal('SIGTERM');
  t.equal(await side.code, 143);
});

t.test("the stop signal is held too, since an image's STOPSIGNAL takes the place of TERM", async (t) => {
  const { main, side } = await holding(t, [...HOLDS, '--stop-signal', 'QUIT'], 'SIGQUIT');
  t.strictSame(await signalsOf(side), []);
  await finish(main, 1);
  t.matchStrict(await side.done, { code: 0, stdout: 'QUIT' });
});
