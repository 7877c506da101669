import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { endOf, endpoint, finish, running, signalsOf } from '../support/peers.js';
import { createPod } from '../support/pod.js';

t.jobs = 3;

/** An app that is healthy for as long as a file exists. */
async function checked(t, flags, options) {
  const pod = createPod(t);
  const file = join(pod.dir, 'well');
  const health = { fall: () => rmSync(file), recover: () => writeFileSync(file, '') };
  health.recover();
  const app = await running(pod, 'app', ['--health', `file://${file}`, '--health-interval', '20ms', ...flags], options);
  return { pod, app, ...health };
}

t.test('an unhealthy child is stopped and has failed, even with 0, and a vital dependent reacts', async (t) => {
  const { pod, app, fall } = await checked(t, ['--forgive', 'always'], { exitOn: ['TERM=0'] });
  const job = await running(pod, 'job', ['--vital-deps', 'app']);
  fall();
  t.matchStrict(await app.done, {
    code: 125,
    stderr: /check 1 of 3 failed[^]*2 of 3[^]*stopping the child: it is unhealthy: file:.*ENOENT/,
  });
  t.strictSame(endOf(pod, 'app'), ['Interrupted', 125, 0]);
  t.equal(await job.code, 143);
});

t.test('--restart on-failure applies, up to its limit', async (t) => {
  const { pod, app, fall } = await checked(t, ['--restart', 'on-failure', '--max-restarts', '1'], {
    exitOn: ['TERM=0'],
  });
  fall();
  t.matchStrict(await app.done, { stderr: /restarting the child[^]*limit of 1/ });
  t.hasStrict(pod.tombstone('app'), { Reason: 'Interrupted', Restarts: 1 });
});

t.test('with report it is not ready until a check passes, and status and wait say why', async (t) => {
  const { pod, app, fall, recover } = await checked(t, ['--on-unhealthy', 'report']);
  t.equal((await pod.run(['wait', 'app', '--timeout', '0'])).code, 0);
  fall();
  t.equal((await pod.has('app', 'Unhealthy')).Ready, undefined, 'which is all that a reader looks at');
  t.matchStrict(await pod.run(['wait', 'app', '--timeout', '0']), { code: 124, stderr: /it is unhealthy: .*ENOENT/ });
  t.matchStrict((await pod.run(['status'])).stdout, /app +unhealthy[^]*app is unhealthy: file:.*ENOENT/);
  t.matchStrict(JSON.parse((await pod.run(['status', '--json'])).stdout), [
    { state: 'started', healthError: /ENOENT/ },
  ]);
  recover();
  t.equal((await pod.run(['wait', 'app'])).code, 0);
  t.strictSame(await signalsOf(app), []);
  t.equal(await finish(app), 0);
});

t.test('only failures in a row count, checks begin when it is ready, and they pause during a stop', async (t) => {
  const pod = createPod(t);
  const server = await endpoint(t);
  const flags = [
    '--health',
    server.url,
    '--health-interval',
    '1ms',
    '--health-failures',
    '2',
    '--ready',
    `file://${pod.dir}/ready`,
  ];
  const app = await running(pod, 'app', flags, { exitOn: [] });
  t.strictSame([await signalsOf(app), server.requests.length], [[], 0]);
  writeFileSync(join(pod.dir, 'ready'), '');
  for (const [index, status] of [500, 200, 500, 200].entries()) (await server.request(index)).answer(status);
  await server.request(4);
  app.signal('SIGTERM');
  await pod.has('app', 'Stopping');
  server.requests[4].answer(500);
  t.equal(await finish(app), 0);
  t.equal(server.requests.length, 5);
  t.notMatch(app.stderr, 'unhealthy');
});

t.test('a frozen server fails its check by timing out', async (t) => {
  const { url } = await endpoint(t);
  const flags = ['--health', url, '--health-interval', '1ms', '--health-failures', '1'];
  t.matchStrict(await createPod(t).wrap('app', flags, ['sleep', '999']).done, {
    code: 143,
    stderr: 'timed out after 2s',
  });
});

t.test('it has still failed if a TERM calls its restart off', async (t) => {
  const pod = createPod(t);
  const flags = [
    '--health',
    'file:///never',
    '--health-interval',
    '100ms',
    '--health-failures',
    '1',
    '--ready',
    'file:///dev/null',
  ];
  const script = 'trap "exit 0" TERM; sleep 999 & wait';
  const app = pod.wrap(
    'app',
    [...flags, '--restart', 'on-failure', '--max-restarts', 'unlimited'],
    ['sh', '-c', script],
  );
  await app.logs('restarting the child in 3.2s');
  app.signal('SIGTERM');
  await app.done;
  t.equal(pod.tombstone('app').Reason, 'Interrupted');
  t.not(await app.code, 0);
});
