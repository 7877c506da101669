import { existsSync, readFileSync } from 'node:fs';
import t from 'tap';
import { awaitFile, linesOf, sh, startUp } from '../support/group.js';
import { loseSupervisor } from '../support/peers.js';
import { createPod, epitaph, needs, needsInit, needsNamespaces, needsProgram, until } from '../support/pod.js';
import { needsLinux } from '../support/programs.js';

const quiet = (command) => ({ command, 'log-level': 'silent' });
const one = (script) => ({ processes: { a: quiet(sh(script)) } });
const prompting = (script) => ({ processes: { a: { ...quiet(sh(script)), stdin: 'inherit' } } });
const redirected = (redirection) => ({ under: (command) => sh(`exec "$@" ${redirection}`, 'sh', ...command) });
const counting = (count) => Array.from({ length: count }, (_, index) => String(index + 1));

t.test('each line has its prefix, on the stream that it was written to', async (t) => {
  const processes = {
    a: quiet(sh('printf "one\\n\\nno end"; echo err >&2')),
    long: { ...quiet('echo two'), 'birth-deps': 'a:exited' },
  };
  const up = startUp(t, { processes });
  await up.done;
  t.strictSame(linesOf('a', up.stdout), ['one', '', 'no end']);
  t.matchStrict(up.stdout, /^long \| two\n/m);
  t.matchStrict(up.stderr, /^a {4}\| err\n/m);
});

t.test('lines of several writers arrive whole and in order, with both streams in one pipe', async (t) => {
  const count = 'seq 60000';
  const up = startUp(t, { processes: { a: quiet(sh(count)), b: quiet(sh(`${count} >&2`)) } }, redirected('2>&1'));
  await up.done;
  for (const name of ['a', 'b']) t.ok(linesOf(name, up.stdout).join() === counting(60000).join(), name);
});

t.test('an unfinished line is shown, and goes on where it stopped', async (t) => {
  const up = startUp(t, prompting(`printf 'working...'; ${awaitFile('go')}; echo done`));
  await up.prints('a | working...');
  up.touch('go');
  t.equal((await up.done).stdout, 'a | working...done\n');
});

t.test('a line of 2 MiB stays whole while another process writes', async (t) => {
  const half = `head -c ${1024 * 1024} /dev/zero | tr '\\0' x`;
  const a = quiet(sh(`${half}; touch begun; ${awaitFile('go')}; ${half}; echo`));
  const up = startUp(t, { processes: { a, b: quiet(sh(`${awaitFile('begun')}; echo between`)) } });
  await up.prints('b | between');
  up.touch('go');
  t.strictSame(
    linesOf('a', (await up.done).stdout).map(({ length }) => length),
    [2 * 1024 * 1024],
  );
});

t.test('a huge line and bytes that are no text pass unchanged', async (t) => {
  const up = startUp(t, one(String.raw`head -c 20000000 /dev/zero; printf '\377\376\n'`), redirected('>out'));
  t.equal(await up.code, 0);
  const expected = Buffer.concat([Buffer.from('a | '), Buffer.alloc(20_000_000), Buffer.from([0xff, 0xfe, 0x0a])]);
  t.ok(readFileSync(up.path('out')).equals(expected));
});

t.test('a process can open /dev/stdout', needs(needsLinux, needsInit.skip ? needsProgram('mkfifo') : {}), async (t) => {
  t.equal((await startUp(t, one('echo reopened >/dev/stdout')).done).stdout, 'a | reopened\n');
});

t.test('output arrives where there is no mkfifo', async (t) => {
  const under = (command) => ['env', 'PATH=/no/such/directory', ...command];
  const processes = { a: { ...quiet('seq 30000'), env: { PATH: process.env.PATH } } };
  t.equal(linesOf('a', (await startUp(t, { processes }, { under }).done).stdout).length, 30000);
});

