import { existsSync } from 'node:fs';
import t from 'tap';
import { awaitFile, linesOf, server, sh, startUp } from '../support/group.js';
import { epitaph } from '../support/pod.js';

const step = (name, then = ':') => ({ command: sh(`echo ${name} >>order; ${then}`) });

t.test('steps run in their order, before all else, and may make a directory for the rest', async (t) => {
  const processes = {
    job: { command: 'pwd', cwd: 'made' },
    side: server('side'),
    two: step('two', 'mkdir made'),
    one: step('one'),
  };
  const up = startUp(t, { setup: ['one', 'two'], keystones: 'job', sidecars: 'side', processes });
  t.equal(await up.code, 0, up.stderr);
  t.equal(up.read('order'), 'one\ntwo\nstart side\nstop side\n');
  t.strictSame(linesOf('job', up.stdout), [up.path('made')]);
});

t.test('after a step that fails nothing starts, and its code is the exit code', async (t) => {
  const up = startUp(t, {
    setup: ['one', 'two'],
    processes: { one: step('one', 'exit 7'), two: step('two'), job: step('job') },
  });
  t.matchStrict(await up.done, { code: 7, stderr: 'the set-up step one failed with code 7' });
  t.equal(up.read('order'), 'one\n');
});

t.test('a directory that no step has made is named as the cause', async (t) => {
  const up = startUp(t, { setup: 'one', processes: { one: step('one'), job: { command: 'true', cwd: 'missing' } } });
  t.matchStrict(await up.done, { code: 125, stderr: /^job \| .*cannot enter its cwd \(ENOENT\)/m });
});

t.test('a step that is cut short is no success, even if it exits 0', async (t) => {
  const file = (stop) => ({
    setup: 'one',
    processes: {
      one: { command: sh(`trap 'exit 0' TERM; ${stop} echo up; ${awaitFile('never')}`, ...epitaph) },
      job: step('job'),
    },
  });
  const terminated = [[], ['one']].map((args) => startUp(t, file(''), { args }));
  for (const up of terminated) {
    await up.prints('up');
    up.signal('SIGTERM');
    t.equal(await up.code, 143);
  }
  const stopped = startUp(t, file('"$0" "$@" stop one &'));
  t.equal(await stopped.code, 125);
  for (const up of [...terminated, stopped]) t.notOk(existsSync(up.path('order')));
});

t.test('named processes run with what they need, and no others', async (t) => {
  const processes = { one: step('one'), db: server('db'), tests: step('tests'), app: server('app') };
  const up = startUp(t, { setup: 'one', sidecars: 'db', keystones: ['tests', 'app'], processes }, { args: ['tests'] });
  t.equal(await up.code, 0);
  t.equal(up.read('order'), 'one\nstart db\ntests\nstop db\n');
});

t.test('what a step wrote is shown before the news of its exit', async (t) => {
  const steps = ['a', 'b', 'c', 'd', 'e'];
  const processes = Object.fromEntries(
    steps.map((name) => [name, { command: sh('echo words >&2'), 'log-level': 'debug' }]),
  );
  const { stderr } = await startUp(t, { setup: steps, processes }).done;
  for (const name of steps)
    t.matchStrict(stderr, new RegExp(`^${name} \\| words\n[^]*\\[${name}\\]: debug: the child exited`, 'm'));
});

t.test('a step may empty the temporary directory, and its end runs no on-peer-exit', async (t) => {
  const hook = `exec:sh -c 'echo $EPITAPH_EVENT_NAME >>order'`;
  const processes = {
    wipe: { command: sh('rm -r "$TMPDIR"/*') },
    peer: { command: 'true' },
    job: { command: sh(`${awaitFile('order')}; ls -ld "$EPITAPH_GRAVEYARD"`), 'on-peer-exit': hook },
  };
  const up = startUp(t, { setup: 'wipe', processes });
  t.matchStrict((await up.done).stdout, /^job +\| drwx------/);
  t.equal(up.read('order'), 'peer\n');
});
