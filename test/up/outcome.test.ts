import { readdirSync } from 'node:fs';
import t from 'tap';
import { awaitFile, server, sh, startUp } from '../support/group.js';

t.test('sidecars start in order and stop in reverse, and the graveyard is removed', async (t) => {
  const processes = { job: { command: sh('echo job >>order') }, b: server('b'), a: server('a') };
  const up = startUp(t, { keystones: ['job'], sidecars: ['a', 'b'], processes });
  t.equal(await up.code, 0, up.stderr);
  t.equal(up.read('order'), 'start a\nstart b\njob\nstop b\nstop a\n');
  t.strictSame(readdirSync(up.tmp), []);
});

t.test('the code is that of the keystone that failed first, and the others run on', async (t) => {
  const processes = {
    late: { command: sh('echo ran; exit 4'), 'birth-deps': 'early:exited' },
    never: { command: 'true', 'birth-deps': 'early:succeeded' },
    early: { command: sh('exit 3') },
  };
  const up = startUp(t, { keystones: ['late', 'never', 'early'], processes });
  t.equal(await up.code, 3);
  t.matchStrict(up.stdout, 'late  | ran');
  t.matchStrict(up.stderr, 'early failed with code 3');
});

t.test("a sidecar's failure is not the group's, unless a keystone needs it", async (t) => {
  const side = { command: sh(`${awaitFile('started')}; exit 9`), 'post-stop': 'exec:touch gone' };
  const job = { command: sh(`trap 'exit 0' TERM; touch started; ${awaitFile('gone')}`) };
  t.matchStrict(await startUp(t, { keystones: 'job', sidecars: 'side', processes: { side, job } }).done, {
    code: 0,
    stderr: /warning: the sidecar side failed with code 9\n$/,
  });
  const needy = { command: sh(`trap 'exit 0' TERM; touch started; ${awaitFile('never')}`), 'vital-deps': 'side' };
  t.equal(await startUp(t, { keystones: 'job', sidecars: 'side', processes: { side, job: needy } }).code, 125);
});

t.test('the closing lines name a sidecar that was restarted', async (t) => {
  const side = { command: sh('mkdir crashed && exit 1; touch back; exec sleep 999'), restart: 'on-failure' };
  const processes = { side, job: { command: sh(awaitFile('back')) } };
  t.matchStrict(await startUp(t, { keystones: 'job', sidecars: 'side', processes }).done, {
    code: 0,
    stderr: /warning: the sidecar side was restarted once\n$/,
  });
});

t.test('a process with no role fails the group, unless a keystone does or it was stopped', async (t) => {
  const run = (other, code) => {
    const job = { command: sh(`exit ${code}`), 'birth-deps': `other:${other.ready ? 'ready' : 'exited'}` };
    return startUp(t, { keystones: 'job', processes: { other, job } });
  };
  const failing = { command: sh('exit 7') };
  t.matchStrict(await run(failing, 0).done, { code: 7, stderr: 'other failed with code 7' });
  t.equal(await run(failing, 3).code, 3);
  t.equal(await run({ ...failing, forgive: 'always' }, 0).code, 0);
  t.equal(await run(server('other', 'exit 7'), 0).code, 0);

  const up = startUp(t, { keystones: 'job', processes: { other: server('other', 'exit 7'), job: server('job') } });
  await Promise.all([up.prints('other | up'), up.prints('job   | up')]);
  up.signal('SIGTERM');
  t.equal(await up.code, 0);
});

t.test('a sidecar that cannot start fails the keystone', async (t) => {
  const processes = { side: { command: 'no-such-program' }, job: { command: 'echo ran' } };
  const up = startUp(t, { keystones: 'job', sidecars: 'side', processes });
  t.equal(await up.code, 125);
  t.equal(up.stdout, '');
  t.matchStrict(up.stderr, /^side \| .*cannot run "no-such-program"/m);
});

t.test('with no keystones, every process counts', async (t) => {
  const helper = { ...server('helper'), 'death-deps': 'job' };
  const job = (code) => ({ command: sh(`exit ${code}`), 'birth-deps': 'helper' });
  t.equal(await startUp(t, { processes: { helper, job: job(0) } }).code, 0);
  t.equal(await startUp(t, { processes: { helper, job: job(7) } }).code, 7);
});

t.test('a keystone can be retried', async (t) => {
  const job = { command: sh('test -e tried || { touch tried; exit 1; }'), restart: 'on-failure' };
  t.equal(await startUp(t, { keystones: 'job', sidecars: 'side', processes: { job, side: server('side') } }).code, 0);
});

t.test('a leftover that is left alone, and still has the output, ends with the group', async (t) => {
  const processes = {
    starter: {
      command: sh('(until [ -e asked ]; do sleep 0.02; done; echo answer; touch answered; exec sleep 999) &'),
      leftovers: 'leave',
    },
    job: { command: sh(`touch asked; ${awaitFile('answered')}`), 'birth-deps': 'starter:succeeded' },
  };
  t.matchStrict(await startUp(t, { processes }).done, { code: 0, stdout: 'starter | answer' });
});
