import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { inject, Namespace } from '../../support/e2e/cluster.js';
import { attempt, eventually, example, executable, run } from '../../support/e2e/engines.js';
import { needsCluster } from '../../support/e2e/prepare.js';
import { createPod } from '../../support/pod.js';
import { STEERED, UNDO } from '../../support/undo.js';

t.setTimeout(0);
const { skip } = await needsCluster('epitaph', 'redis');
const PODS = ['db-0', 'db-1', 'db-2'];

t.test('three replicas of Redis under writes', { skip }, async (t) => {
  const namespace = await Namespace.create(t);
  await namespace.apply(await inject(readFileSync(example('snapshot/redis.yaml'))));
  await namespace.kubectl('rollout', 'status', 'statefulset/db');
  const here = createPod(t);
  const selecting = ['--selector=app=db', ...namespace.scope];
  const notify = (...args) => here.start([...UNDO, ...selecting, ...args], { env: process.env });
  const counts = (pods = PODS) =>
    Promise.all(
      pods.map(async (pod) =>
        Number(await namespace.kubectl('exec', pod, '-c', 'redis', '--', 'redis-cli', 'get', 'orders')),
      ),
    );
  const writesGoOn = async (pods = PODS) => {
    const before = await counts(pods);
    await eventually('more writes', async () => (await counts(pods)).every((count, place) => count > before[place]));
  };
  const thawsIn = async (pod) => (await namespace.logs(pod, 'redis')).split('ran notifier thaw').length - 1;
  await writesGoOn();

  await t.test('the copy restores, with every write from before the freeze', async (t) => {
    const copy = [example('snapshot/copy-files.sh'), 'backup', ...namespace.scope];
    const caller = notify('--json', '--', 'sh', '-ec', 'echo begun; read go; exec "$@"', 'sh', ...copy);
    await caller.logs('begun');
    const frozenAt = await counts();
    caller.tell('go');
    const { code, stdout, stderr } = await caller.done;
    t.equal(code, 0, stderr);
    const uids = new Map((await namespace.pods('app=db')).map(({ metadata }) => [metadata.name, metadata.uid]));
    t.strictSame(
      JSON.parse(stdout).map(({ pod, uid, container, output, undo }) => [pod, uid, container, output, undo.output]),
      PODS.map((pod) => [pod, uids.get(pod), 'redis', 'OK\n', 'OK\n']),
    );
    await writesGoOn();
    for (const [place, pod] of PODS.entries()) {
      const socket = join(here.dir, `${pod}.sock`);
      const options = ['--port', '0', '--unixsocket', socket, '--appendonly', 'yes', '--aof-load-truncated', 'no'];
      await here.spawn(['redis-server', '--dir', `backup/${pod}`, ...options]).prints(/ready to accept/i);
      t.equal(Number((await run('redis-cli', ['-s', socket, 'get', 'orders'])).stdout), frozenAt[place]);
    }
  });

  await t.test('a caller that is killed half way leaves no pod frozen', async (t) => {
    const caller = notify(...STEERED);
    await caller.logs('begun');
    const { stdout } = await attempt(executable, ['status', ...selecting]);
    t.matchStrict(stdout, 'db-2: redis has yet to run the undo thaw');
    await caller.destroy();
    await writesGoOn();
    await eventually('the log', async () => (await Promise.all(PODS.map(thawsIn))).every((count) => count >= 2));
    t.strictSame(await Promise.all(PODS.map(thawsIn)), [2, 2, 2]);
  });

  await t.test('a pod that is deleted half way is thawed first, and fails the whole', async (t) => {
    const caller = notify(...STEERED);
    await caller.logs('begun');
    await namespace.deleteAndKeep('db-1');
    t.matchStrict(await caller.done, { code: 1, stderr: /stopping the command: in db-1, redis runs the undo early/ });
    await writesGoOn(['db-0', 'db-2']);
    t.matchStrict(await notify('--', 'true').done, { code: 1, stderr: /\ndb-1 .* Terminating: / });
    await namespace.letGo('db-1');
  });
});
