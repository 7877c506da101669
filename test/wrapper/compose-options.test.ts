// The two options that a compose override gives its wrappers, with no Docker.
import t from 'tap';
import { finish, running } from '../support/peers.js';
import { createPod } from '../support/pod.js';

t.jobs = 4;
const ROLES = ['--keystones=tests', '--sidecars=db'];
const ORDERED = [...ROLES, '--order=platform'];

for (const how of ['yes', 'stdin']) {
  t.test(`--one-off ${how}: the command outlives the job, keeps its code, and leaves no tombstone`, async (t) => {
    const pod = createPod(t);
    const flags = [...ORDERED, `--one-off=${how}`, '--restart=always'];
    const early = pod.wrap('app', flags, ['sh', '-c', 'echo begun; read line; exit 7']);
    await early.prints('begun');
    t.equal(await pod.wrap('tests', ORDERED, ['true']).code, 0);
    t.hasStrict(await pod.wrap('app', flags, ['sh', '-c', 'echo late; exit 3']).done, { code: 3, stdout: 'late\n' });
    early.tell('');
    t.equal(await early.code, 7);
    t.equal(pod.tombstone('app'), undefined);
  });
}

t.test('--one-off stdin: with /dev/null for its input, it is the service', async (t) => {
  const pod = createPod(t);
  const stdio = ['ignore', 'pipe', 'pipe'];
  const app = pod.wrap('app', [...ORDERED, '--one-off=stdin'], ['sleep', '3600'], { stdio });
  await pod.has('app', 'Born');
  await pod.wrap('tests', ORDERED, ['true']).done;
  t.equal(await app.code, 0);
});

t.test('--order platform: a sidecar is not waited for, and holds no TERM', async (t) => {
  const pod = createPod(t);
  const tests = await running(pod, 'tests', ORDERED);
  const db = pod.wrap('db', [...ORDERED, '--hold-timeout=never'], ['sleep', '3600']);
  await pod.has('db', 'Born');
  db.signal('SIGTERM');
  t.equal(await db.code, 143);
  await finish(tests, 0);
  t.equal(await tests.code, 0);
});

t.test('--order platform: the last migration counts, however old, and only if it succeeded', async (t) => {
  const pod = createPod(t);
  const flags = ['--order=platform', '--birth-deps=migrate:succeeded', '--birth-timeout=0'];
  const hasRun = async () => (await pod.wrap('app', flags, ['echo', 'ran']).done).stdout === 'ran\n';
  t.equal(await hasRun(), false, 'there has been none');
  for (const [command, expected] of [
    ['true', true],
    ['false', false],
  ]) {
    await pod.wrap('migrate', [], [command]).done;
    t.equal(await hasRun(), expected, command);
    await pod.run(['install', '--graveyard', pod.graveyard, '--new-run']);
    t.equal(await hasRun(), expected, `${command}, in an earlier run`);
  }
});

t.test('a sidecar that lives when a run is opened belongs to that run', async (t) => {
  const pod = createPod(t);
  const db = pod.wrap('db', ROLES, ['sleep', '3600']);
  await pod.has('db', 'Ready');
  await pod.run(['install', '--graveyard', pod.graveyard, '--new-run']);
  t.equal(await pod.wrap('tests', ROLES, ['true']).code, 0, 'it is seen to be ready');
  t.equal(await db.code, 0, 'and is released');
});
