import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { endpoint, finish, freeze, loseSupervisor, running, signalsOf } from '../support/peers.js';
import { createPod, needs, needsInit, until } from '../support/pod.js';
import { FREEZE_AND_THAW, gate, logOf, noting, STEERED, UNDO } from '../support/undo.js';

t.jobs = 2;

/** A `db` that has run `freeze`, for a caller whose command is running. */
async function frozen(t, flags = FREEZE_AND_THAW, callerFlags = [], options = {}) {
  const pod = createPod(t);
  const db = await running(pod, 'db', flags, options);
  const caller = pod.start([...UNDO, '--json', ...callerFlags, ...STEERED]);
  await caller.logs('begun');
  return { pod, db, caller, open: (file) => writeFileSync(join(pod.dir, file), '') };
}

async function verdictOf(caller) {
  const { code, stdout } = await caller.done;
  const [{ success, error, undo }] = JSON.parse(stdout);
  return [code, success, error, undo?.error];
}

t.test('the command runs between the two, and gives the exit code', async (t) => {
  const { pod, db, caller } = await frozen(t);
  t.matchStrict((await pod.run(['status'])).stdout, 'db has yet to run the undo thaw');
  caller.tell('7');
  t.strictSame(await verdictOf(caller), [7, true, null, null]);

  const again = await pod.run([...UNDO, '--', 'printf', '%s', '--json']);
  t.matchStrict(again, {
    code: 0,
    stdout: /^--json$/,
    stderr: /^NAME +START +END +UNDONE +SUCCESS +ERROR\ndb .* true/,
  });
  const json = await pod.run([...UNDO, '--json', '--', 'echo', 'hello']);
  t.strictSame([JSON.parse(json.stdout).length, json.stderr], [1, 'hello\n'], 'stdout has only the JSON');
  t.matchStrict(await pod.run([...UNDO, '--', './missing']), { code: 127, stderr: 'missing' });
  await finish(db);
  t.strictSame(logOf(pod), ['freeze', 'command', 'thaw', ...Array(3).fill(['freeze', 'thaw']).flat()]);
});

t.test('after a failure the command does not run, nobody else is asked, and whoever began is undone', async (t) => {
  const pod = createPod(t);
  const start = (name, flags) => running(pod, name, flags, { env: { POD: `-${name}` } });
  await start('a', FREEZE_AND_THAW);
  await start('b', [noting('freeze', 'false'), noting('thaw')]);
  await start('c', FREEZE_AND_THAW);
  const { code, stdout, stderr } = await pod.run([...UNDO, '--json', '--parallelism=1', ...STEERED]);
  t.strictSame(
    JSON.parse(stdout).map(({ error, undo }) => [error, undo?.success]),
    [
      [null, true],
      ['HandlerFailed', true],
      ['Skipped', undefined],
    ],
  );
  t.strictSame([code, stderr], [1, 'epitaph: error: the command was not run, because of b\n']);
  t.strictSame(logOf(pod).sort(), ['freeze-a', 'freeze-b', 'thaw-a', 'thaw-b']);
});

t.test('a wrapper that lacks the undo refuses the first action too', async (t) => {
  const pod = createPod(t);
  await running(pod, 'a', FREEZE_AND_THAW);
  await running(pod, 'b', [noting('freeze')]);
  t.matchStrict(await pod.run([...UNDO, ...STEERED]), { code: 1, stderr: 'NotDeclared: it has no --notifier thaw' });
  t.strictSame(logOf(pod), []);
});

t.test('an undo that fails fails a command that succeeded', async (t) => {
  const { caller } = await frozen(t, [noting('freeze'), noting('thaw', 'false')]);
  caller.tell('0');
  t.strictSame(await verdictOf(caller), [1, false, null, 'HandlerFailed']);
});

for (const signal of ['SIGKILL', 'SIGTERM']) {
  t.test(`a caller that gets ${signal} leaves nothing frozen`, async (t) => {
    const { pod, db, caller } = await frozen(t);
    caller.signal(signal);
    await db.logs('ran notifier thaw');
    if (signal === 'SIGTERM') t.strictSame(await verdictOf(caller), [143, true, null, null]);
    await finish(db);
    // The npm package's command outlives a KILL, and ends with its stdin.
    t.strictSame(
      logOf(pod).filter((line) => line !== 'command'),
      ['freeze', 'thaw'],
    );
  });
}

