import t from 'tap';
import { bury, endOf, finish, KUBERNETES, running, SERVES, signalsOf } from '../support/peers.js';
import { actor, createPod } from '../support/pod.js';

const ENDINGS = {
  'a clean end': ({ main }) => finish(main),
  'Ctrl-C': ({ main, side }) => [main, side].forEach((wrapper) => wrapper.signal('SIGTERM')),
  'a kill': ({ main, side }) => Promise.all([side.destroy(), main.destroy()]),
};

async function firstUp(t, end = ENDINGS['a clean end'], options) {
  const pod = createPod(t);
  const side = await running(pod, 'side', SERVES, options);
  const main = await running(pod, 'main', [], options);
  await end({ main, side });
  await pod.run(['wait', 'main:exited', 'side:exited']);
  return pod;
}

for (const [how, end] of Object.entries(ENDINGS)) {
  t.test(`a second up after ${how} does not act on the old graves`, async (t) => {
    const pod = await firstUp(t, end);
    const side = await running(pod, 'side', SERVES);
    t.strictSame(await signalsOf(side), []);
    t.equal(await pod.wrap('main', ['--birth-deps', 'side'], ['true']).code, 0);
    t.equal(await side.code, 0);
    t.strictSame([pod.tombstone('main').Run, pod.tombstone('side').Run], [2, 2]);
  });
}

t.test('wrappers that start together agree on one run, every time', async (t) => {
  const pod = createPod(t);
  const sidecars = ['a', 'b', 'c'];
  const env = { EPITAPH_KEYSTONES: 'job', EPITAPH_SIDECARS: sidecars.join() };
  for (let run = 1; run <= 8; run++) {
    const all = [
      pod.wrap('job', [], ['true'], { env }),
      ...sidecars.map((name) => pod.wrap(name, [], ['cat'], { env })),
    ];
    t.strictSame(await Promise.all(all.map(({ code }) => code)), [0, 0, 0, 0]);
    t.strictSame(
      ['job', ...sidecars].map((name) => pod.tombstone(name).Run),
      [run, run, run, run],
    );
  }
});

t.test('a restart beside a live member stays in the run', async (t) => {
  const pod = createPod(t);
  await running(pod, 'db');
  for (const attempt of [1, 2]) {
    t.equal(await pod.wrap('app', ['--birth-deps', 'db'], ['true']).code, 0, `attempt ${attempt}`);
  }
  t.equal(pod.tombstone('app').Run, 1);
});

t.test('a wait that times out on an earlier run names --run-id', async (t) => {
  const pod = await firstUp(t);
  const result = await pod.wrap('side', ['--birth-deps', 'main:succeeded', '--birth-timeout', '0'], ['true']).done;
  t.matchStrict(result, { code: 124, stderr: /earlier run.*--run-id/ });
  t.matchStrict((await pod.run(['status'])).stdout, /earlier run.*: main/);
});

t.test('under Kubernetes no new run is opened', async (t) => {
  const pod = await firstUp(t, undefined, { env: KUBERNETES });
  const flags = ['--birth-deps', 'main:succeeded', '--birth-timeout', '0'];
  t.equal(await pod.wrap('side', flags, ['true'], { env: KUBERNETES }).code, 0);
});

t.test('--run-id keeps runs apart, and never guesses', async (t) => {
  const pod = createPod(t);
  const [one, two] = [
    ['--run-id', 'one'],
    ['--run-id', 'two'],
  ];
  const side = pod.wrap('side', [...two, ...SERVES], actor('TERM=0'));
  await side.prints('up');
  await pod.wrap('main', one, ['true']).done;
  for (const attempt of [1, 2]) {
    const flags = [...one, '--birth-deps', 'main:succeeded', '--birth-timeout', '0'];
    t.equal(await pod.wrap('side', flags, ['true']).code, 0, `attempt ${attempt}`);
  }
  t.strictSame(await signalsOf(side), []);
  await pod.wrap('main', two, ['true']).done;
  await side.done;
  t.strictSame(endOf(pod, '.runs/two/side'), ['Released', 0, 0]);
  t.matchStrict((await pod.run(['status'])).stdout, 'try --run-id with one, two');
});

t.test('a kubexit tombstone counts unless it ended before the run opened', async (t) => {
  const pod = createPod(t);
  const died = (date) => `Died: "${date.toISOString()}"\nExitCode: 0\n`;
  bury(pod, 'main', died(new Date(Date.now() - 60_000)));
  t.equal(await pod.wrap('side', SERVES, ['sleep', '999']).code, 0);
  const side = await running(pod, 'side', SERVES);
  t.strictSame(await signalsOf(side), []);
  bury(pod, 'main', died(new Date()));
  t.equal(await side.code, 0);
});
