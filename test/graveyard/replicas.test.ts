import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { withHostname } from '../support/namespaces.js';
import { bury, DEBUG, finish, running, signalsOf } from '../support/peers.js';
import { actor, createPod, epitaph, needs, needsNamespaces } from '../support/pod.js';

t.jobs = 3;
const REPLICAS = ['--replicas', 'yes'];

/** Copies that start all at once. */
async function copies(pod, count, flags = []) {
  const all = Array.from({ length: count }, () => pod.wrap('worker', [...REPLICAS, ...flags], actor('TERM=143')));
  await Promise.all(all.map((copy) => copy.prints('up')));
  await Promise.all(all.map((_, index) => pod.has(index === 0 ? 'worker' : `worker.${index + 1}`, 'Ready')));
  return all;
}

const holds = async (pod, condition) => (await pod.run(['wait', `worker:${condition}`, '--timeout', '0'])).code === 0;

t.test('a name is ready while one copy is, has exited when all have, and has succeeded only if all have', async (t) => {
  const pod = createPod(t);
  await running(pod, 'keeps-the-run-open');
  const [a, b, c] = await copies(pod, 3);
  await Promise.all([finish(a, 0), finish(b, 3)]);
  t.strictSame([await holds(pod, 'ready'), await holds(pod, 'exited')], [true, false]);
  await finish(c, 0);
  t.strictSame(
    [await holds(pod, 'exited'), await holds(pod, 'succeeded'), await holds(pod, 'failed')],
    [true, false, true],
  );
  for (const copy of await copies(pod, 3)) await finish(copy, 0);
  t.ok(await holds(pod, 'succeeded'), 'and the next copies take the same places');
});

t.test('a copy of a keystone is a keystone, even one that comes later or is killed', async (t) => {
  const pod = createPod(t);
  const roles = ['--keystones', 'worker', '--sidecars', 'proxy'];
  const proxy = await running(pod, 'proxy', [...roles, ...DEBUG]);
  const first = await running(pod, 'worker', [...roles, ...REPLICAS]);
  const second = await running(pod, 'worker', [...roles, ...REPLICAS]);
  t.ok(await second.logs('this one is worker.2'));
  await finish(first);
  t.strictSame([await holds(pod, 'exited'), await signalsOf(proxy)], [false, []]);
  await second.destroy();
  t.matchStrict(await proxy.done, { code: 0, stderr: 'worker was lost' });
});

t.test('status lists each copy, and notify, restart and stop reach all', async (t) => {
  const pod = createPod(t);
  const all = await copies(pod, 3, ['--notifier', 'reload=signal:HUP']);
  const names = async (...args) =>
    JSON.parse((await pod.run([...args, '--json'])).stdout)
      .map(({ name }) => name)
      .sort();
  t.strictSame(await names('status'), ['worker', 'worker.2', 'worker.3']);
  t.strictSame(await names('notify', 'reload', '--to', 'worker'), ['worker', 'worker.2', 'worker.3']);
  await Promise.all(all.map((copy) => copy.prints('HUP')));
  t.equal((await pod.run(['restart', 'worker'])).code, 0);
  await Promise.all(all.map((copy) => copy.prints('TERM\nup')));
  t.equal((await pod.run(['stop', 'worker'])).code, 0);
  t.ok(await holds(pod, 'exited'));
});

t.test('a wrapper that is really named worker.2 is no copy', async (t) => {
  const pod = createPod(t);
  await running(pod, 'worker.2');
  const pair = [await running(pod, 'worker', REPLICAS), await running(pod, 'worker', REPLICAS)];
  t.ok(await pair[1].logs('this one is worker.3'));
  for (const copy of pair) await finish(copy);
  t.ok(await holds(pod, 'succeeded'));
});

t.test(
  'a copy does not take the place of one in another container that has only just failed',
  needs(needsNamespaces),
  async (t) => {
    const pod = createPod(t);
    const inContainer = (host, code) =>
      pod.spawn([...withHostname(host), ...epitaph, '--name=worker', ...REPLICAS, 'sh', '-c', `exit ${code}`]).code;
    await inContainer('one', 3);
    // However long the next takes to start, this one has only just appeared.
    bury(
      pod,
      'worker',
      readFileSync(join(pod.graveyard, 'worker'), 'utf8').replace(/Appeared: "\d{4}/, 'Appeared: "2999'),
    );
    await inContainer('two', 0);
    t.ok(await holds(pod, 'failed'));
    await pod.run(['install', '--graveyard', pod.graveyard, '--new-run']);
    await inContainer('three', 0);
    t.equal(pod.tombstone('worker').Host, 'three', 'a new run has all its places free');
  },
);

t.test('a copy that is retried goes back to its own place, so its failure is made good', async (t) => {
  const pod = createPod(t);
  const flags = [...REPLICAS, '--keystones', 'worker', '--sidecars', 'proxy', '--platform-restart', '1-255'];
  const proxy = await running(pod, 'proxy', ['--keystones', 'worker', '--sidecars', 'proxy']);
  const [first, second] = [await running(pod, 'worker', flags), await running(pod, 'worker', flags)];
  await finish(second, 3);
  await finish(first, 0);
  t.matchStrict(await pod.wrap('worker', flags, ['true']).done, { code: 0, stderr: 'this one is worker.2' });
  t.equal(await proxy.code, 0);
});

t.test('a wrapper without --replicas has no copies', async (t) => {
  const pod = createPod(t);
  await running(pod, 'worker');
  t.matchStrict(await pod.wrap('worker', REPLICAS, ['true']).done, { code: 125, stderr: 'give it --replicas yes too' });
});
