import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { endOf, finish, KUBERNETES, running, signalsOf } from '../support/peers.js';
import { actor, createPod } from '../support/pod.js';

t.jobs = 2;
const ROLES = { EPITAPH_KEYSTONES: 'job', EPITAPH_SIDECARS: 'logs,proxy', EPITAPH_LOG_LEVEL: 'debug' };

/** Children that leave only when told to, so that the test sees who is asked when. */
async function startAll(t, names, variables = {}) {
  const pod = createPod(t);
  const env = { ...ROLES, EPITAPH_HOLD_TIMEOUT: 'never', ...variables };
  const wrappers = { pod, env };
  for (const name of names) wrappers[name] = await running(pod, name, [], { env, exitOn: [] });
  return wrappers;
}

t.test('sidecars start in order, and everything else after them', async (t) => {
  const pod = createPod(t);
  const gate = (name) => join(pod.dir, name);
  const start = (name, flags = []) => pod.wrap(name, flags, actor('TERM=0'), { env: ROLES });
  const [job, other] = [start('job'), start('other')];
  const [proxy, logs] = ['proxy', 'logs'].map((name) => start(name, ['--ready', `file://${gate(name)}`]));
  await Promise.all([logs.prints('up'), proxy.logs('logs is started')]);
  t.equal(proxy.stdout, '');
  writeFileSync(gate('logs'), '');
  await Promise.all([job, other].map((wrapper) => wrapper.logs('proxy is started')));
  t.equal(job.stdout + other.stdout, '');
  writeFileSync(gate('proxy'), '');
  await Promise.all([job.prints('up'), other.prints('up')]);
  await finish(job);
  t.strictSame(await Promise.all([other.code, proxy.code, logs.code]), [0, 0, 0]);
});

t.test('the unlisted are released first, then the sidecars in reverse', async (t) => {
  const { logs, proxy, other, job } = await startAll(t, ['logs', 'proxy', 'other', 'job']);
  t.equal(await finish(job, 1), 1);
  await Promise.all([other.prints('TERM'), proxy.logs('other is ')]);
  t.strictSame([await signalsOf(proxy), await signalsOf(logs)], [[], []]);
  t.equal(await finish(other, 143), 0);
  await proxy.prints('TERM');
  t.strictSame(await signalsOf(logs), []);
  t.equal(await finish(proxy, 143), 0);
  await logs.prints('TERM');
  t.equal(await finish(logs, 143), 0);
});

t.test('when the pod is deleted, the proxy outlives the draining app', async (t) => {
  const wrappers = await startAll(t, ['logs', 'proxy', 'job'], { EPITAPH_RELEASE_ON: 'never' });
  const { logs, proxy, job } = wrappers;
  for (const wrapper of [logs, proxy, job]) wrapper.signal('SIGTERM');
  await Promise.all([job.prints('TERM'), proxy.logs('holding it'), logs.logs('holding it')]);
  t.strictSame([await signalsOf(proxy), await signalsOf(logs)], [[], []]);
  await finish(job);
  await proxy.prints('TERM');
  t.strictSame(await signalsOf(logs), []);
  await finish(proxy);
  await logs.prints('TERM');
  t.equal(await finish(logs), 0);
  t.strictSame(endOf(wrappers.pod, 'logs'), ['Terminated', 0, 0]);
});

t.test('--release-on never keeps the sidecars through any end of the keystone', async (t) => {
  const { proxy, job } = await startAll(t, ['logs', 'proxy', 'job'], { EPITAPH_RELEASE_ON: 'never' });
  await finish(job);
  await proxy.logs('job ended');
  t.strictSame(await signalsOf(proxy), []);
});

t.test('--release-on success keeps the sidecars for the retry of a failed or killed keystone', async (t) => {
  const variables = { EPITAPH_RELEASE_ON: 'success', EPITAPH_SIDECARS: 'proxy', ...KUBERNETES };
  const { pod, env, proxy, job } = await startAll(t, ['proxy', 'job'], variables);
  await finish(job, 1);
  await proxy.logs('job ended with 1');
  await (await running(pod, 'job', [], { env })).destroy();
  await proxy.logs('job was lost');
  t.strictSame(await signalsOf(proxy), []);
  t.equal(await pod.wrap('job', [], ['true'], { env }).code, 0);
  await proxy.prints('TERM');
});

