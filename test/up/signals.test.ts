import { readdirSync } from 'node:fs';
import t from 'tap';
import { awaitFile, linesOf, server, sh, startUp } from '../support/group.js';
import { needsNamespaces, until } from '../support/pod.js';

const group = (job) => ({
  keystones: ['job'],
  sidecars: ['a', 'b'],
  processes: { a: { ...server('a'), 'hold-timeout': 'never' }, b: { ...server('b'), 'hold-timeout': 'never' }, job },
});

for (const [signal, code] of [
  ['SIGTERM', 0],
  ['SIGINT', 130],
  ['SIGHUP', 129],
]) {
  t.test(`${signal} stops the keystone first, and the sidecars wait while it drains`, async (t) => {
    const up = startUp(t, group(server('job', `echo draining; ${awaitFile('drained')}`)));
    await up.prints('job | up');
    up.signal(signal);
    await up.prints('job | draining');
    await up.logs(/^a +\| .*hold/m);
    await up.logs(/^b +\| .*hold/m);
    up.touch('drained');
    t.equal(await up.code, code);
    t.equal(up.read('order'), 'start a\nstart b\nstart job\nstop job\nstop b\nstop a\n');
    t.strictSame(readdirSync(up.tmp), []);
    t.notMatch(up.stderr, 'failed');
  });
}

for (const signal of ['WINCH', 'QUIT']) {
  t.test(`as PID 1, ${signal} is like TERM if it is the stop signal of a process`, needsNamespaces, async (t) => {
    const web = { command: sh(`trap 'exit 0' ${signal}; echo up; ${awaitFile('never')}`), 'stop-signal': signal };
    const up = startUp(t, { processes: { web, other: server('other') } });
    await Promise.all([up.prints('web   | up'), up.prints('other | up')]);
    up.signal(`SIG${signal}`);
    t.equal(await up.code, 0);
    t.equal(up.read('order'), 'start other\nstop other\n');
  });
}

t.test('such a signal counts even if it comes while the file is read', needsNamespaces, async (t) => {
  const up = startUp(t, '', { under: (command) => command.map((word) => (word === 'up.yaml' ? '-' : word)) });
  // This is more than a pipe holds, so `up` has begun to read.
  await new Promise((resolve) => up.process.stdin.write('#\n'.repeat(300_000), resolve));
  up.signal('SIGWINCH');
  up.process.stdin.end('processes: {a: {command: sleep 999, stop-signal: WINCH}}\n');
  t.equal(await up.code, 143);
});

t.test('a second signal stops the sidecars, and a third kills what is left', async (t) => {
  const up = startUp(t, group({ command: sh(`trap '' TERM; echo up; ${awaitFile('never')}`) }));
  await up.prints('job | up');
  // Signals within half a second count as one. Each is sent once, since a spare one could count as the next.
  let heardAt = -Infinity;
  const insist = async (message) => {
    await until(() => performance.now() - heardAt > 500);
    up.signal('SIGTERM');
    await up.logs(message);
    heardAt = performance.now();
  };
  await insist('stopping in order');
  await Promise.all([up.logs('a]: got TERM: holding it'), up.logs('b]: got TERM: holding it')]);
  await insist('stopping all at once');
  await until(() => up.read('order').includes('stop a') && up.read('order').includes('stop b'));
  t.notOk(up.ended);
  await insist('killing all');
  t.equal(await up.code, 137);
});

t.test('TERM before the keystone has started is no success', async (t) => {
  const side = { ...server('side'), ready: 'file:///no/such/file' };
  const up = startUp(t, { keystones: 'job', sidecars: 'side', processes: { side, job: { command: 'echo ran' } } });
  await up.prints('side | up');
  up.signal('SIGTERM');
  t.equal(await up.code, 143);
  t.strictSame(linesOf('job', up.stdout), []);
});
