import { chownSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { awaitFile, linesOf, server, sh, startUp } from '../support/group.js';
import { createPod, epitaph, needsInit, needsNamespaces, needsRoot } from '../support/pod.js';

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
  t.strictSame(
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
  const file = `processes:\n  a: {command: pwd, cwd: work}\n  b: {command: pwd}\n  c:\n    command: printf '%s\\n' "a; b" '$HOME' '*'\n`;
  writeFileSync(join(pod.dir, 'ci/up.yaml'), file);
  const { stdout } = await pod.run(['up', 'ci/up.yaml']);
  t.strictSame(linesOf('a', stdout), [join(pod.dir, 'ci/work')]);
  t.strictSame(linesOf('b', stdout), [pod.dir]);
  t.strictSame(linesOf('c', stdout), ['a; b', '$HOME', '*']);
});

t.test('a TMPDIR that is of no use is passed over', async (t) => {
  const up = startUp(
    t,
    { processes: { a: { command: sh('ls -ld "$EPITAPH_GRAVEYARD"') } } },
    { env: { TMPDIR: '/no/such' } },
  );
  t.matchStrict((await up.done).stdout, /^a \| drwx------.* \/tmp\/epitaph-up-/);
});

t.test('with nowhere to write, it says what to do', needsNamespaces, async (t) => {
  const readOnly =
    'for d in /tmp /dev/shm; do mount --bind $d $d && mount -o remount,bind,ro $d || exit; done; exec "$@"';
  const options = { env: { TMPDIR: '' }, under: (command) => sh(readOnly, 'sh', ...command) };
  const up = startUp(t, { processes: { a: { command: 'true' } } }, options);
  t.equal(await up.code, 125);
  t.matchStrict(up.stderr, /^.*\/tmp \(EROFS\), \/dev\/shm \(EROFS\): mount a writable volume and set TMPDIR to it\n$/);
});

t.test('stdin is empty, stays open, or is that of up', async (t) => {
  const processes = {
    none: { command: sh('cat; echo ended') },
    open: { command: sh('echo up; cat; echo ended'), stdin: 'open' },
    heir: { command: sh('read line; echo "$line"'), stdin: 'inherit', 'birth-deps': ['none:succeeded', 'open'] },
  };
  const up = startUp(t, { keystones: ['heir', 'none'], processes });
  await up.prints('open | up');
  up.tell('typed');
  t.equal(await up.code, 0);
  t.strictSame(
    ['none', 'open', 'heir'].map((name) => linesOf(name, up.stdout)),
    [['ended'], ['up'], ['typed']],
  );
});

t.test(
  'a process has no descriptor but its own three, and ignores no signal that up was told to',
  needsInit,
  async (t) => {
    const processes = {
      a: { command: sh('ls /proc/$$/fd; exec grep -E "^Sig(Blk|Ign)" /proc/self/status') },
      b: { command: 'true' },
    };
    const under = (command) => sh(`trap '' INT QUIT HUP; exec "$@" 7</dev/null`, 'sh', ...command);
    const { stdout } = await startUp(t, { processes }, { under }).done;
    t.strictSame(linesOf('a', stdout), ['0', '1', '2', `SigBlk:\t${'0'.repeat(16)}`, `SigIgn:\t${'0'.repeat(16)}`]);
  },
);

t.test('env files and variables reach the process, and a value stays one word', async (t) => {
  const prepare = (pod) => void writeFileSync(join(pod.dir, 'app.env'), "NAME='a b; c'\n");
  const processes = { a: { command: "printf '[%s]\\n' ${NAME} ${UNSET:-d} $$" }, b: { command: 'printenv NAME' } };
  const { stdout } = await startUp(t, { expand: true, 'env-file': 'app.env', processes }, { prepare }).done;
  t.strictSame([linesOf('a', stdout), linesOf('b', stdout)], [['[a b; c]', '[d]', '[$]'], ['a b; c']]);
});

t.test('a path in an option starts from the directory of its process', async (t) => {
  const prepare = (pod) => void mkdirSync(join(pod.dir, 'work'));
  const a = { command: sh(`echo new >conf; ${awaitFile('seen')}`), cwd: 'work', 'on-change': 'conf=exec:touch seen' };
  t.equal(await startUp(t, { processes: { a } }, { prepare }).code, 0);
});

