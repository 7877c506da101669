import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { linesOf, server, sh, startUp } from '../fixtures/group.js';
import { createPod, epitaph, needsNamespaces } from '../fixtures/pod.js';

t.test('a process gets the environment of up, less the options that were meant for a wrapper round it', async (t) => {
  const env = {
    KEPT: 'outer',
    BOTH: 'outer',
    EPITAPH_BIRTH_DEPS: 'nobody',
    KUBEXIT_DEATH_DEPS: 'nobody',
    EPITAPH_RUN_ID: 'x',
  };
  const up = startUp(t, 'processes:\n  a:\n    command: env\n    env: {BOTH: 1.10, ID: 007, FLAG: no, EMPTY: }\n', {
    env,
  });
  t.equal(await up.code, 0);
  const seen = Object.fromEntries(linesOf('a', up.stdout).map((line) => line.split('=')));
  t.hasStrict(seen, { KEPT: 'outer', BOTH: '1.10', ID: '007', FLAG: 'no', EMPTY: '' });
  t.same(
    Object.keys(seen).filter((name) => /^(EPITAPH|KUBEXIT)_/.test(name)),
    ['EPITAPH_GRAVEYARD'],
  );
  t.ok(seen.EPITAPH_GRAVEYARD.startsWith(`${up.tmp}/`));
});

t.test('a process can ask about its peers', async (t) => {
  const job = { command: [...epitaph, 'wait', 'side:ready', '--timeout=0'] };
  t.equal(await startUp(t, { keystones: 'job', sidecars: 'side', processes: { job, side: server('side') } }).code, 0);
});

t.test('cwd is relative to the file, and a command is split but not expanded', async (t) => {
  const pod = createPod(t);
  mkdirSync(join(pod.dir, 'ci/work'), { recursive: true });
  const file = `processes:\n  a: {command: pwd, cwd: work}\n  b: {command: pwd}\n  c:\n    command: printf '%s\\n' "a; b" $HOME *\n`;
  writeFileSync(join(pod.dir, 'ci/up.yaml'), file);
  const { stdout } = await pod.run(['up', 'ci/up.yaml']);
  t.same(linesOf('a', stdout), [join(pod.dir, 'ci/work')]);
  t.same(linesOf('b', stdout), [pod.dir]);
  t.same(linesOf('c', stdout), ['a; b', '$HOME', '*']);
});

t.test('a TMPDIR that is of no use is passed over', async (t) => {
  const up = startUp(
    t,
    { processes: { a: { command: sh('ls -ld "$EPITAPH_GRAVEYARD"') } } },
    { env: { TMPDIR: '/no/such' } },
  );
  t.match((await up.done).stdout, /^a \| drwx------.* \/tmp\/epitaph-up-/);
});

t.test('with nowhere to write, it says what to do', needsNamespaces, async (t) => {
  const readOnly =
    'for d in /tmp /dev/shm; do mount --bind $d $d && mount -o remount,bind,ro $d || exit; done; exec "$@"';
  const options = { env: { TMPDIR: '' }, under: (command) => sh(readOnly, 'sh', ...command) };
  const up = startUp(t, { processes: { a: { command: 'true' } } }, options);
  t.equal(await up.code, 125);
  t.match(up.stderr, /^.*\/tmp \(EROFS\), \/dev\/shm \(EROFS\): mount a writable volume and set TMPDIR to it\n$/);
});
