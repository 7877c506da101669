import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { attempt } from '../../lib/log/errors.js';
import { withMounts } from '../support/namespaces.js';
import { actor, createPod, epitaph, needsNamespaces, needsRoot, until } from '../support/pod.js';
import { publishes } from '../support/probing.js';
import { needsLinux } from '../support/programs.js';

const readLines = (pod, file) =>
  until(() => existsSync(join(pod.dir, file)) && readFileSync(join(pod.dir, file), 'utf8').match(/.*(?=\n)/g));

function isRunning(pid) {
  try {
    process.kill(Number(pid), 0);
    return !existsSync('/proc/self') || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

t.test('ready once the command exits 0', async (t) => {
  const pod = createPod(t);
  const wrapper = pod.wrap('db', ['--ready', 'exec:sh -c "echo noise; echo noise >&2; test -e flag"'], actor());
  await publishes(pod, 'db', 'exit 1: noise');
  t.notOk(pod.tombstone('db').Ready);
  writeFileSync(join(pod.dir, 'flag'), '');
  await pod.has('db', 'Ready');
  t.notMatch(wrapper.stdout + wrapper.stderr, 'noise');
});

t.test("it is found on the app's PATH, gets the app's variables, and nothing expands", async (t) => {
  const pod = createPod(t);
  const bin = join(pod.dir, 'bin');
  mkdirSync(bin);
  const script = '#!/bin/sh\nprintf "%s\\n" "$@" "$COLOUR" "${EPITAPH_NAME-withheld}" >seen\n';
  writeFileSync(join(bin, 'check'), script, { mode: 0o755 });
  const env = { PATH: `${bin}:${process.env.PATH}`, COLOUR: 'red', EPITAPH_NAME: 'db' };
  pod.start(['--ready', `exec:check 'two words' $COLOUR * ;`, ...actor()], { env });
  await pod.has('db', 'Ready');
  t.equal(readFileSync(join(pod.dir, 'seen'), 'utf8'), 'two words\n$COLOUR\n*\n;\nred\nwithheld\n');
});

t.test('a missing command is said to be missing', async (t) => {
  const pod = createPod(t);
  pod.wrap('db', ['--ready', 'exec:no-such-check'], actor());
  await t.resolves(publishes(pod, 'db', 'command not found'));
});

t.test('one that hangs is killed with all that it started, and tried again', async (t) => {
  const pod = createPod(t);
  pod.wrap('db', ['--ready', `exec:sh -c 'test -s pid && exit; sleep 100 & echo $! >pid; wait'`], actor());
  const [pid] = await readLines(pod, 'pid');
  await pod.has('db', 'Ready');
  await t.resolves(until(() => !isRunning(pid)));
});

t.test('what a probe leaves behind holds nothing up, and does not pile up', async (t) => {
  const pod = createPod(t);
  pod.wrap('db', ['--ready', `exec:sh -c 'sleep 100 & echo $! >pid'`], actor());
  await pod.has('db', 'Ready');
  const [pid] = await readLines(pod, 'pid');
  await t.resolves(until(() => !isRunning(pid)));
});

t.test('an attempt in flight ends with the wrapper', async (t) => {
  const pod = createPod(t);
  const wrapper = pod.wrap('db', ['--ready', `exec:sh -c 'echo $$ >pid; exec sleep 100'`], actor());
  const [pid] = await readLines(pod, 'pid');
  wrapper.tell('exit 3');
  t.equal(await wrapper.code, 3);
  await t.resolves(until(() => !isRunning(pid)));
});

t.test('in a list of dependencies it runs to the end of its line', async (t) => {
  const pod = createPod(t);
  const env = {
    EPITAPH_BIRTH_DEPS: `file://${pod.dir}, exec:test -e a,b\r\nexec:true`,
    EPITAPH_BIRTH_TIMEOUT: 'never',
  };
  const wrapper = pod.wrap('job', [], ['echo', 'ran'], { env });
  await publishes(pod, 'job', 'exec:test: exit 1');
  t.equal(wrapper.stdout, '');
  writeFileSync(join(pod.dir, 'a,b'), '');
  t.matchStrict(await wrapper.done, { code: 0, stdout: 'ran\n' });
});

t.test('epitaph wait takes it, and leaves no attempt behind', async (t) => {
  const pod = createPod(t);
  t.equal((await pod.run(['wait', 'exec:test a,b = a,b', '--timeout', '1m'])).code, 0);
  t.matchStrict(await pod.run(['wait', 'exec:false', '--timeout', '0']), { code: 124, stderr: 'exit 1' });
  const wait = pod.start(['wait', `exec:sh -c 'echo $$ >pid; exec sleep 200'`, '--timeout', 'never']);
  const [pid] = await readLines(pod, 'pid');
  wait.signal('SIGTERM');
  t.equal(await wait.code, 143);
  await t.resolves(until(() => !isRunning(pid)));
});

t.test('nor does it when it times out', needsLinux, async (t) => {
  const pod = createPod(t);
  // The attempt is known by its directory, since it may be killed before it could write its pid.
  const isInPod = (pid) => attempt(() => readlinkSync(`/proc/${pid}/cwd`)) === pod.dir;
  const known = pod.spawn(['sleep', '200']);
  t.ok(isInPod(known.pid), 'one that was left would be found');
  await known.destroy();
  t.matchStrict(await pod.run(['wait', 'exec:sleep 200', '--timeout', '1s']), { code: 124, stderr: 'exec:sleep' });
  await t.resolves(until(() => !readdirSync('/proc').some(isInPod)));
});

t.test('as a death dependency it releases the wrapper', async (t) => {
  const pod = createPod(t);
  const wrapper = pod.wrap('side', ['--death-deps', 'exec:test -e done'], actor('TERM=143'));
  await wrapper.prints('up');
  writeFileSync(join(pod.dir, 'done'), '');
  t.equal(await wrapper.code, 0);
});

t.test('the last line of its stderr is shown by status and at the timeout', async (t) => {
  const pod = createPod(t);
  const probe = `exec:sh -c 'echo first >&2; echo no such table >/dev/stderr; echo >&2; echo out; exit 2'`;
  pod.wrap('db', ['--ready', probe], actor());
  await publishes(pod, 'db', 'exit 2');
  t.matchStrict((await pod.run(['status'])).stdout, 'exit 2: no such table');
  t.matchStrict(await pod.run(['wait', probe, '--timeout', '0']), { code: 124, stderr: '(exit 2: no such table)' });
});

t.test('that line is short, escaped and free of passwords, however much came before it', async (t) => {
  const pod = createPod(t);
  const trimmed = 'while [ $(stat -L -c %s /dev/stderr) -ge 1048576 ]; do sleep 0.01; done';
  const script = String.raw`seq 500000; ${trimmed}; printf '\n\033[2J redis://:secret@db %0500d' 0; exit 1`;
  writeFileSync(join(pod.dir, 'check'), `exec >&2; ${script}`);
  pod.wrap('db', ['--ready', 'exec:sh check'], actor());
  await publishes(pod, 'db', 'exit 1');
  t.strictSame(pod.tombstone('db').LastErrors, [`exec:sh: exit 1: \\u001b[2J redis://***@db ${'0'.repeat(180)}...`]);
});

t.test('a line whose start was cut off is not shown', async (t) => {
  const probe = `exec:sh -c 'printf redis://:%020000d@db 0 >&2; exit 1'`;
  t.matchStrict(await createPod(t).run(['wait', probe, '--timeout', '0']), { code: 124, stderr: '(exit 1)' });
});

/** The probe passes only once the child has done `change`. */
async function runsAfter(t, pod, { enter, change = 'true', command = epitaph }) {
  const flags = ['--ready', `exec:test -e ${pod.dir}/changed`, '--post-stop', 'exec:echo hook ran', '--name', 'app'];
  const child = ['sh', '-c', `${change} && : >${pod.dir}/changed && read line`];
  const wrapper = pod.spawn(['sh', '-c', `${enter} && exec "$@"`, 'sh', ...command, ...flags, '--', ...child]);
  await pod.has('app', 'Ready');
  wrapper.tell('');
  t.matchStrict(await wrapper.done, { code: 0, stderr: 'hook ran' });
}

for (const [title, scene] of Object.entries({
  'is renamed': { enter: 'mkdir a && cd a', change: 'mv ../a ../b' },
  'is removed': { enter: 'mkdir a && cd a', change: 'rmdir ../a' },
  'was removed before the start': { enter: 'mkdir a && cd a && rmdir ../a' },
  'has a Latin-1 name': { enter: String.raw`a=$(printf 'caf\351') && mkdir $a && cd $a`, change: 'rmdir ../caf*' },
})) {
  t.test(`probes and hooks run when the working directory ${title}`, { ...needsLinux }, (t) =>
    runsAfter(t, createPod(t), scene),
  );
}

for (const directory of ['closed', 'closed/open']) {
  t.test(`they run in ${directory}, which the user cannot enter`, { ...needsRoot }, (t) => {
    const pod = createPod(t);
    const command = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups', ...pod.openToAll()];
    return runsAfter(t, pod, { enter: `mkdir -p closed/open && chmod 700 closed && cd ${directory}`, command });
  });
}

t.test("in a group, they follow a process's cwd when it is renamed", needsLinux, async (t) => {
  const pod = createPod(t);
  mkdirSync(join(pod.dir, 'a'));
  const app = { command: ['sleep', '1000'], cwd: 'a', ready: 'exec:test -e flag' };
  writeFileSync(join(pod.dir, 'group.yaml'), JSON.stringify({ processes: { app } }));
  pod.start(['up', 'group.yaml', '--graveyard', pod.graveyard]);
  await pod.has('app', 'Born');
  renameSync(join(pod.dir, 'a'), join(pod.dir, 'b'));
  writeFileSync(join(pod.dir, 'b/flag'), '');
  t.equal((await pod.run(['wait', 'app', '--timeout', '1m'])).code, 0);
});

t.test('a probe that prints passes although /dev/shm is full', needsNamespaces, async (t) => {
  const full = withMounts('mount -t tmpfs -o size=4k full /dev/shm && head -c 4096 /dev/zero >/dev/shm/all');
  const waiting = createPod(t).spawn([...full, ...epitaph, 'wait', "exec:sh -c 'echo ok >&2'", '--timeout=0']);
  t.equal(await waiting.code, 0);
});
