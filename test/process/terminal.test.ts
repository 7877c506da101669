import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import {
  childrenOf,
  createPod,
  epitaph,
  needs,
  needsInit,
  needsNamespaces,
  needsProgram,
  stateOf,
  until,
} from '../support/pod.js';
import { needsCompiler, program, signalsIn } from '../support/programs.js';

const needsTerminal = needs(needsCompiler, needsNamespaces, needsProgram('script'), needsProgram('bash'));
const needsBoth = needs(needsTerminal, needsInit);
const [CTRL_C, CTRL_Z, CTRL_BACKSLASH] = ['\x03', '\x1a', '\x1c'];

/** An interactive bash on a pseudo-terminal. In it, $E is epitaph and $LISTEN is listen.c. */
async function openShell(t) {
  const pod = createPod(t);
  const env = { E: epitaph.join(' '), LISTEN: program('listen'), TERM: 'dumb', SHELL: '/bin/sh', HISTFILE: '' };
  const shell = pod.spawn(['script', '-qefc', 'PS1="ready> " exec bash --norc -i', '/dev/null'], {
    env,
    isolated: true,
  });
  await shell.prints('ready> ');
  /** Types, and resolves with what the terminal shows from then on, once that matches. */
  const type = async (keys, pattern) => {
    const start = shell.stdout.length;
    shell.process.stdin.write(keys);
    await until(
      () => pattern.test(shell.stdout.slice(start)),
      () => `${pattern} in ${shell.stdout.slice(start)}`,
    );
    return shell.stdout.slice(start);
  };
  const wrapper = () => childrenOf(childrenOf(shell.pid)[0])[0];
  /** For a command that prints "up PID". Until the init is at rest, it takes a Ctrl-C for one that came before the fork. */
  const start = async (line) => {
    await type(line, /up \d+/);
    await until(() => stateOf(wrapper()) === 'S');
  };
  return { pod, shell, type, wrapper, start };
}

t.test('Ctrl-C reaches the child exactly once', needsTerminal, async (t) => {
  const { shell, type, start } = await openShell(t);
  await start('$E -- $LISTEN 3\n');
  for (let presses = 0; presses < 5; presses++) await type(CTRL_C, /got 2/);
  await type(CTRL_BACKSLASH, /ready> /);
  t.strictSame(signalsIn(shell.stdout), [2, 2, 2, 2, 2, 3]);
});

t.test('Ctrl-C reaches a child that has left the process group', needsBoth, async (t) => {
  const { type } = await openShell(t);
  await type('$E -- $LISTEN apart 2\n', /up \d+/);
  t.strictSame(signalsIn(await type(CTRL_C, /ready> /)), [2]);
});

t.test('an INT from kill is forwarded, on a terminal too', needsBoth, async (t) => {
  const { type } = await openShell(t);
  await type('$E -- $LISTEN 2 &\n', /up \d+/);
  t.strictSame(signalsIn(await type('kill -INT $!; wait $!; echo code=$?\n', /code=0/)), [2]);
});

t.test('the child reads the terminal, and Ctrl-Z and fg work', needsTerminal, async (t) => {
  const { type, wrapper } = await openShell(t);
  await type(`$E -- sh -c 'echo up $$; while read line; do echo "read <$line>"; done; exit 7'\n`, /up \d+/);
  for (const word of ['one', 'two']) {
    t.matchStrict(await type(CTRL_Z, /ready> /), 'Stopped');
    // The npm package may stop before its child does, which would then read the f of fg.
    await until(() => childrenOf(wrapper()).some((pid) => stateOf(pid) === 'T'));
    await type('fg\n', /exit 7/);
    await type(`${word}\n`, new RegExp(`read <${word}>`));
  }
  await type('\x04', /ready> /);
  t.matchStrict(await type('echo code=$?\n', /code=\d+/), 'code=7');
});

t.test('a child that suspends itself gives the prompt back', needsBoth, async (t) => {
  const { type } = await openShell(t);
  t.matchStrict(await type(`$E -- sh -c 'kill -TSTP $$; echo resumed $$'\n`, /ready> /), 'Stopped');
  t.matchStrict(await type('fg\n', /ready> /), /resumed \d+/);
});

t.test('a background job that reads the terminal is stopped', needsTerminal, async (t) => {
  const { type } = await openShell(t);
  t.matchStrict(await type('$E -- head -n 1 & wait $!; echo code=$?\n', /code=\d+/), 'code=149');
});

t.test('Ctrl-Z and Ctrl-C work while it waits for a dependency', needsTerminal, async (t) => {
  const { pod, type, wrapper } = await openShell(t);
  await type('$E --name app --birth-deps absent -- true\n', /absent[^]*absent/);
  t.matchStrict(await type(CTRL_Z, /ready> /), 'Stopped');
  await type('fg\n', /absent/);
  // bash names the job, then gives it the terminal, and then continues it.
  await until(() => stateOf(wrapper()) !== 'T');
  await type(CTRL_C, /ready> /);
  t.matchStrict(pod.tombstone('app'), { ExitCode: 130, Reason: 'NeverStarted' });
});

t.test('terminal settings stay as the child left them', needsBoth, async (t) => {
  const { pod, type } = await openShell(t);
  const settings = (name) => readFileSync(join(pod.dir, name), 'utf8');
  await type('stty -g >before; $E -- stty intr ^T; stty -g >after; echo code=$?\n', /code=0/);
  t.not(settings('after'), settings('before'));
});

t.test(
  'with --signal-scope group, a signal reaches descendants but not the rest of the job',
  needsTerminal,
  async (t) => {
    const { pod, type } = await openShell(t);
    const output = (name) => readFileSync(join(pod.dir, name), 'utf8');
    const child = `sh -c 'trap : USR1; echo $PPID >wrapper; $LISTEN 10 >grandchild; echo finished $$ >&2'`;
    await type(
      `touch grandchild neighbour; $E --signal-scope group -- ${child} | $LISTEN 12 >neighbour &\n`,
      /ready> /,
    );
    await until(() => output('grandchild').includes('up') && output('neighbour').includes('up'));
    await type('kill -USR1 $(cat wrapper)\n', /finished \d+/);
    await type('kill -USR2 $!; wait; echo code=$?\n', /code=0/);
    t.strictSame(signalsIn(output('grandchild')), [10]);
    t.strictSame(signalsIn(output('neighbour')), [12]);
  },
);

t.test(
  'after Ctrl-C, an app whose launcher has left drains undisturbed',
  needs(needsBoth, needsProgram('python3')),
  async (t) => {
    const { type, start } = await openShell(t);
    // The app outlasts the 2 s that leftovers get when there is no stop, and a TERM would end it.
    const app = `trap "sleep 3; echo drained $$; exit" INT; echo up $$; while :; do sleep 0.05; done`;
    await type(`APP='${app}'\n`, /ready> /);
    const launcher = `python3 -c 'import subprocess, sys; subprocess.Popen(sys.argv[1:]).wait()'`;
    await start(`$E -- ${launcher} sh -c "$APP"\n`);
    t.matchStrict(await type(CTRL_C, /ready> /), /drained \d+/);
  },
);

t.test("after Ctrl-C, a script's background job, which ignores it, gets TERM", needsBoth, async (t) => {
  const { type } = await openShell(t);
  // The job says so itself: between its fork and its first command it does not ignore Ctrl-C yet.
  await type(`$E --grace-period never -- sh -c '{ echo up $$; exec sleep 999; } & wait'\n`, /up \d+/);
  t.matchStrict(await type(CTRL_C, /ready> /), /sent TERM .*: (sleep|sh) /);
});