t.test('a reader that pauses holds the writer back, and loses nothing', async (t) => {
  const processes = { a: quiet(sh('seq 600000; touch written')), b: quiet(sh(`${awaitFile('go')}; echo alive >&2`)) };
  const up = startUp(t, { processes });
  up.process.stdout.pause();
  await until(() => up.process.stdout.readableLength > 0);
  up.touch('go');
  await up.logs('b | alive');
  t.notOk(existsSync(up.path('written')));
  up.process.stdout.resume();
  t.equal(await up.code, 0);
  t.ok(linesOf('a', up.stdout).join() === counting(600000).join());
});

for (const output of ['prefix', 'raw']) {
  t.test(`a reader that never reads does not keep up from obeying TERM, beside ${output} output`, async (t) => {
    const up = startUp(t, { processes: { a: quiet('yes'), b: { ...quiet('true'), output } } }, { isolated: false });
    up.process.stdout.pause();
    await until(() => up.process.stdout.readableLength > 0);
    up.signal('SIGTERM');
    await until(() => up.ended);
    t.ok(up.process.exitCode === 143 || (needsInit.skip && output === 'raw' && up.process.signalCode === 'SIGTERM'));
  });
}

t.test('output that a TERM leaves unwritten is no success', async (t) => {
  const script = `trap 'exit 0' TERM; yes '' | head -c 65536; touch written; ${awaitFile('never')}`;
  const up = startUp(t, { processes: { 'a-long-prefix': quiet(sh(script)) } });
  up.process.stdout.pause();
  await until(() => existsSync(up.path('written')));
  up.signal('SIGTERM');
  await until(() => up.ended);
  up.process.stdout.resume();
  t.matchStrict(await up.done, { code: 125, stderr: 'its reader is too slow' });
});

t.test('a hook that a slow reader holds up past its timeout is no success', async (t) => {
  const hooks = { 'post-stop': ['exec:seq 3000000', 'exec:touch over'], 'action-timeout': '2s' };
  const up = startUp(t, { processes: { a: { ...quiet('true'), ...hooks } } });
  up.process.stderr.pause();
  await until(() => existsSync(up.path('over')));
  up.process.stderr.resume();
  t.equal(await up.code, 125);
});

t.test('a hook that waits for the reader is no success under a new supervisor either', needsInit, async (t) => {
  const hooks = { 'post-stop': ['exec:seq 3000000', 'exec:seq 3000000', 'exec:touch over'], 'action-timeout': '2s' };
  const up = startUp(t, { processes: { a: { ...quiet('true'), ...hooks } } });
  up.process.stderr.pause();
  await until(() => up.process.stderr.readableLength > 16_000);
  await loseSupervisor(up);
  await until(() => existsSync(up.path('over')));
  up.process.stderr.resume();
  t.equal(await up.code, 125);
});

t.test("a new supervisor that inherits a hook's unfinished line still sees the next one wait", needsInit, async (t) => {
  const unfinished = `printf dumping; touch begun; exec sleep 999`;
  // The pause lets the short line go ahead, so the rest is all told to the supervisor before that line is written.
  const long = `${awaitFile('flooded')}; echo now; sleep 0.4; exec seq 3000000`;
  const hooks = [`exec:sh -c '${unfinished}'`, `exec:sh -c '${long}'`, 'exec:touch over'];
  const processes = {
    a: { ...quiet('true'), 'post-stop': hooks, 'action-timeout': '4s' },
    b: quiet(sh(`${awaitFile('go')}; seq 300000 >&2`)),
  };
  const up = startUp(t, { processes });
  up.process.stderr.pause();
  await until(() => existsSync(up.path('begun')));
  await loseSupervisor(up);
  up.touch('go');
  await until(() => up.process.stderr.readableLength > 16_000);
  up.touch('flooded');
  await until(() => existsSync(up.path('over')));
  up.process.stderr.resume();
  t.equal(await up.code, 125);
});

t.test('a new supervisor does not take silent hooks for waiting ones', needsInit, async (t) => {
  const hooks = { 'post-stop': ['exec:sleep 999', 'exec:cat long'], 'action-timeout': '2s' };
  const up = startUp(t, {
    processes: { a: { ...quiet(sh(`seq 6000 >long; echo up; ${awaitFile('go')}`)), ...hooks } },
  });
  await up.prints('a | up');
  await loseSupervisor(up);
  up.touch('go');
  t.equal(await up.code, 0, up.stderr);
});

