import { readFileSync } from 'node:fs';
import t from 'tap';
import { server, sh, startUp } from '../fixtures/group.js';
import { childrenOf, needsNamespaces, until } from '../fixtures/pod.js';

const roles = { keystones: 'job', sidecars: 'side' };

t.test('a keystone whose wrapper is killed releases the sidecars', needsNamespaces, async (t) => {
  const up = startUp(t, { ...roles, processes: { side: server('side'), job: { command: sh('kill -KILL $PPID') } } });
  t.equal(await up.code, 137);
  t.equal(up.read('order'), 'start side\nstop side\n');
});

t.test('a wrapper that never writes a tombstone stops the rest', async (t) => {
  // No system starts a program with a variable this long.
  const job = { command: 'true', env: { HUGE: 'x'.repeat(4_000_000) } };
  const up = startUp(t, { ...roles, processes: { side: server('side'), job } });
  t.equal(await up.code, 125);
  t.match(up.stderr, 'the wrapper of job could not be started (E2BIG)');
});

t.test('the processes stop when up is killed', needsNamespaces, async (t) => {
  // The shell outlives up, so that the end of the namespace is not what stops them.
  const under = (command) => sh('"$@" & read done', 'sh', ...command);
  // Their output is closed by then, and the shell must not die of reporting on it.
  const quiet = (name) => ({ ...server(name), command: sh('exec "$@" 2>/dev/null', 'sh', ...server(name).command) });
  const up = startUp(t, { ...roles, processes: { side: quiet('side'), job: quiet('job') } }, { under });
  await up.prints('job  | up');
  process.kill(childrenOf(up.pid)[0], 'SIGKILL');
  const isRunning = (pid) => {
    try {
      return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
    } catch {
      return false;
    }
  };
  await until(() => up.read('order').split('stop').length === 3 && !childrenOf(up.pid).some(isRunning));
  t.match(up.read('order'), 'stop job');
  t.match(up.read('order'), 'stop side');
});
