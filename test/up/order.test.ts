import t from 'tap';
import { awaitFile, server, sh, startUp } from '../support/group.js';
import { epitaph } from '../support/pod.js';

const patient = (process) => ({ ...process, 'hold-timeout': 'never' });
const stops = (up) => up.read('order').match(/(?<=stop )\w+/g);
/** `broker` needs `coordinator`, which needs `store`. The first takes its time to stop, until the file `drained` exists. */
const chain = {
  store: patient(server('store')),
  coordinator: patient({ ...server('coordinator'), 'birth-deps': 'store' }),
  broker: { ...server('broker', `echo draining; ${awaitFile('drained')}`), 'birth-deps': 'coordinator' },
};

async function drain(up) {
  await up.prints('draining');
  up.touch('drained');
  return up.code;
}

for (const [title, roles] of [
  ['no roles', {}],
  ['all keystones', { keystones: ['store', 'coordinator', 'broker'] }],
  ['a keystone that an unlisted process needs', { keystones: ['coordinator'], sidecars: ['store'] }],
  ['stop-when any', { keystones: ['store', 'coordinator', 'broker'], 'stop-when': 'any' }],
]) {
  t.test(`on TERM, processes stop in the reverse of their dependencies: ${title}`, async (t) => {
    const up = startUp(t, { ...roles, processes: chain });
    await up.prints(/^broker +\| up/m);
    up.signal('SIGTERM');
    await up.logs(/coordinator\]: got TERM: holding it back until broker:exited/);
    await up.logs(/store\]: got TERM: holding it/);
    t.equal(await drain(up), 0);
    t.strictSame(stops(up), ['broker', 'coordinator', 'store']);
  });
}

t.test('so they do when the keystones have ended', async (t) => {
  const up = startUp(t, {
    keystones: 'job',
    processes: { ...chain, job: { command: 'true', 'birth-deps': 'broker' } },
  });
  t.equal(await drain(up), 0);
  t.strictSame(stops(up), ['broker', 'coordinator', 'store']);
});

t.test('an order that the file gives comes first', async (t) => {
  const shipper = patient({ ...server('shipper'), 'birth-deps': 'app', 'death-deps': 'app', 'on-term': 'hold' });
  const up = startUp(t, { processes: { app: patient(server('app')), shipper } });
  await up.prints('shipper | up');
  up.signal('SIGTERM');
  t.equal(await up.code, 0);
  t.strictSame(stops(up), ['app', 'shipper']);
});

t.test('on-term: forward does not wait', async (t) => {
  const up = startUp(
    t,
    { processes: { ...chain, coordinator: { ...chain.coordinator, 'on-term': 'forward' } } },
    { args: ['--log-level=debug'] },
  );
  await up.prints(/^broker +\| up/m);
  up.signal('SIGTERM');
  await up.logs('store]: debug: the child exited');
  t.equal(await drain(up), 0);
  t.strictSame(stops(up), ['coordinator', 'store', 'broker']);
});

for (const code of [0, 3]) {
  t.test(
    `with stop-when any, the first keystone to end stops the rest in order, and gives its code: ${code}`,
    async (t) => {
      const processes = { ...chain, job: { command: sh(`exit ${code}`), 'birth-deps': 'broker' } };
      const up = startUp(t, {
        'stop-when': 'any',
        keystones: ['job', 'coordinator', 'broker'],
        sidecars: 'store',
        processes,
      });
      t.equal(await drain(up), code);
      t.strictSame(stops(up), ['broker', 'coordinator', 'store']);
      t.matchStrict(up.stderr, /broker\]: exiting with \d+: the child was interrupted: job has ended/);
      t.notMatch(up.stderr, ']: error:');
    },
  );
}

t.test('with stop-when any, a keystone that ignores its signal is killed after its grace period', async (t) => {
  const deaf = { command: sh(`trap '' TERM; touch deaf; ${awaitFile('never')}`), 'grace-period': '100ms' };
  const up = startUp(t, {
    'stop-when': 'any',
    processes: { deaf, job: { command: sh(`${awaitFile('deaf')}; exit 4`) } },
  });
  t.matchStrict(await up.done, { code: 4, stderr: /deaf.*sending KILL/ });
});

t.test('after a TERM, stop-when any does not hide a keystone that fails to finish', async (t) => {
  const slow = server('slow', `${awaitFile('gone')}; exit 5`);
  const up = startUp(t, {
    'stop-when': 'any',
    processes: { slow, quick: { ...server('quick'), 'log-level': 'debug' } },
  });
  await Promise.all([up.prints('slow  | up'), up.prints('quick | up')]);
  up.signal('SIGTERM');
  await up.logs('quick]: debug: the child exited');
  up.touch('gone');
  t.matchStrict(await up.done, { code: 5, stderr: 'stopped by TERM; slow ended with code 5' });
});

t.test('stopping epitaph-up stops the group as failed', async (t) => {
  const processes = {
    job: server('job'),
    stopper: { command: [...epitaph, 'stop', 'epitaph-up'], 'birth-deps': 'job' },
  };
  t.equal(await startUp(t, { keystones: 'job', processes }).code, 125);
});

t.test('with stop-when any, a failure counts although its hook outlasts the success of another', async (t) => {
  const failing = {
    command: sh('exit 7'),
    'post-stop': `exec:sh -c 'touch failed; until grep -q ^Died $EPITAPH_GRAVEYARD/fine; do sleep 0.02; done'`,
  };
  t.equal(
    await startUp(t, { 'stop-when': 'any', processes: { failing, fine: { command: sh(awaitFile('failed')) } } }).code,
    7,
  );
});

t.test('a process that gets no stop signal is not waited for', async (t) => {
  const tail = {
    command: sh('echo up; until grep -q stop order; do sleep 0.02; done'),
    'birth-deps': 'app',
    'stop-signal': 'none',
  };
  const up = startUp(t, { processes: { app: patient(server('app')), tail } });
  await up.prints('tail | up');
  up.signal('SIGTERM');
  t.equal(await up.code, 0);
});