t.test("a hook that runs out of time by itself is not the slow reader's fault", async (t) => {
  const hooks = { 'post-stop': ['exec:sleep 999', 'exec:touch over', 'exec:seq 5000'], 'action-timeout': '2s' };
  const processes = {
    a: { ...quiet(sh(awaitFile('go'))), ...hooks },
    b: quiet(sh('seq 300000 >&2')),
  };
  const up = startUp(t, { processes });
  up.process.stderr.pause();
  await until(() => up.process.stderr.readableLength > 16_000);
  up.touch('go');
  await until(() => existsSync(up.path('over')));
  up.process.stderr.resume();
  t.equal(await up.code, 0);
});

for (const [place, script] of [
  ['a file', 'exec "$@" 2>errors'],
  ['a pipe', '"$@" 2>&1 | cat >errors'],
  ['a socket', 'exec "$@"'],
]) {
  t.test(`all that a hook prints reaches ${place}`, async (t) => {
    const under = (command) => sh(script, 'sh', ...command);
    const hook = 'exec:seq 400000';
    const up = startUp(t, { processes: { a: { ...quiet('true'), 'post-stop': hook } } }, { under });
    const pod = createPod(t);
    const lone = pod.spawn(under([...epitaph, '--log-level', 'silent', '--post-stop', hook, 'true']));
    const errorsOf = async (run, { dir }) => {
      const { stderr } = await run.done;
      return place === 'a socket' ? stderr : readFileSync(`${dir}/errors`, 'utf8');
    };
    t.ok(linesOf('a', await errorsOf(up, up.pod)).join() === counting(400000).join(), 'under up');
    t.ok((await errorsOf(lone, pod)) === `${counting(400000).join('\n')}\n`, 'under a lone wrapper');
  });
}

t.test('a reader that leaves gives the writers SIGPIPE', needsProgram('bash'), async (t) => {
  const under = (command) => ['bash', '-c', 'set -o pipefail; "$@" | head -1', 'bash', ...command];
  t.matchStrict(await startUp(t, one('exec yes'), { under }).done, { code: 141, stdout: /^a \| y\n$/ });
  t.equal(await startUp(t, one('echo all'), { under }).code, 0);
});

t.test('output that the reader left before is no success', async (t) => {
  const up = startUp(t, one(`echo first; ${awaitFile('go')}; echo last`));
  await up.prints('first');
  up.process.stdout.destroy();
  up.touch('go');
  t.equal(await up.code, 141);
});

// Node puts /dev/null in place of a closed descriptor before the npm package can look.
t.test('a closed stdout is closed for the processes too', needsInit, async (t) => {
  t.equal(await startUp(t, one('echo result || exit 7'), redirected('>&-')).code, 7);
  t.equal(await startUp(t, one('echo only here >&2'), redirected('>&-')).code, 0);
});

for (const [title, orphan] of [
  ['silent', 'exec sleep 9999'],
  ['endless', 'exec yes'],
]) {
  t.test(`an orphan that holds the pipe does not keep up alive: ${title}`, needsNamespaces, async (t) => {
    // The executable loses track of an orphan only with its init, and the npm package once it has a session of its own.
    const [end, code] = needsInit.skip ? ['exit 3', 3] : ['kill -KILL $PPID', 137];
    const up = startUp(
      t,
      one(
        `echo last; (setsid sh -c 'touch orphaned; ${orphan}' &); ${awaitFile('orphaned')}; ${awaitFile('go')}; ${end}`,
      ),
    );
    await up.prints('a | last');
    up.touch('go');
    t.equal(await up.code, code);
  });
}

