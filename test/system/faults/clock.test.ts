import { existsSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { finish, running, signalsOf, socketOf } from '../../support/peers.js';
import { actor, createPod, form } from '../../support/pod.js';

const library = (existsSync('/usr/lib') ? readdirSync('/usr/lib') : [])
  .map((folder) => join('/usr/lib', folder, 'faketime/libfaketimeMT.so.1'))
  .find((path) => existsSync(path));
// The executable lets nothing be preloaded into its supervisor, so it is the same code in the npm package that is tested.
const skip =
  (!library && 'libfaketime is not installed') || (form !== 'npm' && 'only the npm package takes LD_PRELOAD');

t.jobs = 2;

function withClock(pod) {
  const file = join(pod.dir, 'offset');
  const jump = (offset) => {
    writeFileSync(`${file}.new`, offset);
    renameSync(`${file}.new`, file);
  };
  jump('+0d');
  const env = {
    LD_PRELOAD: library,
    FAKETIME_TIMESTAMP_FILE: file,
    FAKETIME_NO_CACHE: '1',
    DONT_FAKE_MONOTONIC: '1',
    NO_FAKE_STAT: '1',
  };
  return { jump, env };
}

t.test('a jump ahead neither ends a wait nor makes a peer look lost', { skip }, async (t) => {
  const pod = createPod(t);
  const { jump, env } = withClock(pod);
  const main = await running(pod, 'main');
  // With its socket out of reach, only the heartbeat speaks for it.
  const socket = socketOf(pod, 'main');
  renameSync(socket, `${socket}.away`);
  const side = pod.wrap(
    'side',
    ['--birth-deps', 'gate:succeeded', '--birth-timeout', '1h', '--death-deps', 'main'],
    actor('TERM=0'),
    { env },
  );
  await side.logs('waiting for');
  jump('+3650d');
  await side.logs('still waiting');
  await pod.wrap('gate', [], ['true']).done;
  await side.prints('up');
  t.strictSame(await signalsOf(side), []);
  t.ok(Date.parse((await pod.has('side', 'Born')).Born) > Date.now() + 1e11, 'the clock did jump');
  await finish(main);
  t.equal(await side.code, 0);
});

t.test('a jump back does not put off the KILL', { skip }, async (t) => {
  const pod = createPod(t);
  const { jump, env } = withClock(pod);
  const main = await running(pod, 'main');
  const side = await running(pod, 'side', ['--death-deps', 'main', '--grace-period', '2s'], { env, exitOn: [] });
  await finish(main);
  await pod.has('side', 'Stopping');
  jump('-3650d');
  t.equal(await side.code, 0);
  t.matchStrict(await pod.run(['status']), { code: 0, stdout: /side +exited +0 +Released/ });
});
