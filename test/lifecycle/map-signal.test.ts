import t from 'tap';
import { endOf, finish, pair, running, signalsOf } from '../fixtures/peers.js';
import { createPod } from '../fixtures/pod.js';

t.jobs = 3;

t.test('a signal is passed on as another, or dropped, and mappings do not chain', async (t) => {
  const app = await running(createPod(t), 'app', [
    '--map-signal',
    'HUP=USR1,USR1=USR2',
    '--map-signal',
    'sigalrm=none',
  ]);
  app.signal('SIGALRM');
  app.signal('SIGHUP');
  await app.prints('USR1');
  t.same(await signalsOf(app), ['USR1']);
  app.signal('SIGUSR1');
  t.ok(await app.prints('USR2'));
});

t.test('a TERM that is mapped still asks for a stop, and so does our own stop', async (t) => {
  const { pod, main, side } = await pair(t, ['--death-deps', 'main', '--map-signal', 'TERM=QUIT'], {
    exitOn: ['QUIT=0'],
  });
  const other = await running(pod, 'other', ['--map-signal', 'TERM=QUIT'], { exitOn: ['QUIT=0'] });
  other.signal('SIGTERM');
  await finish(main);
  await Promise.all([side.done, other.done]);
  t.same(
    [endOf(pod, 'side'), endOf(pod, 'other')],
    [
      ['Released', 0, 0],
      ['Terminated', 0, 0],
    ],
  );
});

t.test('a signal that is mapped to TERM is held like one, and a TERM that is dropped is not', async (t) => {
  const { main, side } = await pair(t, [
    '--death-deps',
    'main',
    '--on-term',
    'hold',
    '--hold-timeout',
    '1h',
    '--map-signal',
    'USR2=TERM,TERM=none',
  ]);
  side.signal('SIGTERM');
  side.signal('SIGUSR2');
  await side.logs('holding it');
  t.same(await signalsOf(side), []);
  await finish(main);
  t.match(await side.done, { stdout: /^up\nWINCH\nTERM\n$/ });
});

for (const [how, code, expected] of [
  ['after a TERM', 143, ['Terminated', 0, 143]],
  ['after a TERM', 1, ['Terminated', 1, 1]],
  ['by itself', 143, ['Exited', 143, 143]],
]) {
  t.test(`--forgive terminated, and the child ends with ${code} ${how}`, async (t) => {
    const pod = createPod(t);
    const app = await running(pod, 'app', ['--forgive', 'terminated'], { exitOn: [`TERM=${code}`] });
    if (how === 'by itself') app.tell(`exit ${code}`);
    else app.signal('SIGTERM');
    t.same([await app.code, endOf(pod, 'app')], [expected[1], expected]);
    t.equal((await pod.run(['wait', 'app:failed', '--timeout', '0'])).code, 0, 'peers see no success');
  });
}
