import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import t from 'tap';
import { awaitFile, server, sh, startUp } from '../support/group.js';
import { loseSupervisor } from '../support/peers.js';
import { childrenOf, epitaph, needs, needsInit, needsNamespaces, until } from '../support/pod.js';

t.jobs = 2;
const test = (title, body) => t.test(title, needs(needsInit, needsNamespaces), body);

test('a group has one supervisor, and one init for each process', async (t) => {
  const up = startUp(t, { processes: { a: server('a'), b: server('b') } });
  await Promise.all([up.prints('a | up'), up.prints('b | up')]);
  const names = childrenOf(up.pid).map((pid) => readFileSync(`/proc/${pid}/comm`, 'utf8').trim());
  t.strictSame(names.sort(), ['subinit', 'subinit', 'supervisor']);
});

for (const signal of ['SIGKILL', 'SIGSTOP']) {
  test(`after ${signal} to the supervisor, no process notices, and a changed file does not matter`, async (t) => {
    const job = {
      command: sh(`echo before; ${awaitFile('go')}; echo after; "$0" wait side --timeout 0 && exit 3`, ...epitaph),
    };
    const processes = { step: { command: sh('echo step >>order') }, side: server('side'), job };
    const up = startUp(t, { setup: 'step', keystones: 'job', sidecars: 'side', processes });
    await up.prints('before');
    up.touch('up.yaml');
    await loseSupervisor(up, signal);
    up.touch('go');
    t.equal(await up.code, 3, up.stderr);
    t.matchStrict(up.stdout.replace(/^(side \| )?up\n/m, ''), /^job +\| before\n(job +\| )?after\n/m);
    t.equal(up.read('order'), 'step\nstart side\nstop side\n');
    t.equal(up.stderr.match(/A new one carries on/g).length, 1);
  });
}

test('a TERM that comes while there is no supervisor reaches each process once, in its turn', async (t) => {
  const trapping = (name) => ({
    command: sh(
      `trap 'echo term ${name} >>order; touch ${name}.told' TERM; echo up; ${awaitFile(`${name}.told`)}; ${awaitFile('drained')}`,
    ),
    'hold-timeout': 'never',
  });
  const up = startUp(t, { processes: { db: trapping('db'), app: { ...trapping('app'), 'birth-deps': 'db' } } });
  await Promise.all([up.prints('app | up'), up.prints('db  | up')]);
  await loseSupervisor(up);
  up.signal('SIGTERM');
  await up.logs('holding it');
  await loseSupervisor(up);
  up.touch('drained');
  t.equal(await up.code, 0);
  t.equal(up.read('order'), 'term app\nterm db\n');
});

test('whenever the supervisor is killed, each step and process runs once, and the code is right', async (t) => {
  // Each in turn takes the supervisor with it as it starts, and again from its hook as it ends.
  const kill =
    'kill -KILL $(cut -d" " -f1 /proc/[0-9]*/stat | while read pid; do grep -qsx supervisor /proc/$pid/comm && echo $pid; done)';
  const killer = (name, code) => ({
    command: sh(`echo ${name} >>order; ${kill}; exit ${code}`),
    'post-stop': `exec:sh -c 'kill -KILL $PPID'`,
  });
  const processes = { step: killer('step', 0), side: server('side'), job: killer('job', 6) };
  const up = startUp(t, { setup: 'step', keystones: 'job', sidecars: 'side', processes });
  t.equal(await up.code, 6, up.stderr);
  t.equal(up.read('order'), 'step\nstart side\njob\nstop side\n');
});

test("a process's own kill -KILL -1 ends the group as failed, and kill -STOP -1 does not hang it", async (t) => {
  const group = (script) => ({
    keystones: 'job',
    sidecars: 'side',
    processes: { side: { command: 'sleep 999' }, job: { command: sh(script) } },
  });
  t.equal(await startUp(t, group(`kill -KILL -1; ${awaitFile('never')}`)).code, 137);
  t.matchStrict(await startUp(t, group('kill -STOP -1; exit 4')).done, {
    code: 4,
    stderr: /^side +exited +0 +Released/m,
  });
});

