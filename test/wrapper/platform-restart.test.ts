import t from 'tap';
import { DEBUG, KUBERNETES, running } from '../support/peers.js';
import { createPod } from '../support/pod.js';

t.jobs = 3;

for (const [restart, code, flags, waits] of [
  ['always', 3, [], true],
  ['on-failure', 3, [], true],
  ['on-failure', 0, [], false],
  ['no', 3, ['--release-on', 'never'], false],
  [undefined, 3, [], false],
  [undefined, 3, ['--release-on', 'never'], true],
]) {
  t.test(
    `a peer with ${restart} ends with ${code}: a dependent ${flags.join(' ')} ${waits ? 'waits' : 'fails'}`,
    async (t) => {
      const pod = createPod(t);
      // Or the second db would open a new run.
      await running(pod, 'bystander');
      const told = restart ? ['--platform-restart', restart] : [];
      await pod.wrap('db', [...told, '--ready', 'file:///never'], ['sh', '-c', `exit ${code}`]).done;
      t.equal(pod.tombstone('db').PlatformRestart, restart);
      // Outside a declared run that end would be old, and the app would always wait.
      const app = pod.wrap('app', ['--birth-deps', 'db', '--birth-timeout', 'never', ...flags], ['true'], {
        env: KUBERNETES,
      });
      if (waits) {
        await app.logs('waiting for db:ready');
        await running(pod, 'db', told);
      }
      t.equal(await app.code, waits ? 0 : 125);
    },
  );
}

t.test('a wrapper that is killed counts as failed', async (t) => {
  const pod = createPod(t);
  await (await running(pod, 'db', ['--platform-restart', 'on-failure'])).destroy();
  // Its supervisor holds the lifeline open for a moment longer.
  await pod.run(['wait', 'db:exited']);
  const { code, stderr } = await pod.wrap('app', ['--birth-deps', 'db', '--birth-timeout', '1ms'], ['true'], {
    env: KUBERNETES,
  }).done;
  t.equal(code, 124);
  t.matchStrict(stderr, 'raise --birth-timeout on app');
});

t.test('a sidecar stays for a code that is retried, and leaves after any other', async (t) => {
  const pod = createPod(t);
  const roles = ['--keystones', 'job', '--sidecars', 'proxy'];
  const proxy = await running(pod, 'proxy', [...roles, ...DEBUG]);
  const attempt = (code) =>
    pod.wrap('job', [...roles, '--platform-restart', '7, 40-45'], ['sh', '-c', `exit ${code}`]).code;
  t.equal(await attempt(42), 42);
  await proxy.logs('job ended with 42');
  t.equal(await attempt(3), 3, 'the retry finds the proxy ready');
  t.matchStrict(await proxy.done, { code: 0, stderr: 'stopping the child: job ended with 3' });
  t.matchStrict(await pod.run(['--platform-restart', '9-1', 'true']), { code: 2, stderr: 'such as 42,100-110' });
});
