// `install --graveyard` is what the set-up service of an override runs.
import { chmodSync, existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createPod, needs, needsInit, needsRoot } from '../../support/pod.js';

const pod = createPod(t);
const modeOf = (path) => statSync(join(pod.dir, path)).mode & 0o7777;

t.test('a graveyard is made, or opened, for every user', async (t) => {
  mkdirSync(join(pod.dir, 'volume'), 0o755);
  for (const path of ['volume', 'new/one']) {
    t.matchStrict(await pod.run(['install', '--graveyard', path]), { code: 0, stderr: /^$/ });
    t.equal(modeOf(path), 0o777, path);
  }
  t.equal(modeOf('new'), 0o755);
});

t.test('one that is open already need not be ours', needs(needsRoot), async (t) => {
  const shared = createPod(t);
  const copy = shared.openToAll();
  chmodSync(shared.graveyard, 0o777);
  const install = shared.spawn([...copy, 'install', '--graveyard', shared.graveyard], { uid: 1001, gid: 1001 });
  t.matchStrict(await install.done, { code: 0, stderr: /^$/ });
});

t.test('along with the executable', needsInit, async (t) => {
  t.equal((await pod.run(['install', '--graveyard', 'both', 'tools/'])).code, 0);
  t.strictSame([modeOf('both'), existsSync(join(pod.dir, 'tools/epitaph'))], [0o777, true]);
});

t.test('a file is left as it is', async (t) => {
  writeFileSync(join(pod.dir, 'file'), '', { mode: 0o600 });
  t.matchStrict(await pod.run(['install', '--graveyard', 'file']), {
    code: 125,
    stderr: /cannot make the graveyard "file"/,
  });
  t.equal(modeOf('file'), 0o600);
});

t.test('after --new-run, no earlier end counts, with or without a run id', async (t) => {
  for (const id of [[], ['compose']]) {
    const own = createPod(t);
    const run = id.map((text) => `--run-id=${text}`);
    const hasEnded = async () => (await own.run(['wait', 'job:exited', '--timeout=0', ...run])).code;
    await own.run(['--name=job', ...run, '--', 'true']);
    t.equal(await hasEnded(), 0);
    t.equal((await own.run(['install', '--graveyard', own.graveyard, '--new-run', ...id])).code, 0);
    t.equal(await hasEnded(), 124);
  }
  t.matchStrict(await pod.run(['install', '--new-run', '--empty=volume']), { code: 2, stderr: /needs --graveyard/ });
});
