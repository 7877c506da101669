import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createPod, epitaph, form, needs, needsInit, needsProgram } from '../support/pod.js';
import { needsCompiler, needsSmallAddressSpace, program } from '../support/programs.js';

/** Runs the same probe bare and wrapped, and returns what it saw once both agree. */
async function compare(t, setting, { args = [], env = {}, flags = [] } = {}) {
  const pod = createPod(t);
  const inspect = async (wrapper) => {
    const command = [program('launch'), setting, ...wrapper, program('inspect'), ...args];
    const { code, stderr } = await pod.spawn(command, { env }).done;
    t.equal(code, 0, 'it ran', { stderr });
    const report = readFileSync(join(pod.dir, 'inspected'), 'utf8').replace(
      /variable EPITAPH_(RESTART=no|RUN_TIMEOUT=99h)\n/,
      wrapper.length > 0 ? '$&' : '',
    );
    rmSync(join(pod.dir, 'inspected'));
    // Node raises its own limit on open files, and cannot put it back for a child.
    return form === 'npm' ? report.replace(/^limit 7 .*\n/m, '') : report;
  };
  const bare = await inspect([]);
  t.strictSame((await inspect([...epitaph, ...flags, '--'])).split('\n'), bare.split('\n'), 'wrapped is as bare');
  return bare;
}

const needsBoth = needs(needsInit, needsCompiler);

t.test('arguments that look like options, to us or to Node', needsCompiler, async (t) => {
  const seen = await compare(t, 'plain', {
    args: ['', '--', '--help', '--inspect', '--env-file=x', 'a b', 'é\n', '$HOME'],
  });
  t.matchStrict(seen, 'argument \nargument --\nargument --help\n');
});

t.test('bytes that are not UTF-8, and malformed or repeated variables', needsBoth, async (t) => {
  const seen = await compare(t, 'bytes');
  t.matchStrict(seen, 'argument \\xff\\xc3(\\x80\n');
  t.matchStrict(seen, 'variable TWICE=1\nvariable no equals sign\nvariable TWICE=2\n');
});

t.test('an environment larger than a socket buffer', needsCompiler, async (t) => {
  const env = Object.fromEntries(Array.from({ length: 8 }, (_, index) => [`BIG${index}`, 'x'.repeat(100_000)]));
  t.ok((await compare(t, 'plain', { env })).length > 800_000);
});

t.test("variables that are the app's, with a graveyard in use", needsCompiler, async (t) => {
  const env = { CHOKIDAR_USEPOLLING: '1', MALLOC_ARENA_MAX: '7', UV_THREADPOOL_SIZE: '2' };
  const flags = ['--name', 'app', '--death-deps', 'other'];
  t.matchStrict(await compare(t, 'plain', { env, flags }), 'variable CHOKIDAR_USEPOLLING=1');
});

t.test('the directory, the umask and the priority', needsCompiler, async (t) => {
  t.matchStrict(await compare(t, 'place', { flags: ['--name', 'app'] }), 'umask 057');
});

t.test('limits too tight for Node', needs(needsBoth, needsSmallAddressSpace), async (t) => {
  t.matchStrict(await compare(t, 'limits'), 'limit 7 16 ');
});

t.test('blocked and ignored signals, CHLD and real-time ones among them', needsBoth, async (t) => {
  const seen = await compare(t, 'signals');
  t.matchStrict(seen, /SigBlk:\s+0000008080004800/);
  t.matchStrict(seen, /SigIgn:\s+00020001[08]0011001/);
});

t.test('open descriptors, with their flags and offsets', needsCompiler, async (t) => {
  const seen = await compare(t, 'descriptors');
  t.matchStrict(seen, /^fd 3 .* offset 7$/m);
  t.matchStrict(seen, /^fd 200 /m);
});

t.test('a non-blocking stdout', needsBoth, async (t) => {
  t.matchStrict(await compare(t, 'nonblocking'), /^fd 1 .* flags 4002 /m);
});

t.test('closed stdin, stdout and stderr', needsBoth, async (t) => {
  t.notMatch(await compare(t, 'closed', { flags: ['--name', 'app'] }), /^fd [012] /m);
});

t.test('shared pipes stay blocking after a hook has run and sockets have closed', needsCompiler, async (t) => {
  const pod = createPod(t);
  const script = 'read line; INSPECT_TO_STDOUT=1 exec "$0"';
  const app = pod.wrap('app', ['--ready', 'exec:true'], ['sh', '-c', script, program('inspect')]);
  await pod.has('app', 'Ready');
  app.tell('go');
  const { stdout } = await app.done;
  t.strictSame(stdout.match(/(?<=^fd [012] .* flags )\d+/gm), ['2', '2', '2']);
});

t.test('flags that the child sets on a shared pipe outlast the wrapper', needsBoth, async (t) => {
  const script = '"$@"; INSPECT_TO_STDOUT=1 exec "$0"';
  const wrapped = [...epitaph, '--', program('launch'), 'nonblocking', '/bin/true'];
  const { stdout } = await createPod(t).spawn(['sh', '-c', script, program('inspect'), ...wrapped]).done;
  t.matchStrict(stdout, /^fd 1 .* flags 4002 /m);
});

t.test('sockets that were addressed to the wrapper are addressed to the child', needsInit, async (t) => {
  const script = `LISTEN_PID=$$ exec "$@" -- sh -c 'test $LISTEN_PID = $$'`;
  t.equal(await createPod(t).spawn(['sh', '-c', script, 'sh', ...epitaph]).code, 0);
});

t.test('setsid runs its command to the end', needs(needsInit, needsProgram('setsid')), async (t) => {
  t.equal((await createPod(t).run(['--', 'setsid', 'sh', '-c', 'exit 3'])).code, 3);
});
