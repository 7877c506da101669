// These take as long as six heartbeats do, so they run side by side.
import { mkdirSync, readFileSync, renameSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { bury, DEBUG, finish, freeze, running, signalsOf, socketOf } from '../support/peers.js';
import { createPod } from '../support/pod.js';

t.jobs = 8;

/** As seen from another host through a network volume: the socket refuses, and the boot id says that this proves nothing. */
function blockSocket(pod, name) {
  const socket = socketOf(pod, name);
  writeFileSync(`${socket}.new`, '');
  renameSync(`${socket}.new`, socket);
  bury(pod, name, readFileSync(join(pod.graveyard, name), 'utf8').replace(/BootId: .*/, 'BootId: "other"'));
}

/** A tombstone whose socket no kernel of ours made, as on a network volume or after a reboot. */
function buryForeign(pod, name, beatenAt) {
  const beat = join(pod.graveyard, '.epitaph', `${name}.1.beat`);
  mkdirSync(join(pod.graveyard, '.epitaph'), { recursive: true });
  writeFileSync(beat, '');
  utimesSync(beat, beatenAt, beatenAt);
  // A plain file refuses a connection just as a dead socket does.
  writeFileSync(join(pod.graveyard, `.${name}.1.sock`), '');
  bury(pod, name, `Format: 1\nInstance: "x"\nGeneration: 1\nBootId: "other"\nRun: 1\nBorn: "2001-01-01T00:00:00Z"\n`);
}

/** Resolves when more heartbeats have been missed than it takes to be lost, by this peer's example. */
async function outlast(pod) {
  buryForeign(pod, 'silent', new Date());
  const witness = await pod.run(['wait', 'silent:exited', '--timeout', 'never', '--log-level', 'error']);
  return witness.code;
}

t.test('a frozen peer with an open lifeline is alive', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  const thaw = freeze(main);
  const side = await running(pod, 'side', ['--death-deps', 'main']);
  t.equal(await outlast(pod), 0);
  t.strictSame(await signalsOf(side), []);
  thaw();
  await finish(main);
  t.equal(await side.code, 0);
});

t.test('a peer whose socket cannot be reached is alive while its heart beats, and lost after', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  blockSocket(pod, 'main');
  const side = await running(pod, 'side', ['--death-deps', 'main']);
  t.equal(await outlast(pod), 0);
  t.strictSame(await signalsOf(side), []);
  t.matchStrict(await pod.wrap('main', [], ['true']).done, { code: 125, stderr: 'held by a live wrapper' });
  await main.destroy();
  t.matchStrict(await side.done, { code: 0, stderr: 'main was lost' });
});

t.test('a reader that was frozen itself concludes nothing from the time that passed', async (t) => {
  const pod = createPod(t);
  buryForeign(pod, 'main', new Date());
  const side = await running(pod, 'side', ['--death-deps', 'main', ...DEBUG]);
  const thaw = freeze(side);
  t.equal(await outlast(pod), 0);
  thaw();
  t.strictSame(await signalsOf(side), []);
});

t.test('a heartbeat from before this boot is lost at once, and frees its name', async (t) => {
  const pod = createPod(t);
  buryForeign(pod, 'main', new Date('2001-01-01'));
  t.equal((await pod.run(['wait', 'main:failed', '--timeout', '0'])).code, 0);
  t.matchStrict(await pod.wrap('main', [], ['true']).done, { code: 0, stderr: /^(?![^]*heartbeat)/ });
});

t.test('TERM ends the wait for a name whose holder is in doubt', async (t) => {
  const pod = createPod(t);
  buryForeign(pod, 'main', new Date());
  const main = pod.wrap('main', [], ['true']);
  await main.logs('waiting for a heartbeat');
  main.signal('SIGTERM');
  t.equal(await main.code, 143);
  t.equal(pod.tombstone('main').Instance, 'x');
});

t.test('epitaph stop reaches a wrapper whose socket cannot be reached', async (t) => {
  const pod = createPod(t);
  const main = await running(pod, 'main');
  blockSocket(pod, 'main');
  t.equal((await pod.run(['stop', 'main'])).code, 0);
  t.equal(await main.code, 0);
});
