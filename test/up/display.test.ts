import t from 'tap';
import { joinWords } from '../../lib/values/words.js';
import { awaitFile, linesOf, sh, startUp } from '../support/group.js';
import { supervisorOf } from '../support/peers.js';
import { epitaph, needs, needsInit, needsNamespaces, needsProgram, stateOf, until } from '../support/pod.js';

t.jobs = 3;
const onTerminal = (after = '') => ({
  env: { SHELL: '/bin/sh', NO_COLOR: '1' },
  under: (command) => ['script', '-qefc', `stty cols 100 rows 30; ${joinWords(command)} ${after}`, '/dev/null'],
});
const needsTerminal = () => needs(needsInit, needsProgram('script'));
const WHICH = sh('for fd in 1 2; do test -t $fd && echo $fd; done; echo end');

t.test(
  'on a terminal, each process has one, so a line shows without a flush',
  needs(needsTerminal(), needsProgram('python3')),
  async (t) => {
    const side = { command: ['python3', '-c', 'import time; print("serving"); time.sleep(999)'], ready: 'log:serving' };
    const processes = {
      side,
      job: { command: sh('stty size <&1; echo $PAGER') },
      pipe: { command: WHICH, tty: false },
    };
    const { code, stdout } = await startUp(t, { sidecars: 'side', keystones: ['job', 'pipe'], processes }, onTerminal())
      .done;
    t.strictSame(
      [code, linesOf('job', stdout).slice(-2), linesOf('pipe', stdout).at(-1)],
      [0, ['30 93', 'cat'], 'end'],
    );
    t.notMatch(stdout, /pipe \| \d/);
  },
);

t.test('a stderr that is no terminal stays a pipe', needsTerminal(), async (t) => {
  const { stdout } = await startUp(t, { processes: { a: { command: WHICH } } }, onTerminal('2>log')).done;
  t.strictSame(linesOf('a', stdout), ['1', 'end']);
});

t.test('tty: true gives one anywhere, and every byte arrives', needs(needsInit), async (t) => {
  const processes = { a: { command: WHICH }, raw: { command: 'seq 100000', output: 'raw', 'birth-deps': 'a:exited' } };
  const { code, stdout } = await startUp(t, { tty: true, processes }).done;
  t.equal(code, 0);
  t.ok(stdout === `a | 1\na | 2\na | end\n${Array.from({ length: 100_000 }, (_, n) => `${n + 1}\n`).join('')}`);
});

t.test(
  "a process keeps its colours, and cannot wipe the others' lines or its own name",
  needs(needsInit),
  async (t) => {
    const a = { command: ['printf', String.raw`\033c\033[2J\033[H\033[32mok\033[0m\n1%%\r\033[K9%%\n`], tty: true };
    t.equal((await startUp(t, { processes: { a } }).done).stdout, 'a | \x1b[32mok\x1b[0m\na | 1%\ra | \x1b[K9%\n');
  },
);

t.test("lines get the time, and CI's commands stay at the start of theirs", async (t) => {
  const commands = [
    '::error file=a.js::bad',
    '::endgroup::',
    '##vso[task.logissue]x',
    "##teamcity[testStarted name='a']",
  ];
  const a = { command: ['printf', '%s\\n', '::1 - GET /', ...commands, 'see ::error::x'] };
  const { stdout } = await startUp(t, { timestamps: true, processes: { a } }).done;
  t.strictSame(stdout.replace(/^\d\d:\d\d:\d\d\.\d{3}Z /gm, 'TIME ').split('\n'), [
    'TIME a | ::1 - GET /',
    ...commands,
    'TIME a | see ::error::x',
    '',
  ]);
});

t.test('log: finds its text among colours and across writes, and anew after a restart', async (t) => {
  const first = String.raw`printf 'Lo\033[1mcal'; sleep 0.1; printf '\033[0m: é'; ${awaitFile('seen')}; exit 1`;
  const side = {
    command: sh(`mkdir tried && { ${first}; }; touch second; ${awaitFile('go')}; echo 'Local: é' >&2; exec sleep 999`),
    ready: 'log:Local: é',
    restart: 'on-failure',
  };
  const wait = (timeout) => `"$E" wait side --timeout ${timeout}; echo $?`;
  const job = {
    command: sh(
      `touch seen; ${awaitFile('second')}; ${wait(0.3)}; touch go; ${wait(60)}`.replaceAll('"$E"', joinWords(epitaph)),
    ),
  };
  const { stdout } = await startUp(t, { sidecars: 'side', keystones: 'job', processes: { side, job } }).done;
  t.strictSame(linesOf('job', stdout), ['124', '0']);
});

t.test(
  'log: finds a text that was printed while there was no supervisor',
  needs(needsInit, needsNamespaces),
  async (t) => {
    // The group's init is suspended meanwhile, so that no new supervisor can be quicker than the line.
    const up = startUp(t, {
      sidecars: 'side',
      keystones: 'job',
      processes: {
        side: { command: sh(`echo up; ${awaitFile('go')}; echo listening; exec sleep 999`), ready: 'log:listening' },
        job: { command: 'true' },
      },
    });
    await up.prints('side | up');
    const supervisor = supervisorOf(up);
    up.signal('SIGSTOP');
    await until(() => stateOf(up.pid) === 'T');
    process.kill(supervisor, 'SIGKILL');
    up.touch('go');
    await up.prints(/^listening$/m);
    up.signal('SIGCONT');
    t.equal(await up.code, 0, up.stderr);
  },
);

t.test('a writer to a terminal gets SIGPIPE when the reader of up leaves', needs(needsInit), async (t) => {
  const a = { command: sh('while :; do echo y; sleep 0.02; done'), tty: true };
  const under = (command) => sh('{ "$@"; echo $? >&2; } | head -n 1', 'sh', ...command);
  t.matchStrict(await startUp(t, { processes: { a } }, { under }).done, { stdout: /^a \| y\n$/, stderr: /^141$/m });
});

t.test("log: does not take the last child's line, which a slow reader has held up", needs(needsInit), async (t) => {
  const side = {
    command: sh('mkdir tried 2>&- || exec sleep 999; seq 22000; echo listening; exit 1'),
    ready: 'log:listening',
    restart: 'on-failure',
    'log-level': 'debug',
  };
  const job = { command: sh(`${awaitFile('go')}; "$@" wait side --timeout 0.3; echo $?`, 'sh', ...epitaph) };
  const under = (command) => sh(`"$@" | { ${awaitFile('read')}; cat; }`, 'sh', ...command);
  const up = startUp(t, { keystones: 'job', processes: { side, job } }, { under });
  await up.logs('restarting the child');
  up.touch('read');
  await Promise.all([up.logs('restarted the child'), up.prints('listening')]);
  up.touch('go');
  t.strictSame(linesOf('job', (await up.done).stdout), ['124']);
});

t.test('raw output that passes through up gains no byte', async (t) => {
  t.equal(
    (await startUp(t, { processes: { a: { command: 'printf abc', output: 'raw', tty: false } } }).done).stdout,
    'abc',
  );
});

t.test('blank lines on a terminal are output like any other', needs(needsInit), async (t) => {
  const a = { command: ['printf', '\\n'.repeat(30)], tty: true };
  t.equal((await startUp(t, { processes: { a } }).done).stdout, 'a | \n'.repeat(30));
});
