import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { endOf, finish, loseSupervisor, running, SERVES } from '../support/peers.js';
import { actor, createPod, needs, needsInit, needsNamespaces, needsProgram, needsRoot, until } from '../support/pod.js';
import { needsCompiler, needsLinux, program } from '../support/programs.js';

t.jobs = 2;

const DROP = ['--uncaught-term', 'drop'];
const DROPPED = 'dropped the signal, as the child has no handler';
/** It has no handler, and obeys "exit N" on stdin. */
const BARE = ['sh', '-c', 'echo up; read word code; exit $code'];
const takes = (way) => [program('takes-term', { flags: ['-pthread'] }), way];

async function up(pod, flags, command = BARE) {
  const app = pod.wrap('app', [...DROP, ...flags], command, { isolated: !needsNamespaces.skip });
  await Promise.all([app.prints('up\n'), pod.has('app', 'Born')]);
  return app;
}

async function dropped(pod, flags, command) {
  const app = await up(pod, flags, command);
  app.signal('SIGTERM');
  await app.logs(DROPPED);
  return app;
}

for (const [title, command, needed] of [
  ['a handler', () => actor('TERM=7'), needsLinux],
  ['tini', () => ['tini', '-s', '--', ...actor('TERM=7')], needsProgram('tini')],
  ['dumb-init', () => ['dumb-init', ...actor('TERM=7')], needsProgram('dumb-init')],
  ['a signalfd', () => takes('signalfd'), needsCompiler],
  ['a thread in sigwait', () => takes('sigwait-thread'), needsCompiler],
  ['a restless sigtimedwait', () => takes('restless'), needsCompiler],
]) {
  t.test(`${title} gets the TERM`, needs(needed), async (t) => {
    const pod = createPod(t);
    const app = await up(pod, [], command());
    app.signal('SIGTERM');
    await app.done;
    t.strictSame(endOf(pod, 'app'), ['Terminated', 7, 7]);
  });
}

for (const [title, command, needed] of [
  ['Python', () => ['python3', '-uc', 'print("up"); input()'], needsProgram('python3')],
  ['a script that forks all the time', () => ['sh', '-c', 'echo up; while :; do /bin/true; done'], needsLinux],
  ['a program that never sleeps', () => takes('spin'), needsCompiler],
  ['a program in which only a later thread blocks it', () => takes('threads'), needsCompiler],
]) {
  t.test(`${title} is spared the TERM, and not epitaph stop`, needs(needed, needsLinux), async (t) => {
    const pod = createPod(t);
    await dropped(pod, [], command());
    t.equal((await pod.run(['stop', 'app'])).code, 0);
    t.strictSame(endOf(pod, 'app'), ['Released', 0, 143]);
  });
}

t.test(
  'a spared child keeps its code, also after a second TERM, and is not restarted',
  needs(needsLinux),
  async (t) => {
    for (const code of [0, 3]) {
      const pod = createPod(t);
      const app = await dropped(pod, ['--restart', 'always']);
      app.signal('SIGTERM');
      await app.logs(new RegExp(`${DROPPED}[^]*${DROPPED}`));
      await finish(app, code);
      t.strictSame(endOf(pod, 'app'), ['Exited', code, code]);
    }
  },
);

t.test('the stop signal is dropped too, and it is its handler that counts', needs(needsLinux), async (t) => {
  const pod = createPod(t);
  const app = await up(pod, ['--stop-signal', 'USR2'], ['sh', '-c', `trap 'exit 9' TERM; ${BARE[2]}`]);
  app.signal('SIGUSR2');
  await app.logs(DROPPED);
  t.equal(await finish(app, 3), 3);
});

