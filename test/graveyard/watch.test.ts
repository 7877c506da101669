import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { attempt } from '../../lib/log/errors.js';
import { withNoInotify } from '../support/namespaces.js';
import { bury, running, supervisorOf } from '../support/peers.js';
import { createPod, epitaph, needs, needsNamespaces, needsProgram, removeDirectory, until } from '../support/pod.js';
import { needsLinux } from '../support/programs.js';

t.jobs = 8;

const BORN = 'Born: "2026-12-25T06:11:09Z"\n';
const WAITS_FOR_DB = ['--birth-deps', 'db', '--birth-timeout', 'never'];

/** The inodes that the wrapper has asked inotify to watch. */
function watchedBy(wrapper) {
  const info = `/proc/${supervisorOf(wrapper)}/fdinfo`;
  const text = readdirSync(info).map((fd) => attempt(() => readFileSync(`${info}/${fd}`, 'utf8')));
  return [...text.join('').matchAll(/^inotify wd:\S+ ino:(\S+)/gm)].map(([, inode]) => parseInt(inode, 16));
}

const watchesOnly = (wrapper, path) => until(() => String(watchedBy(wrapper)) === String(statSync(path).ino));

t.test(
  'only the followed peer is looked at, however many others there are',
  needs(needsProgram('strace')),
  async (t) => {
    const pod = createPod(t);
    for (let index = 0; index < 1000; index++) writeFileSync(join(pod.graveyard, `stranger-${index}`), BORN);
    const trace = join(pod.dir, 'trace');
    const calls = () => (existsSync(trace) ? readFileSync(trace, 'utf8') : '');
    const strace = ['strace', '-f', '-e', 'trace=%file,getdents64', '-y', '-o', trace];
    const app = pod.spawn([...strace, ...epitaph, ...WAITS_FOR_DB, '--', 'true']);
    await until(() => calls().includes('inotify_add_watch'));
    for (const name of ['stranger-0', 'stranger-new', 'db']) bury(pod, name, BORN);
    t.equal(await app.code, 0);
    t.notMatch(calls(), 'stranger');
    t.notMatch(calls(), `<${pod.graveyard}>`, 'the graveyard is not listed');
    t.equal(calls().match(/inotify_add_watch\(/g).length, 1);
  },
);

t.test('the graveyard is watched only while a followed peer has no lifeline', needs(needsLinux), async (t) => {
  const pod = createPod(t);
  const side = await running(pod, 'side', ['--death-deps', 'main']);
  await watchesOnly(side, pod.graveyard);
  await running(pod, 'main');
  t.ok(await until(() => watchedBy(side).length === 0));
});

for (const [what, remove] of Object.entries({
  deleted: (pod) => removeDirectory(join(pod.graveyard, '.runs/one')),
  renamed: (pod) => renameSync(join(pod.graveyard, '.runs/one'), join(pod.dir, 'old')),
  'moved away with its parent': (pod) => renameSync(pod.graveyard, join(pod.dir, 'old')),
})) {
  t.test(`the watch follows a directory that is ${what} and made again`, needs(needsLinux), async (t) => {
    const pod = createPod(t);
    const directory = join(pod.graveyard, '.runs/one');
    const app = pod.start([...WAITS_FOR_DB, '--run-id', 'one', '--', 'true']);
    await app.logs('waiting for');
    mkdirSync(directory, { recursive: true });
    await watchesOnly(app, directory);
    await remove(pod);
    mkdirSync(directory, { recursive: true });
    await watchesOnly(app, directory);
    writeFileSync(join(pod.dir, 'db'), BORN);
    renameSync(join(pod.dir, 'db'), join(directory, 'db'));
    t.equal(await app.code, 0);
    t.notMatch(app.stderr, 'warning');
  });
}

t.test('the watch needs no working directory', needs(needsLinux), async (t) => {
  const pod = createPod(t);
  const script = 'mkdir gone && cd gone && rmdir ../gone && exec "$@"';
  const app = pod.spawn(['sh', '-c', script, 'sh', ...epitaph, ...WAITS_FOR_DB, '--', 'true']);
  await app.logs('waiting for');
  t.ok(await watchesOnly(app, pod.graveyard));
});

t.test('a graveyard with a backslash in its path is polled, with a warning', async (t) => {
  const pod = createPod(t);
  const graveyard = join(pod.dir, 'a\\b');
  mkdirSync(graveyard);
  const app = pod.start([...WAITS_FOR_DB, '--graveyard', graveyard, '--', 'true']);
  await app.logs(/has a backslash\), so it is polled/);
  bury({ graveyard }, 'db', BORN);
  t.equal(await app.code, 0);
});

t.test('the watch begins once inotify has room again', needs(needsNamespaces, needsProgram('nsenter')), async (t) => {
  const pod = createPod(t);
  const app = pod.spawn([...withNoInotify('max_inotify_watches'), ...epitaph, ...WAITS_FOR_DB, '--', 'true']);
  await app.logs(/ENOSPC.*so it is polled: check the inotify limits/);
  const raise = ['sh', '-c', 'echo 10 >/proc/sys/user/max_inotify_watches'];
  t.equal(await pod.spawn(['nsenter', '-t', String(app.pid), '-U', '--preserve-credentials', ...raise]).code, 0);
  await watchesOnly(app, pod.graveyard);
  bury(pod, 'db', BORN);
  t.equal(await app.code, 0);
  t.equal(app.stderr.match(/so it is polled/g).length, 1);
});
