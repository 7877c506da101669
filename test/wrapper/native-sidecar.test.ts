// The kubelet starts a native sidecar again after any exit, and sends it TERM once the other containers have ended.
import t from 'tap';
import { between, endOf, finish, freeze, KUBERNETES, running } from '../support/peers.js';
import { createPod, needs, needsNamespaces } from '../support/pod.js';

t.jobs = 3;

const inPod = { env: KUBERNETES };
const NATIVE = ['--platform-restart', 'always'];
const SERVES_JOB = [...NATIVE, '--death-deps', 'job'];

for (const [restart, code, flags, isOver] of [
  ['no', 3, [], true],
  ['on-failure', 0, [], true],
  ['42', 0, [], true],
  ['no', 0, ['--stop-delay', '1ms'], true],
  ['on-failure', 3, [], false],
  ['always', 0, [], false],
  [undefined, 0, [], false],
]) {
  const title = `job with ${restart} has ended with ${code}: a released proxy ${flags.join(' ')}`;
  t.test(`${title} ${isOver ? 'does not run' : 'runs'} again`, async (t) => {
    const pod = createPod(t);
    const job = await running(pod, 'job', restart ? ['--platform-restart', restart] : [], inPod);
    const first = await running(pod, 'proxy', [...SERVES_JOB, ...flags], inPod);
    await finish(job, code);
    t.equal(await first.code, 0);
    for (const attempt of ['second', 'third']) {
      const { code, stdout } = await pod.wrap('proxy', [...SERVES_JOB, ...flags], ['echo', 'ran'], inPod).done;
      t.strictSame([code, stdout], [0, isOver ? '' : 'ran\n'], attempt);
    }
  });
}

t.test('outside a declared run, a proxy that is started again may be meant for the next job', async (t) => {
  const pod = createPod(t);
  // Or the second proxy would open a new run.
  await running(pod, 'bystander');
  const job = await running(pod, 'job', ['--platform-restart', 'no']);
  const first = await running(pod, 'proxy', SERVES_JOB);
  await finish(job);
  await first.done;
  t.equal((await pod.wrap('proxy', SERVES_JOB, ['echo', 'ran']).done).stdout, 'ran\n');
});

for (const how of ['crashed', 'was killed']) {
  t.test(
    `a vital proxy that ${how} before the job came, and is back, is no cause`,
    needs(needsNamespaces),
    async (t) => {
      const pod = createPod(t);
      const first = await running(pod, 'proxy', NATIVE, { ...inPod, isolated: true });
      await (how === 'crashed' ? finish(first, 1) : first.destroy());
      await running(pod, 'proxy', NATIVE, inPod);
      const job = await running(pod, 'job', ['--vital-deps', 'proxy'], inPod);
      await finish(job);
      t.strictSame(endOf(pod, 'job'), ['Exited', 0, 0]);
    },
  );
}

t.test(
  'a vital proxy that is killed fails the job, though it is back before the job looks',
  needs(needsNamespaces),
  async (t) => {
    const pod = createPod(t);
    const first = await running(pod, 'proxy', NATIVE, { ...inPod, isolated: true });
    const job = await running(pod, 'job', ['--vital-deps', 'proxy'], { ...inPod, exitOn: ['TERM=0'] });
    const thaw = freeze(job);
    await first.destroy();
    await running(pod, 'proxy', NATIVE, inPod);
    thaw();
    await job.done;
    t.strictSame(endOf(pod, 'job'), ['Interrupted', 125, 0]);
  },
);

for (const [shared, own] of [
  [['--keystones', 'job', '--sidecars', 'shipper'], NATIVE],
  [[], [...SERVES_JOB, '--on-term', 'hold']],
]) {
  for (const when of ['before', 'together with', 'after']) {
    t.test(`${[...shared, ...own].join(' ')}: a TERM ${when} the job's end leaves the whole delay`, async (t) => {
      const pod = createPod(t);
      // A TERM that comes afterwards has to arrive within the delay.
      const seconds = when === 'after' ? 3 : 1;
      const shipper = await running(pod, 'shipper', [...shared, ...own, '--stop-delay', `${seconds}s`], inPod);
      const job = await running(pod, 'job', shared, inPod);
      const thaw = when === 'together with' && freeze(shipper);
      if (when !== 'after') shipper.signal('SIGTERM');
      if (when === 'before') await shipper.logs('holding it');
      await finish(job);
      if (thaw) thaw();
      await shipper.logs(`stopping the child in ${seconds}s`);
      if (when === 'after') shipper.signal('SIGTERM');
      t.matchStrict(await shipper.done, { code: 0, stdout: /^up\nTERM\n$/, stderr: 'holding it' });
      t.ok(between(pod.tombstone('job').Died, pod.tombstone('shipper').Died) >= seconds * 1000 - 1);
    });
  }
}