for (const [flags, end] of [
  [SERVES, ['Released', 0, 143]],
  [
    [...SERVES, '--on-term', 'hold', '--hold-timeout', '1ms'],
    ['Released', 0, 143],
  ],
  [
    ['--vital-deps', 'main'],
    ['Interrupted', 143, 143],
  ],
]) {
  t.test(`${flags.join(' ')} stops the child after a dropped TERM`, needs(needsLinux), async (t) => {
    const pod = createPod(t);
    const main = await running(pod, 'main');
    const app = await dropped(pod, flags);
    await finish(main);
    await app.done;
    t.strictSame(endOf(pod, 'app'), end);
  });
}

t.test('health is still checked after a dropped TERM', needs(needsLinux), async (t) => {
  const pod = createPod(t);
  const app = await dropped(pod, [
    '--health',
    'exec:test ! -e ill',
    '--health-interval',
    '100ms',
    '--health-failures',
    '1',
  ]);
  writeFileSync(join(pod.dir, 'ill'), '');
  await app.done;
  t.strictSame(endOf(pod, 'app'), ['Interrupted', 143, 143]);
});

t.test(
  '--pre-stop runs once, and the work that it may have cut short has not succeeded',
  needs(needsLinux),
  async (t) => {
    for (const isStopped of [false, true]) {
      const pod = createPod(t);
      const app = await dropped(pod, ['--pre-stop', 'exec:sh -c "echo ran >>hook"']);
      await (isStopped ? pod.run(['stop', 'app']) : finish(app));
      t.strictSame(endOf(pod, 'app'), isStopped ? ['Released', 0, 143] : ['Terminated', 0, 0]);
      t.equal(readFileSync(join(pod.dir, 'hook'), 'utf8'), 'ran\n');
    }
  },
);

t.test('a new supervisor does not send the TERM that the last one dropped', needs(needsInit), async (t) => {
  const pod = createPod(t);
  const app = await dropped(pod, []);
  await loseSupervisor(app);
  await app.logs('A new one carries on');
  t.equal(await finish(app, 3), 3);
});

t.test('the init passes the TERM on when the supervisor does not come to look', needs(needsInit), async (t) => {
  const pod = createPod(t);
  await pod.run(['install', '--unpacked', `${pod.dir}/`]);
  const app = pod.spawn([
    join(pod.dir, 'epitaph'),
    ...DROP,
    '--log-level=debug',
    'sh',
    '-c',
    'echo up; exec sleep 999',
  ]);
  await Promise.all([app.prints('up\n'), app.logs('started the child')]);
  rmSync(join(pod.dir, 'epitaph.parts/loader'));
  await loseSupervisor(app);
  app.signal('SIGTERM');
  t.equal(await app.code, 143);
});

t.test(
  'a child of another user, whose wait is hidden, gets the TERM',
  needs(needsRoot, needsProgram('setpriv'), needsProgram('tini')),
  async (t) => {
    const pod = createPod(t);
    const epitaph = pod.openToAll();
    const child = ['setpriv', '--reuid=65534', 'tini', '-s', '--', 'sh', '-c', 'echo up; exec sleep 999'];
    const app = pod.spawn(['setpriv', '--bounding-set=-sys_ptrace', ...epitaph, ...DROP, '--', ...child]);
    await app.prints('up\n');
    app.signal('SIGTERM');
    t.matchStrict(await app.done, { code: 143, stderr: 'cannot tell whether the child handles the signal' });
  },
);

t.test(
  'plain Node, which catches TERM only to raise it again, runs on and is let go',
  needs(needsInit, needsNamespaces),
  async (t) => {
    const script = `process.stdin.on('data', () => {
    const status = fs.readFileSync('/proc/self/status', 'utf8');
    if (!(BigInt('0x' + /SigCgt:\\s*(\\w+)/.exec(status)[1]) & (1n << 14n)) && /TracerPid:\\s*0/.test(status)) process.exit(7);
  }); console.log('up')`;
    const app = await up(createPod(t), [], [process.execPath, '-e', script]);
    app.signal('SIGTERM');
    await until(() => (app.tell('look'), app.ended));
    t.equal(await app.code, 7);
  },
);
