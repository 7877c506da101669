import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { assertRunsJob, bareMachine } from '../../support/packaging.js';
import { createPod, root } from '../../support/pod.js';

t.setTimeout(1_800_000);
const commit = execFileSync('git', ['rev-parse', 'HEAD'], { cwd: root, encoding: 'utf8' }).trim();

async function succeeds(t, running) {
  const { code, stdout, stderr } = await running.done;
  t.equal(code, 0, running.process.spawnargs.slice(0, 2).join(' '), { stderr });
  return { stdout, stderr };
}

async function assertInstalls(t, pod, machine, source) {
  writeFileSync(join(pod.dir, 'package.json'), '{}');
  await succeeds(t, pod.spawn(['npm', 'install', '--no-audit', '--no-fund', source], machine));
  const modules = join(pod.dir, 'node_modules');
  t.strictSame(
    readdirSync(modules).filter((name) => !name.startsWith('.')),
    ['epitaph'],
    'it has no dependencies',
  );
  for (const path of ['LICENSE', 'NOTICES.md', 'dist/npm/LICENSES.txt', 'schema/up.schema.json']) {
    t.ok(existsSync(join(modules, 'epitaph', path)), `it ships ${path}`);
  }
  await assertRunsJob(t, pod, [join(modules, '.bin/epitaph')], machine);
}

t.test('from the tarball that npm pack makes', { timeout: 600_000 }, async (t) => {
  const pod = createPod(t);
  const machine = bareMachine(pod);
  const pack = ['npm', 'pack', '--silent', '--pack-destination', pod.dir];
  const { stdout } = await succeeds(t, pod.spawn(pack, { ...machine, cwd: root }));
  await assertInstalls(t, pod, machine, `./${stdout.trim()}`);
});

t.test('from a git URL', { timeout: 600_000 }, async (t) => {
  const pod = createPod(t);
  await assertInstalls(t, pod, bareMachine(pod), `git+file://${root}#${commit}`);
});

t.test('a fresh clone sets itself up, and says what it cannot build', { timeout: 600_000 }, async (t) => {
  const pod = createPod(t);
  const machine = bareMachine(pod);
  const clone = join(pod.dir, 'clone');
  await succeeds(t, pod.spawn(['git', 'clone', '--quiet', root, clone], machine));
  const build = () => succeeds(t, pod.spawn(['npm', 'run', 'build'], { ...machine, cwd: clone }));
  const { stderr } = await build();
  t.matchStrict(stderr, 'installing dependencies');
  t.matchStrict(stderr, /left out dist\/epitaph/);
  t.notMatch((await build()).stderr, 'installing dependencies');
  await assertRunsJob(t, pod, [join(clone, 'dist/npm/epitaph.cjs')], machine);
});
