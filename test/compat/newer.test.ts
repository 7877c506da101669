// What the released version makes of features that came after it.
import { rmSync } from 'node:fs';
import t from 'tap';
import { supervisorOf } from '../fixtures/peers.js';
import { needs, needsInit, until } from '../fixtures/pod.js';
import { createMixedPod, current, released } from './fixtures/versions.js';

t.jobs = 3;

t.test('a released wrapper takes an unhealthy one for not ready, until it is healthy again', async (t) => {
  const pod = createMixedPod(t);
  const health = ['--health', pod.file('well'), '--health-interval', '20ms', '--on-unhealthy', 'report'];
  pod.touch('well');
  await pod.running(current, 'db', health);
  t.has(await pod.run(released, ['wait', 'db']), { code: 0 });

  rmSync(pod.path('well'));
  await pod.has('db', 'Unhealthy');
  t.has(await pod.run(released, ['wait', 'db', '--timeout', '0']), { code: 124 });
  t.match(JSON.parse((await pod.run(released, ['status', '--json'])).stdout), [{ name: 'db', state: 'started' }]);

  const job = pod.wrap(released, 'job', ['--birth-deps', 'db'], ['test', '-e', 'well']);
  await pod.has('job', 'WaitingFor');
  pod.touch('well');
  t.equal(await job.code, 0);
});

t.test('a released wrapper does not take one whose supervisor is replaced for lost', needs(needsInit), async (t) => {
  const pod = createMixedPod(t);
  const job = await pod.running(current, 'job');
  const helper = await pod.running(released, 'helper', ['--death-deps', 'job']);
  const client = await pod.running(released, 'client', ['--vital-deps', 'job:failed']);

  const { Revision } = pod.tombstone('job');
  process.kill(supervisorOf(job), 'SIGKILL');
  t.has(
    await pod.run(released, ['wait', 'job:exited', '--timeout', '0']),
    { code: 124 },
    'nor does one that comes now',
  );
  await until(() => pod.tombstone('job').Revision > Revision);
  t.notOk(pod.tombstone('helper').Stopping);

  job.tell('0');
  t.strictSame([await job.code, await helper.code], [0, 0]);
  t.match(pod.tombstone('helper').Message, /job ended with 0/, 'it saw the real end');
  client.tell('7');
  t.equal(await client.code, 7);
});

t.test('a released wrapper cannot be restarted, is told apart in one line, and runs on', async (t) => {
  const pod = createMixedPod(t);
  const db = await pod.running(released, 'db');
  t.match(await pod.run(current, ['restart', 'db']), {
    code: 1,
    stderr: /^[^\n]*cannot restart db: [^\n]*an epitaph from before restarts\n$/,
  });
  db.tell('7');
  t.has(await db.done, { code: 7, stdout: 'up\n' });
});
