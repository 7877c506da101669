import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { withMounts } from '../support/namespaces.js';
import { finish, pair } from '../support/peers.js';
import { createPod, epitaph, needsNamespaces } from '../support/pod.js';

t.test('a stop and a failure are logged with why, routine is not, and nothing goes to stdout', async (t) => {
  const { main, side } = await pair(t, ['--death-deps', 'main']);
  await finish(main, 3);
  t.hasStrict(await side.done, {
    stdout: 'up\nTERM\n',
    stderr: 'epitaph[side]: stopping the child: main ended with 3\n',
  });
  t.equal(main.stderr, 'epitaph[main]: the child exited with 3\n');
});

t.test('JSON lines', async (t) => {
  const { stderr } = await createPod(t).wrap('app', ['--log-format', 'json'], ['no "such"\ncommand']).done;
  t.matchStrict(JSON.parse(stderr), { time: /Z$/, level: 'error', name: 'app', message: /not found/ });
});

t.test('levels', async (t) => {
  const pod = createPod(t);
  t.equal((await pod.run(['--log-level', 'warn', 'true'])).stderr, '');
  t.equal((await pod.run(['--log-level', 'silent', 'no-such-command'])).stderr, '');
  t.matchStrict((await pod.run(['--log-level', 'silent', '--forgive', 'all', 'true'])).stderr, 'bad value');
});

t.test('secrets reach neither the log nor the tombstone', async (t) => {
  const pod = createPod(t);
  const url = 'http://user:hunter2@127.0.0.1:1/ready?token=hunter2';
  const cases = [
    ['--birth-deps', url, '--birth-timeout', '0', '--post-stop', url],
    ['--ready', 'exec:check --password hunter2', '--post-stop', 'exec:false hunter2'],
    ['--birth-deps', url.replace('http', 'ftp')],
  ];
  for (const flags of cases) {
    const { stderr } = await pod.wrap('app', flags, ['true', 'hunter2'], { env: { PASSWORD: 'hunter2' } }).done;
    t.matchStrict(stderr, 'epitaph[app]');
    t.notMatch(stderr + readFileSync(join(pod.graveyard, 'app'), 'utf8'), 'hunter2');
  }
});

t.test("the wrapper's own failures, and only those, go to the termination log", needsNamespaces, async (t) => {
  const pod = createPod(t);
  const log = join(pod.dir, 'termination-log');
  const mountLog =
    'mkdir -p dev && touch dev/null && ln -f "$0" dev/termination-log && mount --bind /dev/null dev/null && mount --rbind dev /dev';
  const inPod = (...args) => pod.spawn([...withMounts(mountLog, log), ...epitaph, ...args]).code;
  writeFileSync(log, '');
  t.equal(await inPod('false'), 1);
  t.equal(readFileSync(log, 'utf8'), '');
  t.equal(await inPod('--birth-deps', 'db', '--birth-timeout', '0', 'true'), 124);
  t.matchStrict(readFileSync(log, 'utf8'), /^epitaph: timed out .* db:ready .*\n$/);
});
