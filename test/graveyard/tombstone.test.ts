import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { bury, DEBUG, endOf, finish, freeze, readOnly, running, signalsOf } from '../support/peers.js';
import { createPod, epitaph, needsNamespaces } from '../support/pod.js';

const DIED = 'Died: "2026-12-25T06:11:09.16098273Z"\nExitCode: 0\n';

t.test('a tombstone is flat YAML that everyone can read, and all else is hidden', async (t) => {
  const pod = createPod(t);
  const app = pod.spawn(['sh', '-c', 'umask 077; exec "$@"', 'sh', ...epitaph, '--name', 'app', 'cat']);
  await pod.has('app', 'Born');
  t.strictSame(
    readdirSync(pod.graveyard).filter((file) => !file.startsWith('.')),
    ['app'],
  );
  app.process.stdin.end();
  await app.done;
  const path = join(pod.graveyard, 'app');
  t.equal(statSync(path).mode & 0o777, 0o644);
  t.matchStrict(readFileSync(path, 'utf8'), /^Born: "\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"$/m);
  t.hasStrict(pod.tombstone('app'), { Format: 1, Reason: 'Exited', ExitCode: 0, ChildExitCode: 0 });
  t.strictSame(readdirSync(pod.graveyard, { recursive: true }).sort(), ['.epitaph', 'app'], 'nothing piles up');
});

t.test('a reader never sees half a tombstone', async (t) => {
  const pod = createPod(t);
  const app = pod.wrap('app', ['--restart', 'always', '--max-restarts', '3'], ['sh', '-c', 'read line']);
  await pod.has('app', 'Format');
  const seen = new Set();
  for (let text = ''; !text.includes('Died'); seen.add(text)) {
    text = readFileSync(join(pod.graveyard, 'app'), 'utf8');
    // Each version lets one child end, so that the wrapper cannot be over before it is read.
    if (!seen.has(text)) app.tell('');
  }
  t.ok(seen.size > 2);
  t.strictSame(
    [...seen].filter((text) => !/^Format: 1\n[^]*Appeared: [^]*\n$/.test(text)),
    [],
  );
  await app.done;
});

t.test('a missing graveyard is made, and a plain init makes none', async (t) => {
  const pod = createPod(t);
  const graveyard = join(pod.dir, 'a/b');
  await pod.run(['--graveyard', graveyard, 'true']);
  t.notOk(existsSync(graveyard));
  await pod.run(['--graveyard', 'a/b', '--name', 'app', 'true']);
  t.ok(existsSync(join(graveyard, 'app')));
});

t.test('a graveyard made in a folder such as /tmp is not open to everyone', async (t) => {
  const pod = createPod(t);
  chmodSync(pod.dir, 0o1777);
  await pod.run(['--graveyard', 'new', '--name', 'app', 'true']);
  t.equal(statSync(join(pod.dir, 'new')).mode & 0o7777, 0o755);
});

t.test('a read-only graveyard fails before any start, and names the uid and the fix', needsNamespaces, async (t) => {
  const pod = createPod(t);
  const { code, stdout, stderr } = await pod.spawn([...readOnly(pod), ...epitaph, '--name', 'app', 'echo', 'ran']).done;
  t.strictSame([code, stdout], [125, '']);
  t.matchStrict(stderr, /^epitaph\[app\]: error: cannot write .* as uid 0 \(EROFS\): mount a writable volume there\n$/);
});

t.test('a file that is no tombstone is no news, with one warning', async (t) => {
  const spoilers = {
    empty: (pod) => bury(pod, 'main', ''),
    torn: (pod) => bury(pod, 'main', DIED.slice(0, 20)),
    mistyped: (pod) => bury(pod, 'main', 'Died: soon\nExitCode: 0\n'),
    oversized: (pod) => bury(pod, 'main', `${DIED}#${'x'.repeat(65536)}\n`),
    fifo: (pod) => execFileSync('mkfifo', [join(pod.graveyard, 'main')]),
    directory: (pod) => mkdirSync(join(pod.graveyard, 'main')),
  };
  for (const [kind, spoil] of Object.entries(spoilers)) {
    const pod = createPod(t);
    spoil(pod);
    const side = await running(pod, 'side', ['--death-deps', 'main,other']);
    t.strictSame(await signalsOf(side), [], kind);
    bury(pod, 'other', DIED);
    t.equal((await side.done).stderr.match(/warning: ignoring/g).length, 1, kind);
  }
});

t.test('any flat YAML will do, and unknown keys are ignored', async (t) => {
  const pod = createPod(t);
  bury(
    pod,
    'main',
    "\ufeff---\r\nDied: 2026-03-01T10:00:09Z # by hand\r\nExitCode:   0\r\nColour: 'blue'\r\nFormat: 7\r\n",
  );
  t.equal((await pod.run(['wait', 'main:succeeded', '--timeout', '0'])).code, 0);
});

t.test('a name that a live wrapper holds is refused, and that wrapper is left alone', async (t) => {
  const pod = createPod(t);
  const first = await running(pod, 'app');
  const snapshot = () => [readdirSync(pod.graveyard, { recursive: true }), pod.tombstone('app')];
  const before = snapshot();
  const second = await pod.wrap('app', ['--post-stop', 'exec:echo hook'], ['echo', 'ran']).done;
  t.strictSame([second.code, second.stdout], [125, '']);
  t.matchStrict(second.stderr, /^[^\n]*the name app is held by a live wrapper[^\n]*\n$/);
  t.equal(await pod.wrap('app', ['--forgive', 'nobody'], ['true']).code, 2);
  t.strictSame(snapshot(), before);
  t.equal(await finish(first), 0);
});

t.test('of wrappers that start together under one name, one gets it', async (t) => {
  const pod = createPod(t);
  await (await running(pod, 'app')).destroy();
  // Its supervisor holds the name for a moment longer.
  await pod.run(['wait', 'app:exited']);
  const rivals = Array.from({ length: 6 }, () => pod.wrap('app', [], ['cat']));
  const refused = new Set();
  await new Promise((resolve) => {
    for (const rival of rivals) rival.code.then((code) => code === 125 && refused.add(rival).size === 5 && resolve());
  });
  const winner = rivals.find((rival) => !refused.has(rival));
  winner.process.stdin.end();
  t.equal(await winner.code, 0);
  t.strictSame(endOf(pod, 'app'), ['Exited', 0, 0]);
});

t.test('a quick restart cannot hide an end from a running dependent', async (t) => {
  const pod = createPod(t);
  await running(pod, 'keeps-the-run-open');
  const side = await running(pod, 'side', ['--death-deps', 'main:failed', ...DEBUG]);
  const thaw = freeze(side);
  await pod.wrap('main', [], ['false']).done;
  await running(pod, 'main');
  thaw();
  t.matchStrict(await side.done, { code: 0, stderr: 'main ended with 1' });
  const late = await running(pod, 'late', ['--death-deps', 'main']);
  t.strictSame(await signalsOf(late), [], 'to a wrapper that starts later, it is history');
});
