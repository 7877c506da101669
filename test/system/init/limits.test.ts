import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import t from 'tap';
import { attempt } from '../../../lib/log/errors.js';
import { endOf, supervisorOf } from '../../support/peers.js';
import { actor, createPod, epitaph, needs, needsInit, needsRoot, until } from '../../support/pod.js';
import { needsNoSanitizer, needsSmallAddressSpace } from '../../support/programs.js';

t.jobs = 3;
/** This wrapper reads a file and looks a name up, so it needs the thread pool too. */
const JOB = [
  '--log-level',
  'warn',
  '--name',
  'app',
  '--birth-deps',
  'file:///dev/null',
  '--ready',
  'tcp://localhost:1',
  '--',
  'sh',
  '-c',
  'exit 7',
];

/** Each run works, or exits 125 with one line that names the limit. Both must happen. */
async function sweep(t, values, run, names) {
  const codes = new Set();
  for (const value of values) {
    const { code, stderr } = await run(value);
    codes.add(code);
    if (code !== 7)
      t.matchStrict(
        { code, stderr },
        { code: 125, stderr: new RegExp(`^epitaph[^\\n]*${names}[^\\n]*\\n$`) },
        `at ${value}`,
      );
  }
  t.strictSame([...codes].sort(), [125, 7]);
}

for (const [flag, values, names, ...options] of [
  ['-n', [64, 32, 24, 23, 20, 8, 6, 5, 4], 'open files'],
  ['-v', [4_000_000, 1_228_800, 1_000_000, 500_000, 20_000], 'address space', needsSmallAddressSpace],
  ['-d', [2_000_000, 589_824, 500_000, 100_000, 2000], 'data', needsSmallAddressSpace],
  ['-s', [8192, 512, 128, 64], 'stack'],
]) {
  t.test(`a hard ulimit ${flag}, lower and lower`, needs(needsInit, ...options), async (t) => {
    const pod = createPod(t);
    const limited = (value, args) =>
      pod.spawn(['sh', '-c', `ulimit ${flag} ${value}; exec "$@"`, 'sh', ...epitaph, ...args]).done;
    await sweep(t, values, (value) => limited(value, JOB), names);
    t.equal(
      (await limited(flag === '-n' ? 8 : values.at(-1), ['sh', '-c', 'exit 7'])).code,
      7,
      'a plain init needs no such room',
    );
  });
}

const CGROUPS = '/sys/fs/cgroup';
const needsCgroup = (controller) => ({
  skip: !existsSync(join(CGROUPS, controller, 'cgroup.procs')) && 'it needs cgroup v1; test:platforms covers v2',
});

/** Returns a prefix that runs a command in a new cgroup with this limit. */
function inCgroup(t, pod, controller, file, limit) {
  const own = new RegExp(`^\\d+:${controller}:(.*)`, 'm').exec(readFileSync('/proc/self/cgroup', 'utf8'))[1];
  const group = join(CGROUPS, controller, own, `${basename(pod.dir)}-${limit}`);
  mkdirSync(group);
  writeFileSync(join(group, file), String(limit));
  t.teardown(() => until(() => attempt(() => rmdirSync(group) ?? true)));
  return ['sh', '-c', 'echo $$ >"$0/cgroup.procs" && exec "$@"', group];
}

const needsPids = needs(needsInit, needsRoot, needsCgroup('pids'));

t.test('a limit on pids, lower and lower', needs(needsPids), async (t) => {
  const pod = createPod(t);
  const run = (limit) => pod.spawn([...inCgroup(t, pod, 'pids', 'pids.max', limit), ...epitaph, ...JOB]).done;
  await sweep(t, [8, 7, 6, 5, 4, 3, 2, 1], run, 'limit on processes');
});

t.test(
  'an app that has used up the pids is untouched by a first lookup, and is still stopped',
  needs(needsPids),
  async (t) => {
    const pod = createPod(t);
    const flags = ['--name', 'app', '--ready', 'tcp://nowhere.invalid:1', '--death-deps', `file://${pod.dir}/stop`];
    const offline = ['unshare', '--net'];
    const app = pod.spawn([
      ...inCgroup(t, pod, 'pids', 'pids.max', 7),
      ...offline,
      ...epitaph,
      ...flags,
      'sleep',
      '999',
    ]);
    await pod.has('app', 'LastErrors');
    t.matchStrict(readFileSync(`/proc/${supervisorOf(app)}/status`, 'utf8'), /^Threads:\t5$/m);
    writeFileSync(join(pod.dir, 'stop'), '');
    t.notMatch((await app.done).stderr, 'supervisor');
    t.strictSame(endOf(pod, 'app'), ['Released', 0, 143]);
  },
);

t.test('up runs 30 processes in 100 pids, and says at once that 50 would not fit', needs(needsPids), async (t) => {
  const run = (length) => {
    const pod = createPod(t);
    const names = Array.from({ length }, (_, index) => `p${index}`);
    const processes = Object.fromEntries(names.map((name) => [name, { command: 'sleep 999' }]));
    const last = { command: 'true', 'birth-deps': names };
    writeFileSync(join(pod.dir, 'up.json'), JSON.stringify({ keystones: 'last', processes: { ...processes, last } }));
    return pod.spawn([...inCgroup(t, pod, 'pids', 'pids.max', 100), ...epitaph, 'up', 'up.json']).done;
  };
  t.hasStrict(await run(29), { code: 0 });
  t.matchStrict(await run(49), { code: 125, stderr: /50 processes need 100 pids, and the limit of 100/ });
});

const needsSmallInit = needsNoSanitizer('a sanitized init is itself killed at a memory limit of 8 MiB');

t.test(
  'a limit on memory, lower and lower',
  needs(needsInit, needsRoot, needsCgroup('memory'), needsSmallInit),
  async (t) => {
    const pod = createPod(t);
    const run = (mib) =>
      pod.spawn([...inCgroup(t, pod, 'memory', 'memory.limit_in_bytes', mib << 20), ...epitaph, ...JOB]).done;
    await sweep(t, [64, 32, 8, 6], run, 'memory');
  },
);

t.test('peers that outnumber the descriptors do not stop the app', needs(needsInit), async (t) => {
  const pod = createPod(t);
  const flags = ['--name', 'db', '--death-deps', 'exec:false', '--post-stop', 'exec:true'];
  const db = pod.spawn(['sh', '-c', 'ulimit -n 32; exec "$@"', 'sh', ...epitaph, ...flags, ...actor()]);
  await db.prints('up');
  const peers = Array.from({ length: 12 }, () =>
    pod.start(['--death-deps', 'db', '--birth-deps', 'db', '--log-level=debug', 'sleep', '999']),
  );
  await Promise.all(peers.map((peer) => peer.logs('started the child')));
  db.tell('exit 7');
  t.matchStrict(await db.done, { code: 7, stderr: 'ran --post-stop' });
  t.strictSame(await Promise.all(peers.map(({ code }) => code)), Array(12).fill(0));
});