t.test('output that cannot be written is no success', needsLinux, async (t) => {
  t.matchStrict(await startUp(t, one('echo result'), redirected('>/dev/full')).done, {
    code: 125,
    stderr: /cannot write output \(ENOSPC\)/,
  });
  t.equal(await startUp(t, one('echo result; exit 3'), redirected('>/dev/full')).code, 3);
  t.equal(await startUp(t, one('echo result'), redirected('2>/dev/full')).code, 0, 'only logs were lost');
});

t.test('with both readers stalled, probes still run and the group still ends', needsNamespaces, async (t) => {
  const processes = {
    noise: { command: sh('yes & exec yes >&2') },
    job: { command: 'touch ran', 'birth-deps': 'file:///proc/self/cwd/go' },
  };
  const up = startUp(t, { keystones: 'job', processes });
  const streams = [up.process.stdout.pause(), up.process.stderr.pause()];
  await until(() => streams.every(({ readableLength }) => readableLength >= 16_384));
  up.touch('go');
  await until(() => existsSync(up.path('ran')));
  for (const stream of streams) stream.resume();
  t.equal(await up.code, 0);
});

t.test('raw output is what the process wrote, on the very descriptors of up', needsLinux, async (t) => {
  const processes = {
    a: quiet(sh('printf "no end"; readlink /proc/$$/fd/2 >&2')),
    b: { ...quiet('true'), output: 'prefix' },
  };
  const up = startUp(t, { output: 'raw', processes }, { args: ['--log-level', 'silent'], ...redirected('2>errors') });
  t.equal((await up.done).stdout, 'no end');
  t.equal(up.read('errors'), `${up.path('errors')}\n`);
});

t.test('json output is one object for each line, and so are the logs', async (t) => {
  const script = String.raw`printf 'a "b"\t\033[2J\n\303'; ${awaitFile('go')}; printf '\251 \377\n'; echo err >&2`;
  const up = startUp(t, { output: 'json', processes: { a: { command: sh(script), 'post-stop': 'exec:echo hook' } } });
  await up.prints('[2J');
  up.touch('go');
  const { stdout, stderr } = await up.done;
  const [out, err] = [stdout, stderr].map((text) =>
    text
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line)),
  );
  t.strictSame(
    out.map(({ message }) => message),
    ['a "b"\t\x1b[2J', 'é \ufffd'],
  );
  t.matchStrict(out[0], { name: 'a', stream: 'stdout', time: /^\d{4}-.*Z$/ });
  t.strictSame(
    err.filter(({ stream }) => stream).map(({ message }) => message),
    ['err', 'hook'],
  );
  t.ok(
    err.some(
      ({ source, name, message }) => source === 'epitaph' && name === 'a' && message === 'ran --post-stop exec:echo',
    ),
  );
});

t.test('an unfinished line of json output says so', async (t) => {
  const up = startUp(t, { output: 'json', ...prompting(`printf begun; ${awaitFile('go')}; echo ended`) });
  await up.prints('"message":"begun","partial":true}\n');
  up.touch('go');
  t.matchStrict((await up.done).stdout, /"message":"ended"}\n$/);
});

t.test('the log options of up are the defaults of its processes', async (t) => {
  const processes = { a: { command: 'echo out' }, b: { command: 'true', 'log-level': 'debug' } };
  const { stdout, stderr } = await startUp(t, { processes }, { args: ['--log-level', 'warn', '--log-format', 'json'] })
    .done;
  t.equal(stdout, 'a | out\n');
  t.strictSame(
    [
      ...new Set(
        stderr
          .trimEnd()
          .split('\n')
          .map((line) => JSON.parse(line).name),
      ),
    ],
    ['b'],
  );
});

t.test(
  'prefixes are coloured on a terminal, but not under NO_COLOR',
  needs(needsLinux, needsProgram('script')),
  async (t) => {
    const under = (command) => ['script', '-qec', command.join(' '), '/dev/null'];
    const show = async (env) =>
      (await startUp(t, one('echo hi'), { under, env: { TERM: 'xterm', ...env } }).done).stdout;
    t.matchStrict(await show({}), '\x1b[36ma |\x1b[0m hi');
    t.matchStrict(await show({ NO_COLOR: '1' }), /^a \| hi/m);
  },
);