t.test('a sidecar that dies early takes no other with it', async (t) => {
  const { logs, proxy, job } = await startAll(t, ['logs', 'proxy', 'job']);
  t.equal(await finish(proxy, 3), 3);
  await logs.logs('proxy ended');
  t.strictSame([await signalsOf(logs), await signalsOf(job)], [[], []]);
  await finish(job);
  await logs.prints('TERM');
});

t.test('a sidecar that never starts fails the keystone and frees the rest', async (t) => {
  const { pod, env, logs } = await startAll(t, ['logs']);
  const job = pod.wrap('job', [], ['true'], { env });
  t.equal(await pod.wrap('proxy', [], ['no-such-command'], { env }).code, 127);
  t.equal(await job.code, 125);
  await logs.prints('TERM');
});

t.test('a later sidecar that never appeared is not waited for', async (t) => {
  const { pod, env, logs } = await startAll(t, ['logs']);
  t.equal(await pod.wrap('job', ['--birth-timeout', '10ms'], ['true'], { env }).code, 124);
  await logs.prints('TERM');
});

t.test('an uploader that runs after the job is a second keystone', async (t) => {
  const variables = { ...KUBERNETES, EPITAPH_KEYSTONES: 'job,upload', EPITAPH_SIDECARS: 'proxy' };
  const { pod, env, proxy, job } = await startAll(t, ['proxy', 'job'], variables);
  await finish(job);
  const upload = await running(pod, 'upload', ['--birth-deps', 'job:succeeded'], { env });
  await proxy.logs('upload is ready');
  t.strictSame(await signalsOf(proxy), []);
  await finish(upload);
  await proxy.prints('TERM');
});

t.test('a keystone that we stop, or keep from starting, never exits 0', async (t) => {
  const pod = createPod(t);
  const env = { EPITAPH_KEYSTONES: 'asked,served,late', EPITAPH_FORGIVE: 'always' };
  const options = { env, exitOn: ['TERM=0'] };
  const [asked, served] = [
    await running(pod, 'asked', [], options),
    await running(pod, 'served', ['--death-deps', 'asked'], options),
  ];
  await pod.run(['stop', 'asked']);
  t.strictSame([await asked.code, await served.code], [125, 125]);
  t.strictSame(endOf(pod, 'served'), ['Interrupted', 125, 0]);
  t.equal(await pod.wrap('late', ['--death-deps', 'asked'], ['true'], { env }).code, 125);
  t.strictSame(endOf(pod, 'late'), ['Interrupted', 125, undefined]);
});

t.test('an unlisted worker may wait for one keystone while another is at work', async (t) => {
  const pod = createPod(t);
  const roles = ['--keystones', 'migrate,app'];
  const app = await running(pod, 'app', roles);
  await pod.wrap('migrate', roles, ['true']).done;
  const worker = await running(pod, 'worker', [...roles, '--birth-deps', 'migrate:succeeded'], { env: KUBERNETES });
  await finish(app);
  t.equal(await worker.code, 0);
  const late = await pod.wrap('late', [...roles, '--birth-deps', 'migrate:succeeded,app:exited'], ['true']).done;
  t.matchStrict(late, { code: 2, stderr: 'stopped before it ran' });
});

t.test('with --linger, a keystone releases its sidecar and exits only when that has ended', async (t) => {
  const pod = createPod(t);
  const roles = ['--keystones', 'tests', '--sidecars', 'db', '--linger', '1h'];
  const db = await running(pod, 'db', roles, { exitOn: [] });
  const tests = pod.wrap('tests', roles, ['sh', '-c', 'exit 3']);
  await db.prints('TERM');
  t.strictSame([await signalsOf(db), tests.ended], [['TERM'], false]);
  await finish(db);
  t.equal(await tests.code, 3);

  const stubborn = await running(pod, 'db', roles, { exitOn: [] });
  const interrupted = pod.wrap('tests', roles, ['true']);
  await stubborn.prints('TERM');
  interrupted.signal('SIGTERM');
  t.equal(await interrupted.code, 0, 'a TERM ends the wait, and changes no code');
});

t.test("a keystone that lingers does not write over its successor's tombstone", async (t) => {
  const pod = createPod(t);
  const roles = ['--keystones', 'tests', '--sidecars', 'db', '--linger', '1h'];
  const db = await running(pod, 'db', roles, { exitOn: [] });
  const first = pod.wrap('tests', roles, ['true']);
  await db.prints('TERM');
  await running(pod, 'tests');
  await finish(db);
  await first.done;
  t.equal(endOf(pod, 'tests'), 'no Died');
});
