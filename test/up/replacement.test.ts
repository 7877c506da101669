import { readFileSync } from 'node:fs';
import t from 'tap';
import { awaitFile, linesOf, server, sh, startUp } from '../fixtures/group.js';
import { loseSupervisor } from '../fixtures/peers.js';
import { childrenOf, epitaph, needs, needsInit, needsNamespaces } from '../fixtures/pod.js';

t.jobs = 2;
const test = (title, body) => t.test(title, needs(needsInit, needsNamespaces), body);

test('a group has one supervisor, and one init for each process', async (t) => {
  const up = startUp(t, { processes: { a: server('a'), b: server('b') } });
  await Promise.all([up.prints('a | up'), up.prints('b | up')]);
  const names = childrenOf(up.pid).map((pid) => readFileSync(`/proc/${pid}/comm`, 'utf8').trim());
  t.same(names.sort(), ['subinit', 'subinit', 'supervisor']);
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
    t.same(linesOf('job', up.stdout), ['before', 'after']);
    t.equal(up.read('order'), 'step\nstart side\nstop side\n');
    t.equal(up.stderr.match(/A new one carries on/g).length, 1);
  });
}

test('a TERM that comes while there is no supervisor reaches each process once, in its turn', async (t) => {
  const counting = (name) => ({
    command: sh(
      `trap 'echo term ${name} >>order; touch ${name}.told' TERM; echo up; ${awaitFile(`${name}.told`)}; ${awaitFile('drained')}`,
    ),
    'hold-timeout': 'never',
  });
  const up = startUp(t, { processes: { db: counting('db'), app: { ...counting('app'), 'birth-deps': 'db' } } });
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
  t.match(await startUp(t, group('kill -STOP -1; exit 4')).done, {
    code: 4,
    stderr: 'side]: the child exited with 143',
  });
});

test('half of a file from a pipe is not run', async (t) => {
  const under = (command) => command.map((word) => (word === 'up.yaml' ? '-' : word));
  const up = startUp(t, '', { under });
  // More than a pipe holds, so the supervisor has begun to read.
  await new Promise((resolve) => up.process.stdin.write(`keystones: a\n${'#\n'.repeat(300_000)}`, resolve));
  await loseSupervisor(up);
  up.process.stdin.end('processes: {a: {command: echo ran}}\n');
  t.match(await up.done, { code: 125, stdout: /^$/, stderr: 'nothing was started' });
});

test('the output of a process that has ended waits in its pipe for the next supervisor', async (t) => {
  // `fill` stalls the supervisor, which then takes the first piece of what `last` writes and leaves the rest.
  const last = { command: sh(`${awaitFile('go')}; head -c 100000 /dev/zero; echo; echo the end`), 'log-level': 'info' };
  // 64 KiB of empty lines fit in its pipe, but with their prefixes they overfill our paused stdout.
  const fill = { command: sh(`yes '' | head -c 65536; touch go; exec yes`) };
  const up = startUp(t, { keystones: 'last', processes: { fill, last } });
  up.process.stdout.pause();
  await up.logs('fill]: the child exited');
  t.equal(childrenOf(up.pid).length, 3, 'both inits still hold their pipes');
  await loseSupervisor(up);
  up.process.stdout.resume();
  t.match(await up.done, { code: 0, stderr: 'some output may be lost' });
});
