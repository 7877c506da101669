import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { attempt } from '../../lib/io/attempt.js';
import { actor, createPod, until } from '../fixtures/pod.js';
import { publishes } from '../fixtures/probing.js';
import { needsLinux } from '../fixtures/programs.js';

const readLines = (pod, file) =>
  until(() => existsSync(join(pod.dir, file)) && readFileSync(join(pod.dir, file), 'utf8').match(/.*(?=\n)/g));

function isRunning(pid) {
  try {
    process.kill(Number(pid), 0);
    return !existsSync('/proc/self') || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

t.test('ready once the command exits 0', async (t) => {
  const pod = createPod(t);
  const wrapper = pod.wrap('db', ['--ready', 'exec:sh -c "echo noise; echo noise >&2; test -e flag"'], actor());
  await publishes(pod, 'db', 'exit 1');
  t.notOk(pod.tombstone('db').Ready);
  writeFileSync(join(pod.dir, 'flag'), '');
  await pod.has('db', 'Ready');
  t.notMatch(wrapper.stdout + wrapper.stderr, 'noise');
});

t.test("it is found on the app's PATH, gets the app's variables, and nothing expands", async (t) => {
  const pod = createPod(t);
  const bin = join(pod.dir, 'bin');
  mkdirSync(bin);
  const script = '#!/bin/sh\nprintf "%s\\n" "$@" "$COLOUR" "${EPITAPH_NAME-withheld}" >seen\n';
  writeFileSync(join(bin, 'check'), script, { mode: 0o755 });
  const env = { PATH: `${bin}:${process.env.PATH}`, COLOUR: 'red', EPITAPH_NAME: 'db' };
  pod.start(['--ready', `exec:check 'two words' $COLOUR * ;`, ...actor()], { env });
  await pod.has('db', 'Ready');
  t.equal(readFileSync(join(pod.dir, 'seen'), 'utf8'), 'two words\n$COLOUR\n*\n;\nred\nwithheld\n');
});

t.test('a missing command is said to be missing', async (t) => {
  const pod = createPod(t);
  pod.wrap('db', ['--ready', 'exec:no-such-check'], actor());
  await t.resolves(publishes(pod, 'db', 'command not found'));
});

t.test('one that hangs is killed with all that it started, and tried again', async (t) => {
  const pod = createPod(t);
  pod.wrap('db', ['--ready', `exec:sh -c 'test -s pid && exit; sleep 100 & echo $! >pid; wait'`], actor());
  const [pid] = await readLines(pod, 'pid');
  await pod.has('db', 'Ready');
  await t.resolves(until(() => !isRunning(pid)));
});

t.test('what a probe leaves behind holds nothing up, and does not pile up', async (t) => {
  const pod = createPod(t);
  pod.wrap('db', ['--ready', `exec:sh -c 'sleep 100 & echo $! >pid'`], actor());
  await pod.has('db', 'Ready');
  const [pid] = await readLines(pod, 'pid');
  await t.resolves(until(() => !isRunning(pid)));
});

t.test('an attempt in flight ends with the wrapper', async (t) => {
  const pod = createPod(t);
  const wrapper = pod.wrap('db', ['--ready', `exec:sh -c 'echo $$ >pid; exec sleep 100'`], actor());
  const [pid] = await readLines(pod, 'pid');
  wrapper.tell('exit 3');
  t.equal(await wrapper.code, 3);
  await t.resolves(until(() => !isRunning(pid)));
});

t.test('in a list of dependencies it runs to the end of its line', async (t) => {
  const pod = createPod(t);
  const env = {
    EPITAPH_BIRTH_DEPS: `file://${pod.dir}, exec:test -e a,b\r\nexec:true`,
    EPITAPH_BIRTH_TIMEOUT: 'never',
  };
  const wrapper = pod.wrap('job', [], ['echo', 'ran'], { env });
  await publishes(pod, 'job', 'exec:test: exit 1');
  t.equal(wrapper.stdout, '');
  writeFileSync(join(pod.dir, 'a,b'), '');
  t.match(await wrapper.done, { code: 0, stdout: 'ran\n' });
});

t.test('epitaph wait takes it, and leaves no attempt behind', async (t) => {
  const pod = createPod(t);
  t.equal((await pod.run(['wait', 'exec:test a,b = a,b', '--timeout', '1m'])).code, 0);
  t.match(await pod.run(['wait', 'exec:false', '--timeout', '0']), { code: 124, stderr: 'exit 1' });
  const wait = pod.start(['wait', `exec:sh -c 'echo $$ >pid; exec sleep 200'`, '--timeout', 'never']);
  const [pid] = await readLines(pod, 'pid');
  wait.signal('SIGTERM');
  t.equal(await wait.code, 143);
  await t.resolves(until(() => !isRunning(pid)));
});

t.test('nor does it when it times out', needsLinux, async (t) => {
  const pod = createPod(t);
  // The attempt is known by its directory, since it may be killed before it could write its pid.
  const isInPod = (pid) => attempt(() => readlinkSync(`/proc/${pid}/cwd`)) === pod.dir;
  const known = pod.spawn(['sleep', '200']);
  t.ok(isInPod(known.pid), 'one that was left would be found');
  await known.destroy();
  t.match(await pod.run(['wait', 'exec:sleep 200', '--timeout', '1s']), { code: 124, stderr: 'exec:sleep' });
  await t.resolves(until(() => !readdirSync('/proc').some(isInPod)));
});

t.test('as a death dependency it releases the wrapper', async (t) => {
  const pod = createPod(t);
  const wrapper = pod.wrap('side', ['--death-deps', 'exec:test -e done'], actor('TERM=143'));
  await wrapper.prints('up');
  writeFileSync(join(pod.dir, 'done'), '');
  t.equal(await wrapper.code, 0);
});
