import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { bury, endOf, finish, pair, readOnly, running, signalsOf } from '../support/peers.js';
import { createPod, epitaph, needs, needsNamespaces } from '../support/pod.js';

t.jobs = 3;

t.test('restart stops the child in the usual way, returns when the next is ready, and is no failure', async (t) => {
  const pod = createPod(t);
  const ready = join(pod.dir, 'ready');
  writeFileSync(ready, '');
  const app = await running(pod, 'app', [
    '--ready',
    `file://${ready}`,
    '--pre-stop',
    'exec:echo hook',
    '--max-restarts',
    '0',
  ]);
  const job = await running(pod, 'job', ['--vital-deps', 'app']);
  await pod.has('app', 'Ready');
  rmSync(ready);
  const restart = pod.start(['restart', 'app']);
  await app.prints('up\nTERM\nup\n');
  t.matchStrict(await pod.run(['wait', 'app', '--timeout', '0']), { code: 124 });
  t.notOk(restart.ended);
  writeFileSync(ready, '');
  t.equal(await restart.code, 0);
  t.matchStrict(app.stderr, /^hook$/m);
  t.strictSame(await signalsOf(job), []);
  t.equal(await finish(app), 0);
  t.hasStrict(pod.tombstone('app'), { Reason: 'Exited', Restarts: 1 });
});

t.test('a death dependency during a restart ends the wrapper, and the restart has failed', async (t) => {
  const { pod, main, side } = await pair(t, ['--death-deps', 'main'], { exitOn: [] });
  const restart = pod.start(['restart', 'side']);
  await side.prints('TERM');
  await finish(main);
  await side.logs('already stopping');
  await finish(side, 9);
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 9]);
  t.matchStrict(await restart.done, { code: 1, stderr: 'its wrapper has ended' });
});

t.test('restart is an action too', async (t) => {
  const pod = createPod(t);
  const app = await running(pod, 'app', ['--notifier', 'again=restart']);
  t.equal((await pod.run(['notify', 'again'])).code, 0);
  t.ok(await app.prints('up\nTERM\nup\n'));
});

t.test('it names what it cannot restart, and can time out', async (t) => {
  const pod = createPod(t);
  await running(pod, 'stubborn', [], { exitOn: [] });
  bury(pod, 'old', 'Born: "2026-12-25T06:11:09Z"\n');
  t.matchStrict(await pod.run(['restart', 'stuborn', 'old']), {
    code: 1,
    stderr: /did you mean stubborn\?\n.*kubexit/,
  });
  t.matchStrict(await pod.run(['restart', 'stubborn', '--timeout', '50ms']), {
    code: 124,
    stderr: 'to be ready again',
  });
});

t.test('it takes write access to the graveyard', needs(needsNamespaces), async (t) => {
  const pod = createPod(t);
  const app = await running(pod, 'app');
  t.matchStrict(await pod.spawn([...readOnly(pod), ...epitaph, 'restart', 'app']).done, {
    code: 1,
    stderr: 'write access',
  });
  t.strictSame(await signalsOf(app), []);
});

t.test('what is left of --pre-stop does not reach the next child', async (t) => {
  const pod = createPod(t);
  const hooks = ['signal:TERM', 'sleep:1h', 'signal:KILL'].flatMap((action) => ['--pre-stop', action]);
  const app = await running(pod, 'app', hooks);
  t.equal((await pod.run(['restart', 'app'])).code, 0);
  await app.logs(/--pre-stop sleep:1h failed: cancelled/);
  await app.prints('TERM\nup');
  t.strictSame(await signalsOf(app), ['TERM']);
});
