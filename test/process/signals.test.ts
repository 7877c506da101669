import { readFileSync } from 'node:fs';
import { constants } from 'node:os';
import t from 'tap';
import {
  childrenOf,
  createPod,
  epitaph,
  form,
  needs,
  needsInit,
  needsNamespaces,
  stateOf,
  until,
} from '../support/pod.js';
import { needsCompiler, program, signalsIn } from '../support/programs.js';

const { SIGKILL, SIGSTOP, SIGCHLD, SIGPIPE, SIGXFSZ, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTERM, SIGUSR1 } =
  constants.signals;
const NODE_KEEPS = [SIGCHLD, SIGPIPE, SIGXFSZ, SIGSEGV, SIGBUS, SIGFPE, SIGILL, 16];
const catchable = Array.from({ length: form === 'npm' ? 31 : 64 }, (_, index) => index + 1).filter(
  (signal) => signal !== SIGKILL && signal !== SIGSTOP && !(form === 'npm' && NODE_KEEPS.includes(signal)),
);

for (const isolated of [false, true]) {
  const options = needs(needsCompiler, isolated ? needsNamespaces : {});
  t.test(`every catchable signal is forwarded once${isolated ? ', as PID 1' : ''}`, options, async (t) => {
    const wrapper = createPod(t).start(['--', program('listen'), `${catchable.at(-1)}`], { isolated });
    await wrapper.prints('up');
    for (const signal of catchable) {
      wrapper.signal(signal);
      await wrapper.prints(`got ${signal}\n`);
    }
    t.strictSame(signalsIn(wrapper.stdout), catchable);
    t.equal(await wrapper.code, 0);
  });
}

t.test('a burst of real-time signals arrives whole', needs(needsInit, needsCompiler), async (t) => {
  const wrapper = createPod(t).start(['--log-level', 'warn', '--', program('listen'), '41']);
  await wrapper.prints('up');
  for (let count = 0; count < 2000; count++) wrapper.signal(40);
  await until(() => signalsIn(wrapper.stdout).length >= 2000);
  wrapper.signal(41);
  t.equal(await wrapper.code, 0);
  t.equal(signalsIn(wrapper.stdout).length, 2001);
});

t.test('a child that ends the moment it starts is noticed, every time', async (t) => {
  const pod = createPod(t);
  const codes = [];
  for (let round = 0; round < 10; round++) {
    codes.push(...(await Promise.all([1, 2, 3, 4].map(() => pod.start(['--', 'false']).code))));
  }
  t.strictSame(codes, Array(40).fill(1));
});

t.test('death by a signal is 128 plus its number', async (t) => {
  t.equal((await createPod(t).run(['--', 'sh', '-c', 'kill -USR1 $$'])).code, 128 + SIGUSR1);
});

t.test('death by a real-time signal is no success', needsInit, async (t) => {
  t.equal((await createPod(t).run(['--', 'sh', '-c', 'kill -40 $$'])).code, 168);
});

t.test("a signal to the wrapper's process group arrives once", needsCompiler, async (t) => {
  const wrapper = createPod(t).start(['--', program('listen'), `${SIGTERM}`]);
  await wrapper.prints('up');
  process.kill(-wrapper.pid, SIGUSR1);
  await wrapper.prints('got');
  wrapper.signal(SIGTERM);
  t.strictSame(signalsIn((await wrapper.done).stdout), [SIGUSR1, SIGTERM]);
});

t.test('off a terminal, a stopped child does not stop the wrapper', needs(needsInit, needsCompiler), async (t) => {
  const wrapper = createPod(t).start(['--', program('listen'), '-20']);
  await wrapper.prints(/up \d+\n/);
  const child = Number(/up (\d+)/.exec(wrapper.stdout)[1]);
  wrapper.signal('SIGTSTP');
  await until(() => stateOf(child) === 'T');
  process.kill(child, SIGKILL);
  t.equal(await wrapper.code, 137);
});

const asPid1 = needs(needsInit, needsCompiler, needsNamespaces);

t.test('a TERM that is pending at the first instruction keeps the child from starting', asPid1, async (t) => {
  const command = [program('launch'), 'pending-term', ...epitaph, '--', 'echo', 'started'];
  t.matchStrict(await createPod(t).spawn(command, { isolated: true }).done, { code: 143, stdout: /^$/ });
});

t.test('PID 1 loses no TERM at any moment of its start', asPid1, async (t) => {
  const pod = createPod(t);
  const holdsSignals = (pid) => /^Name:\tepitaph$[^]*^SigBlk:\tffff/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'));
  for (let delay = 0; delay < 100; delay += 4) {
    const wrapper = pod.start(['--', 'sleep', '999'], { isolated: true });
    // These loops spin, because a turn of the event loop would miss the first milliseconds.
    const deadline = performance.now() + 30_000;
    while (!childrenOf(wrapper.process.pid).some(holdsSignals) && performance.now() < deadline);
    for (const sendAt = performance.now() + delay; performance.now() < sendAt;);
    wrapper.signal(SIGTERM);
    t.equal(await wrapper.code, 143, `TERM after ${delay} ms`);
  }
});
