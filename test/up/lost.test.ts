import t from 'tap';
import { Layout } from '../../lib/graveyard/format/layout.js';
import { reportFailure } from '../../lib/up/report.js';
import { awaitFile, server, sh, startUp } from '../support/group.js';
import { running } from '../support/peers.js';
import { childrenOf, createPod, hasEnded, needs, needsInit, needsNamespaces, until } from '../support/pod.js';

const roles = { keystones: 'job', sidecars: 'side' };

t.test('a keystone whose init is killed releases the sidecars', needs(needsInit, needsNamespaces), async (t) => {
  const up = startUp(t, { ...roles, processes: { side: server('side'), job: { command: sh('kill -KILL $PPID') } } });
  t.equal(await up.code, 137);
  t.equal(up.read('order'), 'start side\nstop side\n');
});

t.test('a keystone that the system will not start releases the sidecars', async (t) => {
  // No system starts a program with a variable this long.
  const job = { command: 'true', env: { HUGE: 'x'.repeat(2_200_000) } };
  const up = startUp(t, { ...roles, processes: { side: server('side'), job } });
  t.equal(await up.code, 126);
  t.matchStrict(up.stderr, /^job +\| .*cannot run "true".*E2BIG/m);
});

t.test('a process that cannot write a tombstone stops the rest', async (t) => {
  const processes = {
    block: { command: sh('mkdir "$EPITAPH_GRAVEYARD/job"') },
    side: server('side'),
    job: { command: 'true' },
  };
  const up = startUp(t, { ...roles, setup: 'block', processes });
  t.equal(await up.code, 125);
  t.matchStrict(up.stderr, 'job ended with 125 before it had a tombstone: stopping every process');
});

t.test('with the supervisor gone too, the processes die with up', needs(needsInit, needsNamespaces), async (t) => {
  const under = (command) => sh('"$@" & read done', 'sh', ...command);
  const up = startUp(
    t,
    { processes: { job: { command: sh(`trap '' TERM; echo up; ${awaitFile('never')}`) } } },
    { under },
  );
  await up.prints('job | up');
  const [init] = childrenOf(up.pid);
  const [supervisor] = childrenOf(init);
  process.kill(init, 'SIGSTOP');
  for (const pid of [supervisor, init]) process.kill(pid, 'SIGKILL');
  await until(() => childrenOf(up.pid).every(hasEnded));
  t.notOk(up.ended);
});

t.test('the processes stop when up is killed', needsNamespaces, async (t) => {
  // The shell outlives up, so that the end of the namespace is not what stops them. It reaps while `sleep` runs.
  const under = (command) => sh('"$@" & sleep 999; exit', 'sh', ...command);
  const deaf = { command: sh(`trap '' TERM; echo up; exec sleep 999`), 'grace-period': '1s' };
  // Their output is closed by then, and the shell must not die of reporting on it.
  const quiet = (name) => ({ ...server(name), command: sh('exec "$@" 2>/dev/null', 'sh', ...server(name).command) });
  const up = startUp(t, { ...roles, processes: { side: quiet('side'), job: quiet('job'), deaf } }, { under });
  await Promise.all([up.prints('side | up'), up.prints('job  | up'), up.prints('deaf | up')]);
  process.kill(childrenOf(up.pid)[0], 'SIGKILL');
  await until(() => up.read('order').split('stop').length === 3 && childrenOf(up.pid).length === 1);
  t.matchStrict(up.read('order'), 'stop job');
  t.matchStrict(up.read('order'), 'stop side');
});

t.test('up leaves no process for PID 1 to reap', needsNamespaces, async (t) => {
  // `sleep` reaps nothing, so an orphan that has ended stays in its list.
  const under = (command) => sh('("$@"; echo "ended $?"; exec sleep 999) & exec sleep 999', 'sh', ...command);
  const processes = { step: { command: 'true' }, side: server('side'), job: { command: 'true' } };
  const up = startUp(t, { ...roles, setup: 'step', processes }, { under });
  await up.prints('ended 0');
  t.equal(childrenOf(up.pid).length, 1);
});

t.test('too few open files is a refusal, at every limit', async (t) => {
  const processes = Object.fromEntries([...'abcdef'].map((name) => [name, { command: 'echo ran' }]));
  const codes = [];
  for (const limit of [32, 44, 52, 60, 128]) {
    const under = (command) => sh(`ulimit -n ${limit}; exec "$@"`, 'sh', ...command);
    const { code, stdout, stderr } = await startUp(t, { processes }, { under }).done;
    t.ok(code === 0 ? stdout.match(/ran/g).length === 6 : /open files/.test(stderr), `${limit}: ${stderr}`);
    codes.push(code);
  }
  t.strictSame([...new Set(codes)], [125, 0]);
});

t.test('the report names a wrapper that was killed', async (t) => {
  const pod = createPod(t);
  await (await running(pod, 'job')).destroy();
  await until(async () => (await pod.run(['status'])).stdout.includes('lost'));
  const { cause } = await reportFailure('job', ['job'], new Layout(pod.graveyard, undefined), () => []);
  t.matchStrict(cause, 'job was killed');
});
