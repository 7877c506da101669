import { chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { withMounts, withNoInotify } from '../../support/namespaces.js';
import { bury, DEBUG, endOf, finish, pair, running, signalsOf } from '../../support/peers.js';
import {
  actor,
  createPod,
  epitaph,
  needs,
  needsNamespaces,
  needsRoot,
  removeDirectory,
  until,
} from '../../support/pod.js';

t.jobs = 3;

/** A pod whose graveyard is a small file system of its own. */
async function smallPod(t) {
  const pod = createPod(t);
  const mount = 'mount -t tmpfs -o size=128k none "$0" && echo mounted';
  const holder = pod.spawn([...withMounts(mount, pod.graveyard), 'cat']);
  await holder.prints('mounted');
  const graveyard = `/proc/${holder.pid}/root${pod.graveyard}`;
  const env = { EPITAPH_GRAVEYARD: graveyard };
  const start = async (name, flags) => {
    const wrapper = pod.wrap(name, [...flags, '--log-level=debug'], actor('TERM=143'), { env });
    await Promise.all([wrapper.prints('up'), wrapper.logs('started the child')]);
    return wrapper;
  };
  const fill = () => t.throws(() => writeFileSync(join(graveyard, '.hog'), Buffer.alloc(1 << 20)), { code: 'ENOSPC' });
  return { pod, graveyard, env, start, fill };
}

t.test(
  'a full disk at exit changes no code, and even a later reader learns of the end',
  needs(needsNamespaces),
  async (t) => {
    const { pod, env, start, fill } = await smallPod(t);
    const main = await start('main', []);
    const side = await start('side', ['--death-deps', 'main:succeeded']);
    fill();
    t.equal(await finish(main), 0);
    t.equal(await side.code, 0);
    t.equal((await pod.run(['wait', 'main:succeeded', 'side:exited', '--timeout', '0'], { env })).code, 0);
    fill();
    t.matchStrict(await pod.wrap('late', [], ['echo', 'ran'], { env }).done, {
      code: 125,
      stdout: /^$/,
      stderr: 'ENOSPC',
    });
  },
);

t.test('the reserve holds the end of a wrapper that waits for many peers', needs(needsNamespaces), async (t) => {
  const { pod, env, fill } = await smallPod(t);
  const peers = Array.from({ length: 50 }, (_, index) => `payments-service-${index}:ready`);
  const flags = ['--birth-deps', `${peers},gate:succeeded`, '--birth-timeout', 'never'];
  const gate = pod.wrap('gate', ['--platform-restart', 'no', '--log-level=debug'], ['sh', '-c', 'read line; exit 1'], {
    env,
  });
  const job = pod.wrap('job', flags, ['true'], { env });
  await Promise.all([job.logs('waiting for'), gate.logs('started the child')]);
  fill();
  gate.signal('SIGTERM');
  await job.done;
  const tombstone = readFileSync(join(env.EPITAPH_GRAVEYARD, 'job'), 'utf8');
  t.matchStrict(tombstone, /^WaitingFor: .*-49:ready.*^Died: /ms);
});

t.test(
  'when nothing at all can be written, running peers still learn how it ended',
  needs(needsNamespaces),
  async (t) => {
    const { graveyard, start, fill } = await smallPod(t);
    const main = await start('main', []);
    const side = await start('side', ['--death-deps', 'main']);
    // Emptying the reserve leaves the wrapper no blocks of its own.
    writeFileSync(join(graveyard, '.epitaph/main.1.beat'), '');
    fill();
    t.equal(await finish(main, 3), 3);
    t.matchStrict(main.stderr, /warning: cannot write .*ENOSPC/);
    t.matchStrict(await side.done, { code: 0, stderr: 'main ended with 3' });
  },
);

t.test('a keystone that finds the graveyard full still releases its sidecar', needs(needsNamespaces), async (t) => {
  const { pod, graveyard, env, start, fill } = await smallPod(t);
  const roles = ['--keystones', 'job', '--sidecars', 'proxy'];
  const proxy = await start('proxy', roles);
  fill();
  t.equal(await pod.wrap('job', roles, ['true'], { env }).code, 125);
  t.matchStrict(await proxy.done, { code: 0, stderr: 'job ended with 125' });
  t.matchStrict((await pod.run(['status'], { env })).stdout, /job +exited +125/);
  rmSync(join(graveyard, '.hog'));
  t.equal(await pod.wrap('job', [], ['true'], { env }).code, 0);
  t.equal((await pod.run(['wait', 'job:succeeded', '--timeout', '0'], { env })).code, 0, 'until it runs again');
});

t.test('the graveyard is deleted just before the end', async (t) => {
  const { pod, main, side } = await pair(t, ['--death-deps', 'main:succeeded']);
  await removeDirectory(pod.graveyard);
  t.equal(await finish(main), 0);
  t.equal(await side.code, 0);
  t.strictSame(endOf(pod, 'main'), ['Exited', 0, 0]);
});

t.test('the graveyard is deleted and made again', async (t) => {
  const { pod, main, side } = await pair(t, ['--death-deps', 'main']);
  const waiter = pod.wrap('waiter', ['--birth-deps', 'newcomer:succeeded', '--birth-timeout', 'never'], ['true']);
  await waiter.logs('waiting for');
  await removeDirectory(pod.graveyard);
  await pod.wrap('newcomer', [], ['true']).done;
  t.equal(await waiter.code, 0, 'a waiter finds what is written to the new one');
  await pod.has('main', 'Born');
  await until(() => existsSync(join(pod.graveyard, '.main.1.sock')));
  t.strictSame(await signalsOf(side), [], 'nobody is taken for lost');
  const late = await running(pod, 'late', ['--death-deps', 'main']);
  await main.destroy();
  t.equal((await pod.run(['wait', 'side:exited', 'late:exited', '--timeout', '20s'])).code, 0);
  t.equal(await late.code, 0, 'the lifeline is back');
});

for (const limit of ['max_inotify_instances', 'max_inotify_watches']) {
  t.test(`with ${limit} used up, the graveyard is polled`, needs(needsNamespaces), async (t) => {
    const pod = createPod(t);
    const starved = withNoInotify(limit);
    const side = pod.spawn([...starved, ...epitaph, '--death-deps', 'main', ...actor('TERM=1')]);
    const status = pod.spawn([...starved, ...epitaph, 'status', '--watch', '--json']);
    await Promise.all([side.prints('up'), side.logs('so it is polled'), status.prints('[]')]);
    bury(pod, 'main', 'Died: "2026-12-25T06:11:09Z"\nExitCode: 0\n');
    t.equal(await side.code, 0);
    t.equal(side.stderr.match(/so it is polled/g).length, 1);
    await status.prints('"name":"main"');
  });
}

t.test('10,000 unrelated files', async (t) => {
  const pod = createPod(t);
  for (let index = 0; index < 10_000; index++)
    writeFileSync(join(pod.graveyard, `file-${index}`), `unrelated ${index}`);
  const main = await running(pod, 'main');
  const side = await running(pod, 'side', ['--death-deps', 'main', '--on-peer-exit', 'exec:echo hook ran', ...DEBUG]);
  const status = await pod.run(['status', '--json']);
  t.strictSame([JSON.parse(status.stdout).map(({ name }) => name), status.stderr], [['main', 'side'], '']);
  await finish(main);
  const { code, stderr } = await side.done;
  t.strictSame([code, stderr.match(/^hook ran$/gm).length], [0, 1]);
  t.notMatch(stderr, 'file-');
});

t.test('a graveyard that may not be read is not blamed on inotify', needs(needsRoot), async (t) => {
  const pod = createPod(t);
  const copy = pod.openToAll();
  chmodSync(pod.graveyard, 0o700);
  const waiter = pod.spawn([...copy, 'wait', 'db'], { uid: 1001, gid: 1001 });
  t.ok(await waiter.logs(/EACCES.*give uid 1001 permission/));
});
