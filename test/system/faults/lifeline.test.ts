import { once } from 'node:events';
import { connect } from 'node:net';
import t from 'tap';
import { finish, freeze, pair, running, signalsOf, socketOf } from '../../support/peers.js';
import { createPod } from '../../support/pod.js';

t.jobs = 2;

function dial(t, pod, name) {
  const socket = connect(socketOf(pod, name)).on('error', () => {});
  t.teardown(() => socket.destroy());
  return socket;
}
const closed = (socket) => new Promise((resolve) => socket.resume().on('close', resolve));

t.test('junk, oversized and slow writers are cut off, and harm nobody', async (t) => {
  const { pod, main, side } = await pair(t, ['--death-deps', 'main']);
  const texts = [
    'junk\n',
    Buffer.from([0xff, 0, 10]),
    'null\n',
    '{"request":"exec"}\n',
    'x'.repeat(1 << 22),
    '{"slow":',
  ];
  await Promise.all(texts.map((text) => closed(writeTo(dial(t, pod, 'main'), text))));
  t.strictSame([await signalsOf(main), await signalsOf(side)], [[], []]);
  await finish(main);
  t.equal(await side.code, 0);
});

t.test('a caller can neither stop a wrapper by the socket alone, nor choose what a notifier does', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main', ['--notifier', 'reload=signal:HUP']);
  const stopper = dial(t, pod, 'main');
  await closed(stopper.end('{"request":"stop"}\n'));
  const caller = writeTo(dial(t, pod, 'main'), '{"request":"notify","notifier":"reload","action":"signal:TERM"}\n');
  await main.prints('HUP');
  await closed(writeTo(caller, '{"request":"notify","notifier":"reload"}\n'));
  t.strictSame(await signalsOf(main), ['HUP']);
});

t.test('a crowd of idle connections makes nobody think that the wrapper is lost', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  // Each is answered or turned away before the next, or they could fill the backlog.
  for (let count = 0; count < 600; count++) await once(dial(t, pod, 'main'), 'readable');
  const side = await running(pod, 'side', ['--birth-deps', 'main', '--death-deps', 'main']);
  t.strictSame(await signalsOf(side), []);
  await main.destroy();
  t.matchStrict(await side.done, { code: 0, stderr: 'main was lost' });
});

t.test(
  'a frozen wrapper whose backlog is full is still alive',
  { skip: process.platform !== 'linux' && 'other systems refuse' },
  async (t) => {
    const pod = createPod(t);
    const main = await running(pod, 'main');
    const thaw = freeze(main);
    let error;
    while (!error) await once(dial(t, pod, 'main'), 'connect').catch((refusal) => (error = refusal));
    t.equal(error.code, 'EAGAIN');
    t.equal((await pod.run(['wait', 'main:ready', '--timeout', '0'])).code, 0);
    t.matchStrict(await pod.wrap('main', [], ['true']).done, { code: 125, stderr: 'held by a live wrapper' });
    thaw();
    t.equal(await finish(main), 0);
  },
);

function writeTo(socket, text) {
  socket.write(text);
  return socket;
}
