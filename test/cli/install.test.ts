import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createPod, epitaph, form, needs, needsInit, needsNamespaces } from '../support/pod.js';

const isCopy = (path) => spawnSync('cmp', [epitaph[0], path]).status === 0;
const modeOf = (path) => statSync(path).mode & 0o777;
const withStrictUmask = (...args) => ['sh', '-c', 'umask 077; exec "$@"', 'sh', ...epitaph, ...args];

t.test('to a file in a new directory, for every user whatever the umask', needsInit, async (t) => {
  const pod = createPod(t);
  t.matchStrict(await pod.spawn(withStrictUmask('install', 'tools/bin/init')).done, { code: 0, stdout: /^$/ });
  t.ok(isCopy(join(pod.dir, 'tools/bin/init')));
  for (const path of ['tools', 'tools/bin', 'tools/bin/init']) t.equal(modeOf(join(pod.dir, path)), 0o755, path);
});

t.test('into a directory, over a copy that is running', needsInit, async (t) => {
  const pod = createPod(t);
  await pod.run(['install', 'tools/']);
  const running = pod.spawn([join(pod.dir, 'tools/epitaph'), 'sh', '-c', 'echo up; read line; exit 4']);
  await running.prints('up');
  t.equal((await pod.run(['install', 'tools'])).code, 0);
  t.strictSame(readdirSync(join(pod.dir, 'tools')), ['epitaph']);
  running.tell('');
  t.equal(await running.code, 4);
});

t.test('a copy named kubexit takes every argument as the command', needsInit, async (t) => {
  const pod = createPod(t);
  await pod.run(['install', 'kubexit']);
  writeFileSync(join(pod.dir, 'status'), '#!/bin/sh\nexit 6\n', { mode: 0o755 });
  t.equal(await pod.spawn([join(pod.dir, 'kubexit'), 'status'], { env: { PATH: pod.dir } }).code, 6);
});

t.test('--unpacked runs, through a link too, and packs into the same file again', needsInit, async (t) => {
  const pod = createPod(t);
  t.equal(await pod.spawn(withStrictUmask('install', '--unpacked', 'tools/')).code, 0);
  const parts = join(pod.dir, 'tools/epitaph.parts');
  for (const name of ['.', '../epitaph', ...readdirSync(parts)]) t.equal(modeOf(join(parts, name)), 0o755, name);

  const link = join(pod.dir, 'link');
  symlinkSync('tools/epitaph', link);
  t.equal(await pod.spawn([link, '--name', 'app', 'sh', '-c', 'exit 5']).code, 5);
  t.equal(await pod.spawn([link, 'install', 'packed']).code, 0);
  t.ok(isCopy(join(pod.dir, 'packed')));
});

t.test('a full volume leaves the old file, and nothing else', needs(needsInit, needsNamespaces), async (t) => {
  const pod = createPod(t);
  mkdirSync(join(pod.dir, 'small'));
  const script =
    'mount -t tmpfs -o size=1m none small; echo old >small/epitaph; "$0" install small; echo $?; ls -A small; cat small/*';
  const { stdout, stderr } = await pod.spawn(['sh', '-c', script, ...epitaph], { isolated: true }).done;
  t.equal(stdout, '125\nepitaph\nold\n');
  t.matchStrict(stderr, /^.*ENOSPC.*no room.*\n$/);
});

t.test('destinations that cannot work', needsInit, async (t) => {
  const pod = createPod(t);
  spawnSync('mkfifo', [join(pod.dir, 'fifo')]);
  t.matchStrict(await pod.run(['install']), { code: 2, stderr: /DEST/ });
  t.matchStrict(await pod.run(['install', 'fifo']), { code: 125, stderr: /not a regular file/ });
  t.matchStrict(await pod.run(['install', 'fifo/below']), { code: 125, stderr: /^.*ENOTDIR.*\n$/ });
  t.matchStrict(await pod.run(['install', '--unpacked', 'a:b/']), { code: 2, stderr: /choose a path/ });
});

if (form === 'npm') {
  t.test('the npm package refuses, and says what to do', async (t) => {
    t.matchStrict(await createPod(t).run(['install', 'tools/']), { code: 2, stderr: /^.*npm run build.*\n$/ });
  });
}