for (const [how, flags] of Object.entries({ 'is interrupted': [], 'times out': ['--timeout=300ms'] })) {
  t.test(`if the caller ${how} during the first action, the undo waits for that`, async (t) => {
    const pod = createPod(t);
    const db = await running(pod, 'db', [noting('freeze', `${gate('go')}; echo frozen >>log`), noting('thaw')]);
    const caller = pod.start([...UNDO, ...flags, ...STEERED]);
    await until(() => logOf(pod).length > 0);
    if (flags.length === 0) caller.signal('SIGTERM');
    t.equal(await caller.code, flags.length === 0 ? 143 : 1);
    await db.logs('early: its caller has gone');
    writeFileSync(join(pod.dir, 'go'), '');
    await db.logs('ran notifier thaw');
    t.strictSame(logOf(pod), ['freeze', 'frozen', 'thaw']);
  });
}

t.test('--undo-after needs no caller', async (t) => {
  const pod = createPod(t);
  const db = await running(pod, 'db', [noting('freeze', gate('go')), noting('thaw')]);
  const caller = pod.start([...UNDO, '--json', '--undo-after=100ms', ...STEERED]);
  await until(() => logOf(pod).length > 0);
  const wake = freeze(caller);
  await db.logs('early: the --undo-after of 100ms has passed');
  writeFileSync(join(pod.dir, 'go'), '');
  await db.logs('ran notifier thaw');
  wake();
  t.strictSame(await verdictOf(caller), [1, false, null, 'UndoneEarly']);
  t.strictSame(logOf(pod), ['freeze', 'thaw']);
});

t.test('a second caller is refused, and a plain request for the undo is the undo', async (t) => {
  const { pod, db, caller } = await frozen(t);
  t.matchStrict(await pod.run([...UNDO, '--', 'true']), { code: 1, stderr: 'Busy: it still owes another caller' });
  t.equal((await pod.run(['notify', 'thaw'])).code, 0);
  t.strictSame(await verdictOf(caller), [1, false, null, 'UndoneEarly']);
  t.matchStrict(caller.stderr, 'stopping the command: db runs the undo early: another caller asked for it');
  await finish(db);
  t.strictSame(logOf(pod), ['freeze', 'thaw']);
});

const STOPS = {
  TERM: ['TERM', ({ db }) => db.signal('SIGTERM')],
  INT: ['INT', ({ db }) => db.signal('SIGINT')],
  'a TERM mapped to QUIT': ['QUIT', ({ db }) => db.signal('SIGTERM'), ['--map-signal=TERM=QUIT']],
  'epitaph stop': ['TERM', ({ pod }) => pod.start(['stop', 'db'])],
  'epitaph restart': ['TERM', ({ pod }) => pod.start(['restart', 'db'])],
};
for (const [how, [signal, stop, flags = []]] of Object.entries(STOPS)) {
  t.test(`${how} reaches the child only after the undo`, async (t) => {
    const scene = await frozen(t, [noting('freeze'), noting('thaw', gate('go')), ...flags], [], { exitOn: [] });
    const { pod, db, caller, open } = scene;
    stop(scene);
    await until(() => logOf(pod).includes('thaw'));
    // `timeout` and `npm run` send each signal twice.
    if (!how.startsWith('epitaph')) stop(scene);
    t.strictSame(await signalsOf(db), []);
    open('go');
    await db.prints(signal);
    t.strictSame(await verdictOf(caller), [1, false, null, 'UndoneEarly']);
    t.strictSame(
      (await signalsOf(db)).filter((name) => name !== 'CONT'),
      [signal],
    );
    t.strictSame(logOf(pod), ['freeze', 'thaw']);
  });
}