test('half of a file from a pipe is not run', async (t) => {
  const under = (command) => command.map((word) => (word === 'up.yaml' ? '-' : word));
  const up = startUp(t, '', { under });
  // More than a pipe holds, so the supervisor has begun to read.
  await new Promise((resolve) => up.process.stdin.write(`keystones: a\n${'#\n'.repeat(300_000)}`, resolve));
  await loseSupervisor(up);
  up.process.stdin.end('processes: {a: {command: echo ran}}\n');
  t.matchStrict(await up.done, { code: 125, stdout: /^$/, stderr: 'nothing was started' });
});

/** Every line that the process printed, with its prefix or without. */
const numbersIn = (output, sign) =>
  [...output.matchAll(new RegExp(`^(?:\\w+ *\\| )?${sign}(\\d+)$`, 'gm'))].map(([, n]) => n);
const counting = (count) => Array.from({ length: count }, (_, index) => index + 1).join();

test('with a slow reader and killed supervisors, every line comes whole and once', async (t) => {
  const processes = {
    a: { command: 'seq -f a%.0f 150000' },
    b: { command: 'seq -f b%.0f 150000' },
    ended: { command: 'seq -f c%.0f 5000', 'log-level': 'debug' },
  };
  const up = startUp(t, { processes });
  const { stdout } = up.process;
  stdout.pause();
  await up.logs('ended]: debug: the child exited');
  for (let kills = 0; kills < 3; kills++) {
    await loseSupervisor(up);
    await until(() => stdout.read());
  }
  stdout.resume();
  t.equal(await up.code, 0, up.stderr);
  for (const [sign, count] of Object.entries({ a: 150000, b: 150000, c: 5000 }))
    t.ok(numbersIn(up.stdout, sign).join() === counting(count), sign);
});

test("a hook's output outlives the supervisor", async (t) => {
  const hooks = ['exec:seq -f h%.0f 15000', `exec:sh -c 'touch printed; kill -KILL $PPID'`];
  const up = startUp(t, { processes: { ['x'.repeat(60)]: { command: 'true', 'post-stop': hooks } } });
  up.process.stderr.pause();
  await until(() => existsSync(up.path('printed')));
  up.process.stderr.resume();
  t.equal(await up.code, 0);
  t.ok(numbersIn(up.stderr, 'h').join() === counting(15000));
});

test('while no supervisor can be started, output is passed on unprefixed', async (t) => {
  const job = { command: sh(`echo up; ${awaitFile('go')}; seq 50000; ${awaitFile('end')}`) };
  const up = startUp(t, { processes: { job } });
  await up.prints('job | up');
  const limit = (files) => execFileSync('prlimit', [`--pid=${up.pid}`, `--nofile=${files}:`]);
  limit(3);
  await loseSupervisor(up);
  up.touch('go');
  await up.prints('\n50000\n');
  limit(1024);
  up.touch('end');
  t.equal(await up.code, 0);
  t.ok(up.stdout === `job | up\n${counting(50000).replaceAll(',', '\n')}\n`);
});

test('a job that ends after many supervisors were killed keeps its code and its output', async (t) => {
  const up = startUp(t, { processes: { job: { command: sh(`echo up; ${awaitFile('go')}; echo done`) } } });
  await up.prints('job | up');
  for (let kills = 0; kills < 7; kills++) await loseSupervisor(up);
  up.touch('go');
  t.matchStrict(await up.done, { code: 0, stdout: /done\n$/ });
});

test('output that is lost with the init of a sidecar is no success', async (t) => {
  const side = { command: sh(`${awaitFile('started')}; kill -KILL $PPID`) };
  const job = { command: sh('touch started; "$0" wait side:exited', ...epitaph) };
  const up = startUp(t, { keystones: 'job', sidecars: 'side', processes: { side, job } });
  t.matchStrict(await up.done, { code: 125, stderr: 'some of the output could not be written' });
});
