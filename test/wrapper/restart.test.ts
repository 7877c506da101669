import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { DEBUG, endOf, finish, pair, running, signalsOf } from '../support/peers.js';
import { createPod } from '../support/pod.js';

t.jobs = 3;
const starts = (wrapper, count) => wrapper.prints(new RegExp(`(up\n[^]*){${count}}`));

t.test('a flaky helper is restarted, and its dependents see no end', async (t) => {
  const { pod, main, side } = await pair(t, ['--death-deps', 'main', '--restart', 'on-failure']);
  const dependent = await running(pod, 'dependent', ['--vital-deps', 'side', ...DEBUG]);
  side.tell('exit 1');
  await starts(side, 2);
  await dependent.logs(/side is waiting\n[^]*side is ready/);
  t.strictSame(await signalsOf(dependent), []);
  t.equal((await pod.has('side', 'Restarts')).Restarts, 1);
  await finish(main);
  t.equal(await side.code, 0);
});

t.test('restarts are bounded, and back off', async (t) => {
  const pod = createPod(t);
  const result = await pod.wrap(
    'app',
    ['--restart', 'on-failure', '--max-restarts', '3'],
    ['sh', '-c', 'echo up; exit 9'],
  ).done;
  t.strictSame([result.code, result.stdout], [9, 'up\n'.repeat(4)]);
  t.strictSame(result.stderr.match(/(?<=restarting the child in )\w+/g), ['100ms', '200ms', '400ms']);
  t.strictSame(endOf(pod, 'app'), ['Exited', 9, 9]);
});

t.test('on-failure leaves a success alone, and always does not', async (t) => {
  const pod = createPod(t);
  t.equal((await pod.run(['--restart', 'on-failure', 'echo', 'up'])).stdout, 'up\n');
  t.equal((await pod.run(['--restart', 'always', '--max-restarts', '2', 'echo', 'up'])).stdout, 'up\nup\nup\n');
});

t.test('a restart clears Ready until the probes pass again', async (t) => {
  const pod = createPod(t);
  const ready = join(pod.dir, 'ready');
  writeFileSync(ready, '');
  const script = 'if [ -e again ]; then exec sleep 999; fi; read line; rm ready; touch again; exit 1';
  const app = pod.wrap('app', ['--restart', 'on-failure', '--ready', `file://${ready}`], ['sh', '-c', script]);
  await pod.has('app', 'Ready');
  app.tell('go');
  const { Ready, Died } = await pod.has('app', 'Restarts');
  t.strictSame([Ready, Died], [undefined, undefined]);
  writeFileSync(ready, '');
  t.ok(await pod.has('app', 'Ready'));
  app.signal('SIGTERM');
  t.equal(await app.code, 143);
});

for (const signal of ['TERM', 'INT']) {
  t.test(`${signal} ends the restarts`, async (t) => {
    const pod = createPod(t);
    const app = await running(pod, 'app', ['--restart', 'always'], { exitOn: [`${signal}=6`] });
    app.signal(`SIG${signal}`);
    t.matchStrict(await app.done, { code: 6, stdout: new RegExp(`^up\n${signal}\n$`) });
    t.strictSame(endOf(pod, 'app'), ['Terminated', 6, 6]);
  });
}

t.test('a helper that is crashing in a loop is released like any other', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  const flags = ['--death-deps', 'main', '--restart', 'always', '--max-restarts', 'unlimited'];
  const side = pod.wrap('side', flags, ['false']);
  await side.logs('restarting the child in 3.2s');
  await finish(main);
  t.equal(await side.code, 0);
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 1]);
});

t.test('what the last child left behind is gone before the next starts', async (t) => {
  const pod = createPod(t);
  const script = `echo start >> order; [ -e again ] && exit 0
    sh -c 'trap "echo swept >> order; exit" TERM; touch again; while :; do sleep 0.05; done' &
    until [ -e again ]; do sleep 0.01; done; exit 1`;
  t.equal(await pod.wrap('app', ['--restart', 'on-failure'], ['sh', '-c', script]).code, 0);
  t.equal(readFileSync(join(pod.dir, 'order'), 'utf8'), 'start\nswept\nstart\n');
});
