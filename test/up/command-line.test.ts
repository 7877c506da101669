import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { awaitFile, linesOf, sh, startUp } from '../support/group.js';
import { createPod } from '../support/pod.js';

t.jobs = 3;

function podWith(t, scripts) {
  const pod = createPod(t);
  for (const [name, script] of Object.entries(scripts)) writeFileSync(join(pod.dir, name), script);
  return pod;
}

t.test('sidecars start in order, each behind its own probe, and the command has stdin', async (t) => {
  const pod = podWith(t, { db: 'touch db.up; cat', web: 'test -e db.up && echo "now listening"; cat' });
  const sidecars = ['--sidecar', 'sh db', '--ready', `file://${pod.dir}/db.up`, '--sidecar', 'sh web'];
  const up = pod.start(['up', ...sidecars, '--ready', 'log:listening', '--', 'head', '-n', '1', '--', '-']);
  up.tell('typed');
  const { code, stdout, stderr } = await up.done;
  t.equal(code, 0);
  t.equal(stdout, 'web  | now listening\nhead | typed\n');
  t.strictSame(
    stderr.split('\n').filter((line) => !/\]: (still )?waiting for |\]: stopping the child/.test(line)),
    [''],
  );
});

t.test('the command fails if a sidecar dies under it, and the report blames the sidecar', async (t) => {
  const pod = podWith(t, { web: `seq 30; ${awaitFile('testing')}; printf '\\033[31mout of memory\\033[0m'; exit 3` });
  const { code, stderr } = await pod.run([
    'up',
    '--sidecar',
    'sh web',
    '--',
    'sh',
    '-c',
    `trap 'exit 0' TERM; touch testing; ${awaitFile('never')}`,
  ]);
  t.equal(code, 125);
  t.matchStrict(stderr, /the root cause: web exited with 3\n\nThe last lines of web:\n {2}web \| 12\n/);
  t.matchStrict(
    stderr,
    /\| 30\n {2}web \| out of memory\n\nNAME .*\nweb +exited +3 +Exited .*\nsh +exited +125 +Interrupted .*\n$/,
  );
});

t.test('the report says why a sidecar was never ready', async (t) => {
  const args = ['up', '--sidecar', 'sleep 999', '--ready', 'log:listening'];
  const pod = createPod(t);
  t.matchStrict(await pod.run([...args, '--birth-timeout', '2s', '--', 'true']), {
    code: 124,
    stderr: 'the root cause: sleep never became ready: log:listening: not printed yet',
  });
  t.matchStrict(await pod.run([...args, '--ready-timeout', '200ms', '--', 'true']), {
    code: 125,
    stderr: /the root cause: sleep exited with 124: .* not ready within 200ms/,
  });
});

t.test('a JSON log stays JSON, and a silent one silent', async (t) => {
  const run = (flag) => createPod(t).run(['up', flag, '--sidecar', 'sleep 999', '--', 'false']);
  const lines = (await run('--log-format=json')).stderr.trimEnd().split('\n');
  t.equal(lines.map((line) => JSON.parse(line).message).at(-1), 'the root cause: false exited with 1');
  t.hasStrict(await run('--log-level=silent'), { code: 1, stderr: '' });
});

t.test('a mistake is one line with its fix', async (t) => {
  const pod = createPod(t);
  for (const [args, cause] of [
    [[], 'give a FILE, or --sidecar'],
    [['--sidecar', 'a'], 'put one after --'],
    [['--sidecar', 'npm', 'start', '--', 'b'], 'in one pair of quotes'],
    [['--ready', 'localhost:1', '--sidecar', 'a', '--', 'b'], 'belongs to the --sidecar before it'],
    [['--sidecar', 'a', '--ready', 'log:', '--', 'b'], 'expected log:TEXT'],
    [['--sidecar', 'a', '--ready-timeout', '1s', '--', 'b'], '--ready as well'],
    [['--sidecar', 'cd app && npm start', '--', 'b'], 'write --sidecar "sh -c'],
    [['--sidecar', 'PORT=1 npm start', '--', 'b'], 'put env before it'],
  ]) {
    const { code, stderr } = await pod.run(['up', ...args]);
    t.matchStrict({ code, stderr, lines: stderr.split('\n').length }, { code: 2, stderr: cause, lines: 2 });
  }
});

t.test('with a file, the words after -- go to the one keystone that is run', async (t) => {
  const file = {
    keystones: ['a', 'b'],
    processes: { a: { command: ['printf', '[%s]\\n'] }, b: { command: sh('exit 1') } },
  };
  const { code, stdout } = await startUp(t, file, { args: ['a', '--', '--check', 'x y', '$HOME'] }).done;
  t.strictSame([code, linesOf('a', stdout)], [0, ['[--check]', '[x y]', '[$HOME]']]);
  t.matchStrict(await startUp(t, file, { args: ['--', 'x'] }).done, { code: 2, stderr: 'a, b are run: name one' });
});

t.test('a command that passes after its sidecar has died does not succeed', async (t) => {
  // The leftover keeps the sidecar's wrapper busy until the command has ended.
  const leftover = `sh -c "trap 'touch swept' TERM; touch trapped; ${awaitFile('passed')}"`;
  const pod = podWith(t, { web: `${leftover} & ${awaitFile('trapped')}; ${awaitFile('testing')}; exit 0` });
  const tests = `trap : TERM; touch testing; ${awaitFile('swept')}; touch passed`;
  t.matchStrict(await pod.run(['up', '--sidecar', 'sh web', '--', 'sh', '-c', tests]), {
    code: 125,
    stderr: 'the root cause: web exited with 0',
  });
});

t.test('a sidecar that exits just after the tests that it has failed gets the blame', async (t) => {
  const pod = podWith(t, { web: 'read line <crash; exit 3' });
  await pod.spawn(['mkfifo', 'crash']).done;
  const { stderr } = await pod.run(['up', '--sidecar', 'sh web', '--', 'sh', '-c', 'exec 3>crash; exit 1']);
  t.matchStrict(stderr, 'the root cause: web exited with 3');
});

t.test('a name takes nothing from a value', async (t) => {
  const { stdout } = await createPod(t).run([
    'up',
    '--check',
    '--sidecar',
    'env KEY=a/hunter2 npm run dev',
    '--',
    'node',
    '--token=b/hunter2',
    'http://c/hunter2',
  ]);
  t.strictSame(stdout.match(/^\S+/gm), ['dev', 'node']);
});
