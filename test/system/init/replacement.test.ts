import { mkdirSync, renameSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import t from 'tap';
import { sendSignal } from '../../../lib/io/signals.js';
import { bury, endOf, finish, loseSupervisor, pair, running, signalsOf, supervisorOf } from '../../support/peers.js';
import {
  childrenOf,
  createPod,
  epitaph,
  hasEnded,
  needs,
  needsInit,
  needsNamespaces,
  needsProgram,
  stateOf,
  until,
} from '../../support/pod.js';

t.jobs = 3;
const test = (title, body, ...options) => t.test(title, needs(needsInit, ...options), body);

for (const [signal, cause] of [
  ['SIGKILL', /was killed, most likely because memory ran out/],
  ['SIGSTOP', /was suspended/],
  ['SIGSEGV', /died of SEGV/],
]) {
  test(`after ${signal} to its supervisor, neither the child nor a peer notices`, async (t) => {
    const { pod, main, side } = await pair(t, ['--death-deps', 'main']);
    const { Instance, Born } = pod.tombstone('main');
    await loseSupervisor(main, signal);
    await main.logs(cause);
    t.strictSame([await signalsOf(main), await signalsOf(side)], [[], []]);
    t.equal((await pod.run(['wait', 'main:ready', '--timeout', '0'])).code, 0);
    t.equal(await finish(main, 3), 3);
    t.matchStrict(await side.done, { code: 0, stderr: 'main ended with 3' });
    t.hasStrict(pod.tombstone('main'), { Instance, Born, Reason: 'Exited' });
    t.equal(main.stdout.match(/up/g).length, 1);
  });
}

test('a supervisor that is killed again and again is warned of once, and no signal or exit is lost', async (t) => {
  const pod = createPod(t);
  const app = await running(pod, 'app');
  await loseSupervisor(app);
  await app.logs('warning');
  // If this supervisor were killed before the init had read its greeting, the next would warn again.
  await until(() => stateOf(app.pid) === 'S');
  for (let round = 0; round < 5; round++) await loseSupervisor(app);
  app.signal('SIGTERM');
  t.equal(await app.code, 143);
  t.strictSame(endOf(pod, 'app'), ['Terminated', 143, 143]);
  t.equal(app.stderr.match(/warning/g).length, 1);
});

test('a held TERM stays held, and one that comes in between is held too', async (t) => {
  const flags = ['--death-deps', 'main', '--on-term', 'hold', '--hold-timeout', '1h'];
  const { pod, main, side } = await pair(t, flags);
  const late = await running(pod, 'late', flags);
  side.signal('SIGTERM');
  await side.logs('holding it');
  await Promise.all([loseSupervisor(side), loseSupervisor(late)]);
  late.signal('SIGTERM');
  await Promise.all([side.logs('A new one carries on'), late.logs('holding it')]);
  t.strictSame([await signalsOf(side), await signalsOf(late)], [[], []]);
  await finish(main);
  t.strictSame(
    [(await side.done).stdout.match(/TERM/g), (await late.done).stdout.match(/TERM/g)],
    [['TERM'], ['TERM']],
  );
});

test('a deadline is not put off by one new supervisor after another', async (t) => {
  const { pod, main, side } = await pair(t, ['--death-deps', 'main', '--grace-period', '3s'], { exitOn: [] });
  const [, child] = childrenOf(side.pid);
  await finish(main);
  await side.prints('TERM');
  await until(() => {
    const supervisor = supervisorOf(side);
    // The last round may have killed this supervisor already.
    if (supervisor && !hasEnded(child)) sendSignal(supervisor, constants.signals.SIGKILL);
    return hasEnded(child);
  });
  t.matchStrict(await side.done, { code: 0, stdout: /^up\nTERM\n$/ });
  t.strictSame(endOf(pod, 'side'), ['Released', 0, 137]);
});

test('a wait goes on, and the child is started once', async (t) => {
  const pod = createPod(t);
  const app = pod.wrap('app', ['--birth-deps', `file://${pod.dir}/go`], ['echo', 'ran']);
  await app.logs('waiting for');
  await loseSupervisor(app);
  writeFileSync(join(pod.dir, 'go'), '');
  t.matchStrict(await app.done, { code: 0, stdout: /^ran\n$/ });
});

for (const hook of ['pre-stop', 'post-stop']) {
  test(`a --${hook} that is cut off has failed, is ended and is not run again, and the next action runs`, async (t) => {
    const pod = createPod(t);
    const app = await running(pod, 'app', [
      `--${hook}`,
      `exec:sh -c 'echo hook $$; exec sleep 999'`,
      `--${hook}=exec:echo the next`,
      '--action-timeout',
      'never',
    ]);
    app.signal('SIGTERM');
    await app.logs(/hook \d+\n/);
    await loseSupervisor(app);
    t.matchStrict(await app.done, { code: 143, stderr: `--${hook} failed: it was cut off` });
    t.strictSame(app.stderr.match(/^(hook|the next)/gm), ['hook', 'the next']);
    t.ok(await until(() => hasEnded(/hook (\d+)/.exec(app.stderr)[1])));
  });
}

test('each peer hook runs once, be it done, under way or queued', async (t) => {
  const pod = createPod(t);
  const names = Array.from({ length: 12 }, (_, n) => `peer${n}`).sort();
  const end = (name) => bury(pod, name, 'Died: "2026-03-01T10:00:00Z"\nExitCode: 0\n');
  const blocks = `exec:sh -c 'n=$EPITAPH_EVENT_NAME; test -e block && b=1; echo first $n; test -z "$b" || exec sleep 999'`;
  const flags = ['--on-peer-exit', blocks, '--on-peer-exit', `exec:sh -c 'echo second $EPITAPH_EVENT_NAME'`];
  const app = await running(pod, 'app', [...flags, '--action-timeout=never']);
  const ran = (action) => [...app.stderr.matchAll(new RegExp(`^${action} (.*)`, 'gm'))].map(([, name]) => name).sort();
  names.slice(0, 3).forEach(end);
  await until(() => ran('second').length === 3);
  writeFileSync(join(pod.dir, 'block'), '');
  names.slice(3).forEach(end);
  await until(() => ran('first').length === 7);
  rmSync(join(pod.dir, 'block'));
  await loseSupervisor(app);
  await finish(app);
  await app.done;
  t.strictSame([ran('first'), ran('second')], [names, names]);
});

test('an --on-change action that is cut off runs again', async (t) => {
  const pod = createPod(t);
  const rule = `${pod.dir}/config=exec:sh -c 'echo reload; exec sleep 999'`;
  const app = await running(pod, 'app', ['--on-change', rule, '--action-timeout=never']);
  writeFileSync(join(pod.dir, 'config'), 'new');
  await app.logs('reload');
  await loseSupervisor(app);
  await until(() => app.stderr.match(/^reload/gm).length === 2);
  t.equal(await finish(app), 0);
});

test('a notifier that is cut off fails its caller, and the next request works', async (t) => {
  const pod = createPod(t);
  const app = await running(pod, 'app', [
    '--notifier',
    `slow=exec:sh -c 'echo began; sleep 999'`,
    '--notifier',
    'hup=signal:HUP',
  ]);
  const caller = pod.start(['notify', 'slow']);
  await app.logs('began');
  await loseSupervisor(app);
  t.equal(await caller.code, 1);
  await app.logs('notifier slow failed: it was cut off');
  t.equal((await pod.run(['notify', 'hup'])).code, 0);
  t.equal((await pod.run(['stop', 'app'])).code, 0);
});

for (const [what, script] of [
  ['pkill -9 node', 'pkill -9 node; while pgrep -f node; do :; done'],
  ['pgrep -f for its own command line', 'pgrep -fc "my[a]pp" >count; grep -qx 2 count || exit 1'],
  ['kill -9 -1', 'kill -9 -1'],
  ['kill -STOP -1', 'kill -STOP -1'],
]) {
  test(
    `the app may run ${what}`,
    async (t) => {
      const pod = createPod(t);
      writeFileSync(join(pod.dir, 'myapp'), `${script}\nexit 7`);
      t.equal(await pod.wrap('app', [], ['sh', 'myapp'], { isolated: true }).code, 7);
      t.strictSame(endOf(pod, 'app'), ['Exited', 7, 7]);
    },
    needsNamespaces,
    needsProgram('pkill'),
  );
}

/** Runs an unpacked copy, whose supervisor can be swapped for a script once the child is up. */
async function withSwappedSupervisor(t, flags, script) {
  const pod = createPod(t);
  await pod.run(['install', '--unpacked', `${pod.dir}/`]);
  const app = pod.spawn([
    join(pod.dir, 'epitaph'),
    ...flags,
    '--log-level=debug',
    'sh',
    '-c',
    'trap "echo USR1" USR1; echo up; until read code; do :; done; exit $code',
  ]);
  await app.logs('started the child');
  await app.prints('up');
  const loader = join(pod.dir, 'epitaph.parts/loader');
  renameSync(loader, `${loader}.real`);
  writeFileSync(loader, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  await loseSupervisor(app);
  return { app, restore: () => renameSync(`${loader}.real`, loader) };
}

for (const [flags, code, expected] of [
  [['--name', 'app'], 0, 125],
  [['--name', 'app'], 3, 3],
  [['--restart', 'no'], 0, 0],
]) {
  test(`with ${flags.join(' ')} and no supervisor that can start, signals pass and a child's ${code} gives ${expected}`, async (t) => {
    const { app } = await withSwappedSupervisor(t, flags, 'exit 1');
    app.signal('SIGUSR1');
    await app.prints('USR1');
    app.tell(code);
    t.matchStrict(await app.done, { code: expected, stderr: 'the supervisor exited with code 1' });
  });
}

test('a supervisor that never answers is replaced', async (t) => {
  const { app, restore } = await withSwappedSupervisor(t, ['--name', 'app'], 'echo mute >&2; exec /bin/sleep 999');
  await app.logs('mute');
  restore();
  app.tell(0);
  t.equal(await app.code, 0);
});

test('a subcommand is not run twice', async (t) => {
  const pod = createPod(t);
  const waiter = pod.spawn([...epitaph, 'wait', 'db']);
  await waiter.logs('waiting for');
  await loseSupervisor(waiter);
  t.matchStrict(await waiter.done, { code: 125, stderr: 'the supervisor was killed by signal 9' });
});

test('a new supervisor carries on in a directory that has been removed', async (t) => {
  const pod = createPod(t);
  const cwd = join(pod.dir, 'release');
  mkdirSync(cwd);
  const app = pod.wrap('app', ['--graveyard', '../graveyard'], ['sh', '-c', 'read code; exit $code'], { cwd });
  await pod.has('app', 'Born');
  rmdirSync(cwd);
  await loseSupervisor(app);
  await app.logs('A new one carries on');
  app.tell(3);
  t.strictSame([await app.code, endOf(pod, 'app')], [3, ['Exited', 3, 3]]);
});

// Each of the supervisor's first writes is a tombstone or a checkpoint, so together they cover each step of a restart.
for (const call of ['unlink', 'rename', 'write']) {
  for (const count of call === 'write' ? [1, 2, 3, 4, 6, 8, 10] : [1, 2, 3]) {
    const title = `a restart happens once, and is answered, if the supervisor dies at ${call} ${count}`;
    test(
      title,
      async (t) => {
        const pod = createPod(t);
        const app = await running(pod, 'app');
        const inject = `inject=/^${call}:signal=KILL:when=${count}`;
        await pod.spawn(['strace', '-o', '/dev/null', '-e', inject, '-p', String(supervisorOf(app))]).logs('attached');
        t.equal((await pod.run(['restart', 'app'])).code, 0);
        await app.prints('up\nTERM\nup\n');
        t.equal(await finish(app), 0);
        t.strictSame([app.stdout, pod.tombstone('app').Restarts], ['up\nTERM\nup\n', 1]);
      },
      needsProgram('strace'),
    );
  }
}
