import t from 'tap';
import { createApi, needsApi, ready, running, terminated, waiting } from '../../support/kube-api.js';
import { actor } from '../../support/pod.js';
import { publishes } from '../../support/probing.js';

const job = (api, dependencies) => api.start(['--name', 'job', '--birth-deps', dependencies, 'echo', 'ran']);

t.test('a bare container is waited for until it is ready', needsApi, async (t) => {
  const api = await createApi(t);
  const wrapper = job(api, 'k8s://db');
  await publishes(api.pod, 'job', 'ContainerCreating');
  api.set('db', running);
  await publishes(api.pod, 'job', 'running, not ready');
  t.equal(wrapper.stdout, '');
  api.set('db', ready);
  t.matchStrict(await wrapper.done, { code: 0, stdout: 'ran\n' });
});

t.test('conditions that hold from the start', needsApi, async (t) => {
  const containers = { up: running, done: terminated(0), broken: terminated(3) };
  const api = await createApi(t, { containers, sidecars: { mesh: ready } });
  const conditions = ['up:started', 'mesh:ready', 'done:succeeded', 'done:ready', 'broken:failed', 'broken:exited'];
  const { code } = await job(api, conditions.map((condition) => `k8s://${condition}`).join(',')).done;
  t.equal(code, 0);
  t.equal(api.verbs().filter((verb) => verb === 'list').length, 1, 'one list serves them all');
});

for (const [condition, status] of [
  ['ready', terminated(3)],
  ['succeeded', terminated(3)],
  ['failed', terminated(0)],
]) {
  t.test(`${condition} fails the wait once it can no longer be met`, needsApi, async (t) => {
    const api = await createApi(t, { containers: { db: running } });
    const wrapper = job(api, `k8s://db:${condition}`);
    await api.watched();
    api.set('db', status);
    t.matchStrict(await wrapper.done, { code: 125, stdout: /^$/, stderr: /k8s:\/\/db/ });
  });
}

for (const [kind, options] of [
  ['under OnFailure', { restartPolicy: 'OnFailure', containers: { db: terminated(3) } }],
  ['as a native sidecar', { containers: { job: running }, sidecars: { db: terminated(3) } }],
]) {
  t.test(`a container that will be restarted ${kind} is still waited for`, needsApi, async (t) => {
    const api = await createApi(t, options);
    const wrapper = job(api, 'k8s://db');
    await publishes(api.pod, 'job', 'exited with 3');
    api.set('db', ready);
    t.equal(await wrapper.code, 0);
  });
}

t.test('a misspelt container is named, with those that exist', needsApi, async (t) => {
  const api = await createApi(t, { containers: { db: waiting, job: running } });
  t.matchStrict(await job(api, 'k8s://bd').done, { code: 125, stderr: 'no container bd, only db, job' });
});

t.test('a misspelt death dependency is warned of', needsApi, async (t) => {
  const api = await createApi(t);
  const wrapper = api.start(['--death-deps', 'k8s://bd', ...actor()]);
  await t.resolves(wrapper.logs('no container bd, only db'));
});

t.test('the end of a container releases the wrapper that serves it', needsApi, async (t) => {
  const api = await createApi(t, { containers: { db: ready } });
  const wrapper = api.start(['--birth-deps', 'k8s://db', '--death-deps', 'k8s://db', ...actor('TERM=143')]);
  await wrapper.prints('up');
  api.set('db', terminated(1));
  t.matchStrict(await wrapper.done, { code: 0, stdout: 'TERM' });
});

t.test('an end that shows only in lastState counts, and only once', needsApi, async (t) => {
  const api = await createApi(t, { restartPolicy: 'Always', containers: { db: ready } });
  const start = () =>
    api.start(['--name', 'app', '--birth-deps=k8s://db', '--vital-deps=k8s://db', ...actor('TERM=0')]);
  const first = start();
  await first.prints('up');
  api.set('db', { ...ready, lastState: terminated(137).state });
  t.equal(await first.code, 125);

  const second = start();
  await second.prints('up');
  second.tell('still running');
  await second.prints('still running');
  api.set('db', { ...ready, lastState: terminated(137, 2).state });
  t.equal(await second.code, 125, 'the next end stops the restarted wrapper');
});

t.test("kubexit's birth dependencies are containers", needsApi, async (t) => {
  const api = await createApi(t, { containers: { db: running } });
  const env = {
    KUBEXIT_NAME: 'job',
    KUBEXIT_BIRTH_DEPS: 'db',
    KUBEXIT_POD_NAME: 'job-x7k2p',
    KUBEXIT_NAMESPACE: 'batch',
  };
  const wrapper = api.start(['echo', 'ran'], env);
  await publishes(api.pod, 'job', 'running, not ready');
  api.set('db', ready);
  t.matchStrict(await wrapper.done, { code: 0, stdout: 'ran\n' });
});
