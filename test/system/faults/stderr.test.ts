import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { sh, startUp } from '../../support/group.js';
import { DEBUG, endOf, finish, running } from '../../support/peers.js';
import { actor, createPod, epitaph, needs, needsInit, needsProgram } from '../../support/pod.js';

const SIDE = [...epitaph, '--name', 'side', '--death-deps', 'main', '--post-stop', 'exec:seq 200000', ...DEBUG];
// The hook waits for a reader that has stalled, until its time is up.
SIDE.push('--action-timeout', '1s');

/** Signals are forwarded, the stop happens, and the wrapper exits. */
async function assertUnhindered(t, pod, side) {
  const main = await running(pod, 'main');
  await side.prints('up');
  side.signal('SIGUSR1');
  await side.prints('USR1');
  const exited = new Promise((resolve) => side.process.on('exit', resolve));
  await finish(main);
  t.equal(await exited, 0);
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 143]);
}

t.test('stderr is closed', async (t) => {
  const pod = createPod(t);
  await assertUnhindered(t, pod, pod.spawn(['sh', '-c', 'exec "$@" 2>&-', 'sh', ...SIDE, ...actor('TERM=143')]));
});

t.test("stderr's reader has left", async (t) => {
  const pod = createPod(t);
  const side = pod.spawn([...SIDE, ...actor('TERM=143')]);
  side.process.stderr.destroy();
  await assertUnhindered(t, pod, side);
});

t.test('stderr is a full pipe', async (t) => {
  const pod = createPod(t);
  const fifo = join(pod.dir, 'fifo');
  execFileSync('mkfifo', [fifo]);
  const unread = openSync(fifo, constants.O_RDWR | constants.O_NONBLOCK);
  t.teardown(() => closeSync(unread));
  t.throws(
    () => {
      for (;;) writeSync(unread, 'x');
    },
    { code: 'EAGAIN' },
  );
  await assertUnhindered(t, pod, pod.spawn(['sh', '-c', 'exec "$@" 2>fifo', 'sh', ...SIDE, ...actor('TERM=143')]));
});

// Node cannot exit while one of its threads is in a write, so there the exit waits for the reader.
t.test('stderr is a socket that fills up', needsInit, async (t) => {
  const pod = createPod(t);
  const side = pod.spawn([...SIDE, ...actor('TERM=143')]);
  side.process.stderr.pause();
  await assertUnhindered(t, pod, side);
});

t.test('the last line is waited for when its write is held up', needs(needsInit, needsProgram('strace')), async (t) => {
  const heldUp = 'exec strace -f -o /dev/null -P "$(readlink /proc/$$/fd/2)" -e inject=write:delay_enter=600ms "$@"';
  const under = (command) => sh(heldUp, 'sh', ...command);
  const [wrapper, up] = await Promise.all([
    createPod(t).spawn(under([...epitaph, '--name', 'app', '--log-level', 'error', 'no-such-program'])).done,
    startUp(t, { processes: { app: { command: 'no-such-program' } } }, { under, args: ['--log-level', 'error'] }).done,
  ]);
  for (const result of [wrapper, up]) t.matchStrict(result, { code: 127, stderr: 'cannot run "no-such-program"' });
});
