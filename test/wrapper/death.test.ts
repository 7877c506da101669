import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { codesOfJointStarts } from '../support/joint-starts.js';
import { DEBUG, endOf, finish, pair, running, SERVES, signalsOf } from '../support/peers.js';
import { actor, createPod } from '../support/pod.js';

t.jobs = 2;

t.test('main ended before side started', async (t) => {
  const pod = createPod(t);
  await pod.wrap('main', [], ['true']).done;
  t.equal(await pod.wrap('side', SERVES, ['sleep', '999']).code, 0);
  t.strictSame(endOf(pod, 'side'), ['Released', 0, undefined]);
});

t.test('main and side start together, again and again', async (t) => {
  t.strictSame(await codesOfJointStarts(createPod(t), 10), [0]);
});

t.test('a child that dies of the stop signal is forgiven', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  const side = pod.wrap('side', SERVES, ['sleep', '999']);
  await pod.has('side', 'Born');
  t.equal(await finish(main, 7), 7);
  t.equal(await side.code, 0);
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 143]);
  t.strictSame(endOf(pod, 'main'), ['Exited', 7, 7]);
});

t.test('a child that ends by itself keeps its code, even one that looks like a stop', async (t) => {
  for (const code of [3, 143]) {
    const { pod, side } = await pair(t, SERVES);
    t.equal(await finish(side, code), code);
    t.strictSame(endOf(pod, 'side'), ['Exited', code, code]);
  }
});

t.test('--forgive never passes on the code of a released child', async (t) => {
  const { pod, main, side } = await pair(t, [...SERVES, '--forgive', 'never']);
  await finish(main);
  t.equal(await side.code, 143);
  t.strictSame(endOf(pod, 'side'), ['Released', 143, 143]);
});

t.test('--forgive always hides a crash from the platform, but not from peers', async (t) => {
  const { pod, side } = await pair(t, [...SERVES, '--forgive', 'always']);
  t.equal(await finish(side, 3), 0);
  t.strictSame(endOf(pod, 'side'), ['Exited', 0, 3]);
  t.equal((await pod.run(['wait', 'side:succeeded'])).code, 125);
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
    t.strictSame([await app.code, endOf(pod, 'app')], [expected[1], expected]);
    t.equal((await pod.run(['wait', 'app:failed', '--timeout', '0'])).code, 0, 'peers see no success');
  });
}

t.test('one of several is enough, unless --death-mode is all', async (t) => {
  const pod = createPod(t);
  const [a, b] = [await running(pod, 'a'), await running(pod, 'b')];
  const any = await running(pod, 'any', ['--death-deps', 'a,b']);
  const all = await running(pod, 'all', ['--death-deps', 'a,b', '--death-mode', 'all', ...DEBUG]);
  await finish(a);
  t.equal(await any.code, 0);
  await all.logs('a ended');
  t.strictSame(await signalsOf(all), []);
  await finish(b);
  t.equal(await all.code, 0);
});

t.test('NAME:succeeded sits out a failure', async (t) => {
  const { pod, main, side } = await pair(t, ['--death-deps', 'main:succeeded', ...DEBUG]);
  await finish(main, 1);
  await side.logs('main ended with 1');
  t.strictSame(await signalsOf(side), []);
  await pod.wrap('main', [], ['true']).done;
  t.equal(await side.code, 0);
});

t.test('a probe as a death dependency', async (t) => {
  const pod = createPod(t);
  const done = join(pod.dir, 'done');
  const flags = ['--death-deps', `file://${done}`];
  const side = await running(pod, 'side', flags);
  writeFileSync(done, '');
  t.equal(await side.code, 0);
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 143]);
  t.matchStrict(
    await pod.wrap('late', flags, ['echo', 'ran']).done,
    { code: 0, stdout: /^$/ },
    'a late one never starts',
  );
});

t.test('a wrapper with no name watches, and writes nothing', async (t) => {
  const pod = createPod(t);
  const watcher = pod.start([...SERVES, ...actor('TERM=143')]);
  await watcher.prints('up');
  await pod.wrap('main', [], ['true']).done;
  t.equal(await watcher.code, 0);
  t.strictSame(
    JSON.parse((await pod.run(['status', '--json'])).stdout).map(({ name }) => name),
    ['main'],
  );
});

t.test('a child that ends just as it is signalled causes no complaint', async (t) => {
  for (let round = 0; round < 10; round++) {
    const { pod, main, side } = await pair(t, SERVES, { exitOn: [] });
    main.tell('exit 0');
    if (round % 2) await pod.has('main', 'Died');
    side.tell('exit 3');
    const { code, stderr } = await side.done;
    t.notMatch(stderr, /warning|error/);
    t.strictSame(endOf(pod, 'side'), code === 0 ? ['Released', 0, 3] : ['Exited', 3, 3]);
  }
});

t.test('a peer that does not appear is warned of', async (t) => {
  const side = await running(createPod(t), 'side', ['--death-deps', 'mian']);
  await side.logs('warning: mian has not appeared');
  t.strictSame(await signalsOf(side), []);
});

t.test('--appear-timeout fails the wrapper, unless the peer has appeared', async (t) => {
  const pod = createPod(t);
  await running(pod, 'main');
  const content = await running(pod, 'content', [...SERVES, '--appear-timeout', '1ms']);
  const result = await pod.wrap('side', ['--death-deps', 'mian', '--appear-timeout', '300ms'], ['sleep', '999']).done;
  t.matchStrict(result, { code: 124, stderr: 'mian did not appear within 300ms' });
  t.equal(pod.tombstone('side').ExitCode, 124);
  t.strictSame(await signalsOf(content), []);
});

t.test('a name that every JavaScript object has is a name like any other', async (t) => {
  const pod = createPod(t);
  const side = await running(pod, 'toString', ['--death-deps', 'constructor']);
  await pod.wrap('constructor', [], ['true']).done;
  t.equal(await side.code, 0);
});
