// The termination message, on a file that is mounted as the kubelet mounts it.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { createPod, needs, needsNamespaces, root, until } from '../fixtures/pod.js';
import { listen } from '../fixtures/servers.js';

const IDLE = ['sleep', '999'];
const EXPLAIN = `
  import { Layout } from './lib/graveyard/format/layout.ts';
  import { leaveExplanation } from './lib/wrapper/termination-message.ts';
  const layout = new Layout(process.env.EPITAPH_GRAVEYARD);
  await leaveExplanation({ layout, name: 'job', message: process.argv[1] });`;

/** What the file holds once `job` has explained itself. The container has it at a path of its own choosing. */
async function explain(pod, message, appWrote = '') {
  const directory = join(pod.dir, 'pods/0b6bd0a2-6f3c-4a55-9d0e-3c1f5a7e9b21/containers/job');
  const [file, mountPoint] = [join(directory, '5f0c9a1e'), join(pod.dir, 'last words')];
  mkdirSync(directory, { recursive: true });
  writeFileSync(file, appWrote);
  writeFileSync(mountPoint, '');
  const mounted = ['unshare', '--map-root-user', '--mount', 'sh', '-c', 'mount --bind "$0" "$1" && shift && exec "$@"'];
  const node = [process.execPath, '--import=tsx', '--input-type=module', '--eval', EXPLAIN, message];
  const { code, stderr } = await pod.spawn([...mounted, file, mountPoint, ...node], { cwd: root }).done;
  if (code !== 0) throw new Error(stderr);
  return readFileSync(file, 'utf8');
}

async function waitingFor(pod, name, dependency) {
  pod.wrap(name, [`--birth-deps=${dependency}`, '--birth-timeout=never'], IDLE);
  await pod.has(name, 'WaitingFor');
}

t.jobs = 2;

t.test('the root cause comes first, through the chain of peers', needs(needsNamespaces), async (t) => {
  const pod = createPod(t);
  const port = await listen(
    t,
    createServer((_request, response) => response.writeHead(503).end()),
  );
  pod.wrap('vault', [`--ready=http://127.0.0.1:${port}/ready`], IDLE);
  await Promise.all([waitingFor(pod, 'proxy', 'vault'), waitingFor(pod, 'job', 'proxy')]);
  await until(() => pod.tombstone('vault')?.LastErrors?.join().includes('503'));
  const [cause, ...rest] = (await explain(pod, 'timed out')).split('\n');
  t.match(cause, /^epitaph: vault never became ready: http:\S+\/ready.* 503 \(job -> proxy -> vault\)$/);
  t.strictSame(rest, ['timed out', '- proxy is waiting', '- vault is not ready', '']);
});

t.test('a peer that failed, and one that never came', needs(needsNamespaces), async (t) => {
  const [failed, absent] = [createPod(t), createPod(t)];
  await failed.wrap('migrate', [], ['sh', '-c', 'exit 3']).done;
  await failed.wrap('job', ['--birth-deps=migrate:succeeded'], IDLE).done;
  t.match(await explain(failed, 'gave up'), /^epitaph: migrate exited with 3\ngave up\n/);
  await waitingFor(absent, 'job', 'prxy');
  t.match(await explain(absent, 'gave up'), /^epitaph: prxy never appeared/);
});

t.test("it fits the kubelet's limit, and leaves the app's message alone", needs(needsNamespaces), async (t) => {
  const pod = createPod(t);
  t.equal(await explain(pod, '\x1b€'.repeat(2000)), `epitaph: ${'\\u001b€'.repeat(454)}\n`);
  t.equal(await explain(pod, 'gave up', '{"rows":5}'), '{"rows":5}');
});
