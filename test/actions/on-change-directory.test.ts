import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { fingerprintOf } from '../../lib/io/path-changes.js';
import { attempt } from '../../lib/log/errors.js';
import { running, supervisorOf } from '../support/peers.js';
import { createPod, until } from '../support/pod.js';
import { needsLinux } from '../support/programs.js';

t.test("an editor's own files are no change, unless one is the path itself", async (t) => {
  const directory = createPod(t).dir;
  const hashOf = async (path) => (await fingerprintOf(path)).hash;
  const before = await hashOf(directory);
  for (const name of ['.app.conf.swp', '.app.conf.swo', 'app.conf~', '.#app.conf', '#app.conf#']) {
    const missing = await hashOf(join(directory, name));
    writeFileSync(join(directory, name), '');
    t.equal(await hashOf(directory), before, name);
    t.not(await hashOf(join(directory, name)), missing);
  }
  for (const name of ['.env', 'movie.swf']) {
    writeFileSync(join(directory, name), '');
    t.not(await hashOf(directory), before, name);
    rmSync(join(directory, name));
  }
});

t.test('it watches a directory into which a link leads, and a loop of links does no harm', needsLinux, async (t) => {
  const pod = createPod(t);
  const at = (path) => join(pod.dir, path);
  for (const directory of ['etc/sites', 'elsewhere']) mkdirSync(at(directory), { recursive: true });
  writeFileSync(at('elsewhere/site'), '');
  symlinkSync('../../elsewhere/site', at('etc/sites/linked'));
  symlinkSync('..', at('etc/sites/loop'));
  const app = await running(pod, 'app', ['--on-change', 'etc=signal:HUP']);

  const info = `/proc/${supervisorOf(app)}/fdinfo`;
  const watches = () =>
    readdirSync(info).flatMap((fd) => attempt(() => readFileSync(`${info}/${fd}`, 'utf8').match(/^inotify/gm)) ?? []);
  // The two under etc, the one that holds it, and the link's. Without that one a change would take 10 s to be seen.
  await until(() => watches().length === 4);
  writeFileSync(at('elsewhere/site'), 'new');
  await app.prints('HUP');
  writeFileSync(at('etc/sites/plain'), 'new');
  t.ok(await app.prints('HUP\nHUP'));
});
