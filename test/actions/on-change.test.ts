import { appendFileSync, mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { withNoInotify } from '../support/namespaces.js';
import { running, signalsOf, supervisorOf } from '../support/peers.js';
import { actor, createPod, epitaph, needs, needsInit, needsNamespaces, until } from '../support/pod.js';

t.jobs = 4;

/** Publishes a version of a ConfigMap in the steps that the kubelet takes. */
function project(directory, version) {
  const at = (name) => join(directory, name);
  mkdirSync(at(`..v${version}`), { recursive: true });
  writeFileSync(at(`..v${version}/app.conf`), `version ${version}`);
  symlinkSync(`..v${version}`, at('..data_tmp'));
  renameSync(at('..data_tmp'), at('..data'));
  if (version === 0) symlinkSync('..data/app.conf', at('app.conf'));
  rmSync(at(`..v${version - 1}`), { recursive: true, force: true });
}

function saveByRename(directory, version) {
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, '.app.conf.swp'), `version ${version}`);
  renameSync(join(directory, '.app.conf.swp'), join(directory, 'app.conf'));
}

function writeInPieces(directory, version) {
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, 'app.conf'), '');
  for (const piece of `version ${version}`) appendFileSync(join(directory, 'app.conf'), piece);
}

const SHOW = `exec:sh -c 'echo "saw $(cat etc/app/app.conf)"'`;
const seen = (app) => app.stderr.match(/(?<=^saw version )\d/gm);

for (const [what, path, change] of [
  ["a ConfigMap's file", 'etc/app/app.conf', project],
  ["a ConfigMap's directory", 'etc/app', project],
  ["an editor's rename", 'etc/app/app.conf', saveByRename],
  ['a file that is written in pieces, deep in a directory', 'etc', writeInPieces],
  [
    'a path that appears later',
    'etc/app/app.conf',
    (directory, version) => version > 0 && saveByRename(directory, version),
  ],
]) {
  t.test(`${what}: the action runs once for each change`, async (t) => {
    const pod = createPod(t);
    const directory = join(pod.dir, 'etc/app');
    change(directory, 0);
    const app = await running(pod, 'app', ['--on-change', `${path}=${SHOW}`]);
    for (const version of [1, 2, 3]) {
      change(directory, version);
      await app.logs(`saw version ${version}`);
    }
    t.strictSame(seen(app), ['1', '2', '3']);
  });
}

t.test('a signal waits until the child is ready, and a restart does not', async (t) => {
  const pod = createPod(t);
  const flags = (action) => ['--on-change', `a=b.conf=${action}`, '--ready', `file://${pod.dir}/ready`];
  const [reloaded, restarted] = [
    await running(pod, 'a', flags('signal:HUP')),
    await running(pod, 'b', flags('restart')),
  ];
  writeFileSync(join(pod.dir, 'a=b.conf'), '');
  await restarted.prints('up\nTERM\nup\n');
  t.strictSame(await signalsOf(reloaded), []);
  writeFileSync(join(pod.dir, 'ready'), '');
  t.ok(await reloaded.prints('HUP'));
});

t.test('what was written before the first start is no change', async (t) => {
  const pod = createPod(t);
  const write = (path) => writeFileSync(join(pod.dir, path), '');
  const rules = ['--on-change=first=signal:USR2', '--on-change=later=signal:HUP'];
  const app = pod.wrap('app', ['--birth-deps', `file://${pod.dir}/first`, ...rules], actor());
  await pod.has('app', 'Waits');
  write('first');
  await app.prints('up');
  write('later');
  await app.prints('HUP');
  t.strictSame(await signalsOf(app), ['HUP']);
});

t.test('it goes on working when inotify has run out', needs(needsNamespaces), async (t) => {
  const pod = createPod(t);
  const starved = withNoInotify('max_inotify_instances');
  const app = pod.spawn([...starved, ...epitaph, '--on-change', 'app.conf=signal:HUP', ...actor()]);
  await Promise.all([app.prints('up'), app.logs('looked at once a second')]);
  writeFileSync(join(pod.dir, 'app.conf'), '');
  t.ok(await app.prints('HUP'));
});

t.test('a change while there is no supervisor is not missed', needs(needsInit), async (t) => {
  const pod = createPod(t);
  const app = await running(pod, 'app', ['--on-change', 'app.conf=signal:HUP']);
  process.kill(await until(() => supervisorOf(app)), 'SIGKILL');
  writeFileSync(join(pod.dir, 'app.conf'), '');
  t.ok(await app.prints('HUP'));
});