t.test("one process's end touches neither the orphans nor the hooks of another", needsNamespaces, async (t) => {
  const stays = `touch started; (sh -c '${awaitFile('go')}; touch orphan' &); ${awaitFile('orphan')}; ${awaitFile('hook')}`;
  const processes = {
    stays: {
      command: sh(stays),
      ready: `exec:sh -c 'test -e started || exit; touch probing; ${awaitFile('go')}; touch hook'`,
    },
    leaves: { command: sh(`sleep 999 & ${awaitFile('probing')}`), 'post-stop': 'exec:true' },
    after: { command: 'touch go', 'birth-deps': 'leaves:exited' },
  };
  const { code, stderr } = await startUp(t, { processes }).done;
  t.equal(code, 0);
  t.matchStrict(stderr, /leaves\]: sent TERM to what the child left behind: \w+ \(pid \d+\)\n/);
});

t.test('a step can write an env file, and a restart gets the new secret, in env and command too', async (t) => {
  const app = {
    command: sh(
      'echo $$PASSWORD $$URL $$0; test $$PASSWORD = new || { echo PASSWORD=new >s.env; exec sleep 999; }',
      '$PASSWORD',
    ),
    'env-file': 's.env',
    env: { URL: 'db://${PASSWORD}' },
    'on-change': 's.env=restart',
  };
  const processes = { fetch: { command: sh('echo PASSWORD=old >s.env') }, app };
  const { code, stdout, stderr } = await startUp(t, { expand: true, setup: 'fetch', processes }).done;
  t.strictSame([code, linesOf('app', stdout)], [0, ['old db://old old', 'new db://new new']], stderr);
});

t.test('an env file that nobody has written fails its process', async (t) => {
  const processes = { step: { command: 'true' }, app: { command: 'echo ran', 'env-file': 's.env' } };
  t.matchStrict(await startUp(t, { setup: 'step', processes }).done, {
    code: 2,
    stdout: /^$/,
    stderr: 's.env" (ENOENT)',
  });
});

t.test('an env file that is a pipe is read once, and serves every start', async (t) => {
  const a = { command: sh('echo $KEY; mkdir tried 2>&- && exit 1; :'), restart: 'on-failure' };
  const under = (command) => sh('echo KEY=piped | "$@"', 'sh', ...command);
  t.equal(
    (await startUp(t, { 'env-file': '/dev/stdin', processes: { a } }, { under }).done).stdout,
    'a | piped\na | piped\n',
  );
});

t.test("the caller's descriptors can be read, as bash's <(…) needs", async (t) => {
  const pod = createPod(t);
  const file = JSON.stringify({
    'env-file': '/dev/fd/7',
    processes: { a: { command: sh('echo $KEY $PWD'), cwd: '.' } },
  });
  const { stdout } = await pod.spawn(['bash', '-c', '"$@" up <(echo "$0") 7< <(echo KEY=piped)', file, ...epitaph])
    .done;
  t.equal(stdout, `a | piped ${pod.dir}\n`);
});

t.test('two processes cannot name one pipe, since the second would get nothing', async (t) => {
  const process = { command: 'true', 'env-file': '/dev/stdin' };
  const under = (command) => sh('echo KEY=piped | "$@"', 'sh', ...command);
  const up = startUp(t, { processes: { a: process, b: { ...process } } }, { under });
  t.matchStrict(await up.done, { code: 2, stderr: 'can be read only once' });
});

t.test('a descriptor that is not open is not taken for an env file that is yet to be written', async (t) => {
  const processes = { step: { command: 'true' }, app: { command: 'true', 'env-file': '/dev/fd/99' } };
  t.matchStrict(await startUp(t, { setup: 'step', processes }).done, { code: 2, stderr: '"/dev/fd/99" (ENOENT)' });
});

t.test('an option does not fall back on its default while its env file is yet to be written', async (t) => {
  const app = { command: 'true', 'env-file': 's.env', ready: 'localhost:${PORT:-80}' };
  t.matchStrict(await startUp(t, { expand: true, setup: 'step', processes: { step: { command: 'true' }, app } }).done, {
    code: 2,
    stderr: 'PORT may come from an env file',
  });
});

t.test("a link in a directory that is given by its descriptor hands over no file of root's", needsRoot, async (t) => {
  const pod = createPod(t);
  const at = (name) => join(pod.dir, name);
  writeFileSync(at('root.env'), 'KEY=hunter2', { mode: 0o600 });
  mkdirSync(at('theirs'));
  chownSync(at('theirs'), 4005, 4005);
  symlinkSync(at('root.env'), at('theirs/a.env'));
  const a = { user: '4005:4005', 'env-file': '/dev/fd/7/a.env', command: 'printenv KEY' };
  writeFileSync(at('up.yaml'), JSON.stringify({ processes: { a } }));
  t.hasStrict(await pod.spawn(sh('exec "$@" up up.yaml 7<theirs', 'sh', ...epitaph)).done, { code: 2, stdout: '' });
});
