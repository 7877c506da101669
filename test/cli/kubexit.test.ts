import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { bury, endOf, finish, KUBERNETES, pair, running, signalsOf } from '../support/peers.js';
import { createPod, epitaph } from '../support/pod.js';

const BORN = 'Born: "2026-12-25T06:11:08.517456378Z"\n';
const SUCCEEDED = `${BORN}Died: "2026-12-25T06:11:08.918895418Z"\nExitCode: 0\n`;
const SIGNALLED = 'Died: "2026-12-25T06:11:09.16098273Z"\nExitCode: -1\n';

t.test("kubexit's tombstones: born is ready, and 0 is success", async (t) => {
  const pod = createPod(t);
  bury(pod, 'alive', BORN);
  bury(pod, 'good', SUCCEEDED);
  bury(pod, 'bad', SIGNALLED);
  const inPod = { env: KUBERNETES };
  t.equal((await pod.run(['--birth-deps', 'alive,good:succeeded,bad:failed', 'true'], inPod)).code, 0);
  t.equal((await pod.run(['--birth-deps', 'bad:succeeded', 'true'], inPod)).code, 125);
  t.equal((await pod.run(['--birth-deps', 'alive:exited', '--birth-timeout', '0', 'true'])).code, 124, 'never lost');
});

t.test('a file that kubexit has emptied, and not yet written, is no news', async (t) => {
  const pod = createPod(t);
  bury(pod, 'main', BORN);
  const side = await running(pod, 'side', ['--death-deps', 'main']);
  writeFileSync(join(pod.graveyard, 'main'), '');
  await side.logs('empty');
  t.strictSame(await signalsOf(side), []);
  writeFileSync(join(pod.graveyard, 'main'), SUCCEEDED);
  t.equal(await side.code, 0);
});

t.test("with KUBEXIT_DEATH_DEPS the child's code stands, unless the fork's setting is on", async (t) => {
  const cases = [
    [{}, 143],
    [{ KUBEXIT_IGNORE_CODE_ON_DEATH_DEPS: 'true' }, 0],
    [{ EPITAPH_FORGIVE: 'released' }, 0],
  ];
  for (const [variables, code] of cases) {
    const { main, side } = await pair(t, [], { env: { KUBEXIT_DEATH_DEPS: 'main', ...variables } });
    await finish(main);
    t.equal(await side.code, code);
  }
});

t.test("kubexit's variables alone, outside Kubernetes", async (t) => {
  const pod = createPod(t);
  bury(pod, 'proxy', BORN);
  const env = {
    EPITAPH_GRAVEYARD: '',
    KUBEXIT_GRAVEYARD: pod.graveyard,
    KUBEXIT_NAME: 'job',
    KUBEXIT_BIRTH_DEPS: 'proxy',
  };
  t.equal((await pod.run(['true'], { env })).code, 0);
  t.strictSame(endOf(pod, 'job'), ['Exited', 0, 0]);
});

t.test('under the name kubexit, every argument is the command', async (t) => {
  const pod = createPod(t);
  const link = join(pod.dir, 'kubexit');
  symlinkSync(epitaph.at(-1), link);
  const kubexit = (...args) => pod.spawn([...epitaph.slice(0, -1), link, ...args]).done;
  t.matchStrict(await kubexit('echo', '--name'), { code: 0, stdout: '--name\n' });
  t.matchStrict(await kubexit('status'), { code: 127 });
  t.matchStrict(await kubexit('--help'), { code: 127 });
});
