import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync, statSync, truncateSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { createImage } from '../support/image.js';
import { childrenOf, createPod, epitaph, needs, needsInit, needsNamespaces, needsProgram } from '../support/pod.js';
import { needsCompiler, needsNoSanitizer, program } from '../support/programs.js';
import { listen } from '../support/servers.js';

const needsStaticInit = needsNoSanitizer('a sanitized init needs shared libraries, which an empty image lacks');
const needsImages = needs(needsInit, needsNamespaces, needsCompiler, needsStaticInit);
const QUIET = ['/epitaph', '--log-level', 'warn'];
const INSPECT = { INSPECT_TO_STDOUT: '1' };
const announcer = () => program('announce', { flags: ['-shared', '-fPIC'] });

function imageWithEpitaph(t) {
  const image = createImage(createPod(t));
  image.copy(epitaph[0], '/epitaph');
  return image;
}

t.test('an image that holds nothing else', needsImages, async (t) => {
  const { code, stdout, stderr } = await imageWithEpitaph(t).start([...QUIET, '--', '/epitaph', '--help']).done;
  t.strictSame({ code, stderr }, { code: 0, stderr: '' });
  t.matchStrict(stdout, '--graveyard');
});

t.test('as nobody, with no capabilities and a read-only root', needsImages, async (t) => {
  const image = imageWithEpitaph(t);
  image.copy(program('inspect', { flags: ['-static'] }), '/app');
  const { code, stdout } = await image.start([...QUIET, '/app'], { env: INSPECT }).done;
  t.equal(code, 0);
  t.matchStrict(stdout, /^Uid:\t65534\t/m);
  t.matchStrict(stdout, /^CapEff:\t0+$/m);
  t.matchStrict((await image.start(['/epitaph', 'install', '/copy']).done).stderr, 'read-only');
});

t.test('a musl image', needs(needsImages, needsProgram('musl-gcc')), async (t) => {
  const image = imageWithEpitaph(t);
  const app = program('inspect', { compiler: 'musl-gcc' });
  image.copy(app, '/app');
  image.copy(/\/lib\/ld-musl-\w+\.so\.1/.exec(readFileSync(app, 'latin1'))[0]);
  // Alpine's own libraries have the names of ours.
  for (const name of ['libstdc++.so.6', 'libgcc_s.so.1', 'libc.so.6']) image.write(`/usr/lib/${name}`, 'not ours');
  t.matchStrict(await image.start([...QUIET, '/app'], { env: INSPECT }).done, {
    code: 0,
    stdout: 'argument /app',
    stderr: /^$/,
  });
});

for (const layout of ['one-file', 'unpacked']) {
  const prepare = async (t) => {
    const pod = createPod(t);
    const image = createImage(pod);
    await pod.run(['install', ...(layout === 'unpacked' ? ['--unpacked'] : []), image.root]);
    image.copyLinked(program('inspect'), '/app');
    return image;
  };

  t.test(`${layout}: the app's variables reach the app and not the wrapper`, needsImages, async (t) => {
    const image = await prepare(t);
    image.copy(announcer(), '/opt/announce.so');
    image.write('/opt/lib/libstdc++.so.6', 'not a library');
    image.write('/opt/openssl.cnf', 'nodejs_conf = missing\nconfig_diagnostics = 1\n[ unclosed');
    const env = {
      LD_PRELOAD: '/opt/announce.so',
      LD_LIBRARY_PATH: '/opt/lib',
      NODE_OPTIONS: '--require /opt/missing.js',
      NODE_DEBUG: 'net',
      NODE_EXTRA_CA_CERTS: '/opt/missing.pem',
      OPENSSL_CONF: '/opt/openssl.cnf',
      CHOKIDAR_USEPOLLING: 'true',
    };
    const { code, stdout, stderr } = await image.start([...QUIET, '/app'], { env: { ...env, ...INSPECT } }).done;
    t.strictSame({ code, stderr }, { code: 0, stderr: 'loaded into app\n' });
    for (const [name, value] of Object.entries(env)) t.matchStrict(stdout, `variable ${name}=${value}\n`);
  });

  t.test(`${layout}: /etc/ld.so.preload applies to the app alone`, needsImages, async (t) => {
    const image = await prepare(t);
    image.copy(announcer(), '/opt/announce.so');
    image.write('/etc/ld.so.preload', '/opt/announce.so\n');
    const { code, stderr } = await image.start([...QUIET, '/app'], { env: INSPECT }).done;
    t.strictSame({ code, stderr }, { code: 0, stderr: 'loaded into app\n' });
  });

  t.test(`${layout}: names resolve without the image's name service modules`, needsImages, async (t) => {
    const port = await listen(t, createServer());
    const image = await prepare(t);
    image.write('/etc/hosts', '127.0.0.1 database\n');
    image.write('/etc/nsswitch.conf', 'hosts: foreign [UNAVAIL=return]\n');
    image.copy(announcer(), '/usr/lib/libnss_foreign.so.2');
    const waits = ['--birth-deps', `tcp://database:${port}`];
    const { code, stderr } = await image.start([...QUIET, ...waits, '/app'], { env: INSPECT }).done;
    t.strictSame({ code, stderr }, { code: 0, stderr: '' });
  });

  t.test(`${layout}: with no /proc`, needsImages, async (t) => {
    const result = await (await prepare(t)).start([...QUIET, '/app'], { env: INSPECT, proc: false }).done;
    if (layout === 'unpacked') t.matchStrict(result, { code: 0, stdout: 'argument /app' });
    else t.matchStrict(result, { code: 125, stderr: /^epitaph: .*needs \/proc.*install --unpacked.*\n$/ });
  });
}

const damages = {
  truncated: (path) => truncateSync(path, statSync(path).size >> 1),
  stripped: (path) => execFileSync('strip', [path]),
};
for (const [name, damage] of Object.entries(damages)) {
  t.test(`a ${name} file says so`, needs(needsInit, needsProgram('strip')), async (t) => {
    const pod = createPod(t);
    const copy = join(pod.dir, 'epitaph');
    copyFileSync(epitaph[0], copy);
    damage(copy);
    t.matchStrict(await pod.spawn([copy, 'true']).done, {
      code: 125,
      stderr: /^epitaph: .*truncated or stripped.*\n$/,
    });
  });
}

t.test("the libraries' copies in memory are given back", needsInit, async (t) => {
  const wrapper = createPod(t).start(['--run-timeout', '1h', 'sh', '-c', 'echo up; read line']);
  await wrapper.prints('up');
  const maps = readFileSync(`/proc/${childrenOf(wrapper.pid)[0]}/maps`, 'utf8');
  t.matchStrict(maps, /rw-p .*memfd:libc\.so/);
  t.notMatch(maps, /r-xp .*memfd:/);
});
