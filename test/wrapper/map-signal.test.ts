import t from 'tap';
import { endOf, finish, pair, running, signalsOf } from '../support/peers.js';
import { createPod } from '../support/pod.js';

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
  t.strictSame(await signalsOf(app), ['USR1']);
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
  t.strictSame(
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
  t.strictSame(await signalsOf(side), []);
  await finish(main);
  t.matchStrict(await side.done, { stdout: /^up\nWINCH\nTERM\n$/ });
});
