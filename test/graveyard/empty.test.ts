import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { bury, KUBERNETES, readOnly, running } from '../support/peers.js';
import { createPod, epitaph, needs, needsNamespaces } from '../support/pod.js';

t.jobs = 2;

const filesIn = (directory) => readdirSync(directory, { recursive: true }).sort();
const KUBEXIT = 'Born: "2020-05-01T10:00:00Z"\nDied: "2020-05-01T10:00:09Z"\nExitCode: 0\n';

t.test('install --empty removes all that wrappers have left', needs(needsNamespaces), async (t) => {
  const pod = createPod(t);
  // The second opens a new run, which leaves a marker.
  for (const flags of [[], [], ['--run-id', 'one']]) await pod.wrap('job', flags, ['true']).done;
  await (await running(pod, 'lost', [], { isolated: true })).destroy();
  bury(pod, 'old', KUBEXIT);
  symlinkSync('always', join(pod.graveyard, '.full.unwritten'));
  await pod.run(['wait', 'exec:true', '--since', join(pod.graveyard, '.db.waited')]);
  t.matchStrict(await pod.run(['install', '--empty', pod.graveyard]), { code: 0, stdout: /^$/, stderr: /^$/ });
  t.strictSame(filesIn(pod.graveyard), []);
});

t.test("it leaves what is not a graveyard's, and follows no link", async (t) => {
  const pod = createPod(t);
  await pod.wrap('job', [], ['true']).done;
  const data = join(pod.dir, 'data');
  for (const [name, text] of Object.entries({
    notes: 'hello\n',
    blank: '',
    server: 'Instance: "i-123"\nFormat: 1\n',
    person: 'Born: "1990-01-01T00:00:00Z"\nName: "Ada"\n',
    '.app.1.sock': 'no socket',
    '.app.unwritten': 'no link',
    '.epitaph/config': 'mine',
    '.runs/1/result': 'mine',
    'below/old': KUBEXIT,
  })) {
    mkdirSync(dirname(join(data, name)), { recursive: true });
    writeFileSync(join(data, name), text);
  }
  symlinkSync(join(pod.graveyard, 'job'), join(data, 'job'));
  symlinkSync(pod.graveyard, join(data, '.runs/linked'));
  const before = filesIn(pod.dir);
  t.equal((await pod.run(['install', '--empty', data])).code, 0);
  t.strictSame(filesIn(pod.dir), before);
});

t.test('a missing directory is no error, and a bad one gets one line', async (t) => {
  const pod = createPod(t);
  bury(pod, 'old', KUBEXIT);
  t.equal((await pod.run(['install', '--empty', 'new', '--graveyard', 'new'])).code, 0);
  t.strictSame(filesIn(join(pod.dir, 'new')), []);
  t.matchStrict(await pod.run(['install', '--empty', '']), { code: 2, stderr: /^.*--empty has no value.*\n$/ });
  t.matchStrict(await pod.run(['install', '--empty', 'graveyard/old']), {
    code: 125,
    stderr: /^.*ENOTDIR.*give a directory\n$/,
  });
});

t.test('a tombstone that cannot be removed is a failure', needs(needsNamespaces), async (t) => {
  const pod = createPod(t);
  bury(pod, 'old', KUBEXIT);
  const { done } = pod.spawn([...readOnly(pod), ...epitaph, 'install', '--empty', pod.graveyard]);
  t.matchStrict(await done, { code: 125, stderr: /^.*EROFS.*mount a writable volume there\n$/ });
});

const ROLES = ['--keystones', 'job', '--sidecars', 'proxy'];
const inPod = { env: KUBERNETES, isolated: true };

for (const [remedy, signal] of [
  ['--empty', 'KILL'],
  ['--platform-restart 42', 'KILL'],
  // The kubelet sends TERM a moment before its KILL, so the proxy may record an end of its own.
  ['--platform-restart 42', 'TERM'],
]) {
  for (const first of ['proxy', 'job']) {
    t.test(`with ${remedy}, all run again after ${signal}, ${first} first`, needs(needsNamespaces), async (t) => {
      const pod = createPod(t);
      const flags = remedy === '--empty' ? [] : remedy.split(' ');
      const job = (code) => pod.wrap('job', [...ROLES, ...flags], ['sh', '-c', `echo ran; exit ${code}`], inPod);
      const old = await running(pod, 'proxy', ROLES, { ...inPod, exitOn: signal === 'TERM' ? ['TERM=143'] : [] });
      t.equal(await job(42).code, 42);
      if (signal === 'TERM') old.signal('SIGTERM');
      await (signal === 'TERM' ? old.done : old.destroy());
      if (remedy === '--empty') t.equal((await pod.run(['install', '--empty', pod.graveyard])).code, 0);

      const early = first === 'job' ? job(0) : undefined;
      await early?.logs('waiting for proxy:ready');
      const proxy = pod.wrap('proxy', ROLES, ['sh', '-c', 'echo up; exec sleep 999'], inPod);
      await proxy.prints('up');
      t.matchStrict(await (early ?? job(0)).done, { code: 0, stdout: 'ran\n' });
      t.matchStrict(await proxy.done, { code: 0, stderr: 'stopping the child: job ended with 0' });
    });
  }
}