t.test('the undo comes before --pre-stop, and a child that a signal has frozen still stops', async (t) => {
  const flags = ['--notifier=freeze=signal:STOP', '--notifier=thaw=signal:CONT', '--pre-stop=exec:true'];
  const { db } = await frozen(t, flags);
  db.signal('SIGTERM');
  t.matchStrict(await db.done, { code: 143, stderr: /ran notifier thaw\n.*ran --pre-stop/ });
});

for (const [how, flags] of Object.entries({ exits: [], 'starts it again': ['--restart=always'] })) {
  t.test(`if the child ends, the undo has run before the wrapper ${how}`, async (t) => {
    const { pod, db, caller } = await frozen(t, [noting('freeze'), noting('thaw', 'sleep 0.3; echo thawed'), ...flags]);
    db.tell('exit 1');
    await (flags.length > 0 ? db.prints(/up\n[^]*up\n/) : db.done);
    t.matchStrict(db.stderr, 'thawed');
    t.strictSame(await verdictOf(caller), [1, false, null, 'UndoneEarly']);
    t.strictSame(logOf(pod), ['freeze', 'thaw']);
  });
}

t.test('a new supervisor runs the undo that the last one owed', needs(needsInit), async (t) => {
  const { pod, db, caller } = await frozen(t);
  await loseSupervisor(db);
  await db.logs('ran notifier thaw');
  t.strictSame(await verdictOf(caller), [1, false, null, 'NotRunning']);
  await until(() => pod.tombstone('db').OwedUndo === undefined);
  await loseSupervisor(db);
  await finish(db);
  t.strictSame(logOf(pod), ['freeze', 'thaw']);
});

t.test('an undo that is running outlives two supervisors, and a stop waits for it', needs(needsInit), async (t) => {
  const thaw = noting('thaw', `${gate('go')}; seq 30000; echo thawed >>log`);
  const { pod, db, caller, open } = await frozen(t, [noting('freeze'), thaw]);
  db.signal('SIGTERM');
  await until(() => logOf(pod).includes('thaw'));
  for (let loss = 0; loss < 2; loss++) {
    // The answer shows that the supervisor has come up, and has saved the undo's process.
    await pod.run(['notify', 'freeze']);
    await loseSupervisor(db);
  }
  t.equal(await caller.code, 1);
  t.strictSame(await signalsOf(db), []);
  open('go');
  t.matchStrict(await db.done, { code: 143, stderr: '\n30000\n' });
  t.strictSame(logOf(pod), ['freeze', 'thaw', 'thawed']);
  t.strictSame(readdirSync(join(pod.graveyard, '.epitaph')), []);
});

t.test('an HTTP undo that was cut off with the supervisor is sent again', needs(needsInit), async (t) => {
  const server = await endpoint(t);
  const { db, caller } = await frozen(t, [noting('freeze'), `--notifier=thaw=${server.url}`]);
  caller.tell('0');
  await server.request(0);
  await loseSupervisor(db);
  (await server.request(1)).answer(200);
  await db.logs('ran notifier thaw');
  t.equal(await caller.code, 1);
});

t.test('a caller that loses its own supervisor does not exit 0', needs(needsInit), async (t) => {
  const { db, caller } = await frozen(t);
  await loseSupervisor(caller);
  await db.logs('ran notifier thaw');
  caller.tell('0');
  t.equal(await caller.code, 125);
});

t.test('misuse is refused before anything runs', async (t) => {
  const pod = createPod(t);
  for (const [args, stderr] of [
    [UNDO, 'a command and its undo go together'],
    [[...UNDO, 'true'], 'a command and its undo go together'],
    [['notify', 'freeze', '--', 'true'], 'a command and its undo go together'],
    [['notify', 'freeze', '--undo-after=1m'], '--undo-after needs --undo'],
    [[...UNDO, '--undo-after=never', '--', 'true'], 'so that the undo cannot be forgotten'],
    [['notify', 'freeze', '--namespace=shop'], 'add --selector'],
    [['notify', 'freeze', '--selector', ' '], 'a value that is not empty'],
    [['status', '--selector=a', '--watch'], 'cannot be used with'],
  ])
    t.matchStrict(await pod.run(args), { code: 2, stderr });
});
