import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { bury, endOf, endpoint, finish, pair, running } from '../support/peers.js';
import { createPod, epitaph, needsNamespaces, until } from '../support/pod.js';

const REPORT = `exec:sh -c 'echo "event $EPITAPH_EVENT_NAME $EPITAPH_EVENT_EXIT_CODE $EPITAPH_EVENT_REASON"'`;
const events = (wrapper) => wrapper.stderr.match(/(?<=^event ).*/gm) ?? [];

t.test('--post-stop runs on every exit', async (t) => {
  const cases = {
    '5 Exited': ['sh', '-c', 'exit 5'],
    '127 NeverStarted': ['no-such-command'],
    '124 NeverStarted': ['--birth-deps', 'db', '--birth-timeout', '0', 'true'],
    '2 NeverStarted': ['--grace-period', 'soon', 'true'],
    '125 NeverStarted': ['--graveyard', '/dev/null/graveyard', 'true'],
  };
  for (const [expected, args] of Object.entries(cases)) {
    const result = await createPod(t).run(['--name', 'app', '--post-stop', REPORT, ...args]);
    t.strictSame([events(result), result.stdout, result.code], [[`app ${expected}`], '', parseInt(expected)]);
  }
});

t.test('the outcome is published before --post-stop, and Died after it', async (t) => {
  const quit = await endpoint(t);
  const pod = createPod(t);
  const app = pod.wrap('app', ['--post-stop', quit.url], ['sh', '-c', 'exit 4']);
  const request = await quit.request();
  const { ExitCode, Reason, Died } = pod.tombstone('app');
  t.strictSame([ExitCode, Reason, Died], [4, 'Exited', undefined]);
  request.answer(500);
  t.matchStrict(await app.done, { code: 4, stderr: /warning: --post-stop .* failed: HTTP 500/ });
  t.strictSame(endOf(pod, 'app'), ['Exited', 4, 4]);
});

t.test('hooks run in order, one a line of the variable, and a hung one is ended', async (t) => {
  const env = {
    EPITAPH_POST_STOP: 'exec:echo event a,b\r\n\nexec:sleep 999\nexec:echo event c',
    EPITAPH_ACTION_TIMEOUT: '2',
  };
  const result = await createPod(t).run(['true'], { env });
  t.strictSame([result.code, events(result)], [0, ['a,b', 'c']]);
  t.matchStrict(result.stderr, 'exec:sleep failed: timed out after 2s');
});

t.test("a hook gets the app's environment, and no shell reads its words", async (t) => {
  const pod = createPod(t);
  const hooks = ['--post-stop', 'exec:env', '--post-stop', 'exec:echo $(touch x) `touch x` $APP; touch x > x'];
  const { stderr } = await pod.run([...hooks, 'true'], { env: { APP: 'mine', EPITAPH_GRACE_PERIOD: '1s' } });
  t.matchStrict(stderr, /^APP=mine$/m);
  t.notMatch(stderr, 'EPITAPH_GRACE_PERIOD');
  t.matchStrict(stderr, '$(touch x) `touch x` $APP; touch x > x\n');
  t.notOk(existsSync(join(pod.dir, 'x')));
});

t.test('--on-peer-exit runs once for each peer that ends, a dependency or not', async (t) => {
  const pod = createPod(t);
  await pod.wrap('before', [], ['true']).done;
  bury(pod, 'notes.txt', 'not a tombstone');
  const watcher = await running(pod, 'watcher', ['--on-peer-exit', REPORT]);
  await pod.wrap('failing', [], ['sh', '-c', 'exit 3']).done;
  await (await running(pod, 'killed')).destroy();
  await watcher.logs('event killed');
  bury(pod, 'old', 'Died: "2026-12-25T06:11:09.16098273Z"\nExitCode: -1\n');
  await finish(watcher);
  t.strictSame(events(watcher).sort(), ['before 0 Exited', 'failing 3 Exited', 'killed 137 Lost', 'old -1 Exited']);
  t.notMatch(watcher.stderr, 'warning');
});

t.test('the end that releases a wrapper gets its hook too, before --post-stop', async (t) => {
  const { main, side } = await pair(t, ['--death-deps', 'main', '--on-peer-exit', REPORT, '--post-stop', REPORT]);
  await finish(main, 2);
  await side.done;
  t.strictSame(events(side), ['main 2 Exited', 'side 0 Released']);
});

t.test('nothing that a hook started outlives the wrapper', needsNamespaces, async (t) => {
  const hook = `exec:sh -c 'sleep 999 & echo $! >>pids; echo $$ >>pids; exec sleep 999'`;
  const daemon = `exec:sh -c 'sleep 999 >/dev/null 2>&1 & echo $! >>pids'`;
  const script = `
    "$@" --name peer true
    "$@" --name app --action-timeout 2s --on-peer-exit "$HOOK" --on-peer-exit "$HOOK" --on-peer-exit "$HOOK" --post-stop "$DAEMON" true
    for pid in $(cat pids); do while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.01; done; echo ended; done`;
  const env = { HOOK: hook, DAEMON: daemon };
  const { stdout } = await createPod(t).spawn(['sh', '-c', script, 'sh', ...epitaph], { env, isolated: true }).done;
  t.matchStrict(stdout, /^(ended\n){3,}$/);
});

t.test('a second TERM cuts --post-stop short, and Died is written', async (t) => {
  const pod = createPod(t);
  const hooks = ['--post-stop', `exec:sh -c 'echo began; exec sleep 999'`, '--post-stop', REPORT];
  const app = pod.wrap('app', [...hooks, '--action-timeout', 'never'], ['sh', '-c', 'exit 4']);
  await app.logs('began');
  app.signal('SIGTERM');
  await app.logs('letting the hooks finish');
  t.equal(endOf(pod, 'app'), 'no Died');
  // One that comes at once is taken for the same TERM, delivered twice.
  await until(() => app.ended || app.signal('SIGTERM'));
  t.strictSame([await app.code, endOf(pod, 'app'), events(app)], [4, ['Exited', 4, 4], []]);
});
