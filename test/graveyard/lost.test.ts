import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { endOf, pair, readOnly, running } from '../support/peers.js';
import { actor, createPod, epitaph, needsNamespaces, needsRoot } from '../support/pod.js';

// Were the lifeline not to work, the heartbeat would pass these tests 30 s later. This is what tells the two apart.
const PROMPTLY = ['--timeout', '20s'];

t.test("main's container is killed: side stops, and main's tombstone is left as it was", needsNamespaces, async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main', [], { isolated: true });
  const side = await running(pod, 'side', ['--death-deps', 'main'], { isolated: true });
  const before = readFileSync(join(pod.graveyard, 'main'), 'utf8');
  await main.destroy();
  t.equal((await pod.run(['wait', 'side:exited', ...PROMPTLY])).code, 0);
  t.matchStrict(await side.done, { code: 0, stderr: 'main was lost' });
  t.equal(readFileSync(join(pod.graveyard, 'main'), 'utf8'), before);
});

t.test('to a later reader a lost peer has failed with 137, and was never ready', async (t) => {
  const { pod, main, side } = await pair(t, ['--death-deps', 'main']);
  await main.destroy();
  await side.done;
  t.equal((await pod.run(['wait', 'main:failed', '--timeout', '0'])).code, 0);
  t.equal((await pod.run(['wait', 'main:ready'])).code, 125);
  t.hasStrict(JSON.parse((await pod.run(['status', '--json'])).stdout)[0], {
    name: 'main',
    state: 'lost',
    exitCode: 137,
  });
});

t.test('a wrapper that is killed during its --post-stop is lost, whatever its outcome was', async (t) => {
  const pod = createPod(t);
  const main = pod.wrap('main', ['--post-stop', 'exec:sleep 9'], ['true']);
  await pod.has('main', 'ExitCode');
  await main.destroy();
  t.equal((await pod.run(['wait', 'main:succeeded', ...PROMPTLY])).code, 125);
});

t.test('on a read-only mount', needsNamespaces, async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  const watcher = pod.spawn([...readOnly(pod), ...epitaph, 'wait', 'main:exited', ...PROMPTLY]);
  await watcher.logs('waiting for');
  await main.destroy();
  t.equal(await watcher.code, 0);
});

t.test('across users, whatever their umask', needsRoot, async (t) => {
  const pod = createPod(t);
  const copy = pod.openToAll();
  const as = (uid, ...args) =>
    pod.spawn(['sh', '-c', 'umask 077; exec "$@"', 'sh', ...copy, '--run-id', 'shared', ...args], { uid, gid: uid });
  const main = as(1001, '--name', 'main', 'cat');
  const side = as(1002, '--name', 'side', '--birth-deps', 'main', '--death-deps', 'main', 'cat');
  await pod.has('.runs/shared/side', 'Born');
  await main.destroy();
  t.equal((await pod.run(['wait', 'side:exited', '--run-id', 'shared', ...PROMPTLY])).code, 0);
  t.equal(await side.code, 0);
});

t.test('in a graveyard whose path has 200 characters, with a name of 63', async (t) => {
  const pod = createPod(t);
  const graveyard = join(pod.dir, 'g'.repeat(199 - pod.dir.length));
  const env = { EPITAPH_GRAVEYARD: graveyard };
  const name = 'n'.repeat(63);
  const main = pod.wrap(name, [], actor(), { env });
  const side = pod.wrap('side', ['--birth-deps', name, '--death-deps', name], actor('TERM=0'), { env });
  await side.prints('up');
  await main.destroy();
  t.equal((await pod.run(['wait', 'side:exited', ...PROMPTLY], { env })).code, 0);
  t.notMatch(main.stderr + side.stderr, 'warning');
});

t.test('the name of a lost wrapper is free, and its successor carries its end', async (t) => {
  const { pod, main } = await pair(t, []);
  await main.destroy();
  await pod.run(['wait', 'main:exited']);
  await pod.wrap('main', [], ['true']).done;
  t.strictSame(endOf(pod, 'main'), ['Exited', 0, 0]);
  t.hasStrict(pod.tombstone('main'), { PreviousReason: 'Lost', PreviousExitCode: 137 });
});
