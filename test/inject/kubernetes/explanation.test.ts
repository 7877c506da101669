// The termination message, on a file that is mounted as the kubelet mounts it.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { bury } from '../../support/peers.js';
import { createPod, epitaph, needs, needsNamespaces, until } from '../../support/pod.js';
import { listen } from '../../support/servers.js';

const IDLE = ['sleep', '999'];

/** What the file holds once the wrapper `job` has ended. The container has it at a path of its own choosing. */
async function explain(pod, args, appWrote = '') {
  const directory = join(pod.dir, 'pods/0b6bd0a2-6f3c-4a55-9d0e-3c1f5a7e9b21/containers/job');
  const [file, mountPoint] = [join(directory, '5f0c9a1e'), join(pod.dir, 'last words')];
  mkdirSync(directory, { recursive: true });
  writeFileSync(file, appWrote);
  writeFileSync(mountPoint, '');
  const mounted = ['unshare', '--map-root-user', '--mount', 'sh', '-c', 'mount --bind "$0" "$1" && shift && exec "$@"'];
  await pod.spawn([...mounted, file, mountPoint, ...epitaph, '--name=job', ...args]).done;
  return readFileSync(file, 'utf8');
}

const givingUpOn = (peer) => [`--birth-deps=${peer}`, '--birth-timeout=0', '--', ...IDLE];

t.jobs = 2;

t.test('the root cause comes first, through the chain of peers', needs(needsNamespaces), async (t) => {
  const pod = createPod(t);
  const port = await listen(
    t,
    createServer((_request, response) => response.writeHead(503).end()),
  );
  pod.wrap('vault', [`--ready=http://127.0.0.1:${port}/ready`], IDLE);
  pod.wrap('proxy', ['--birth-deps=vault', '--birth-timeout=never'], IDLE);
  await pod.has('proxy', 'WaitingFor');
  await until(() => pod.tombstone('vault')?.LastErrors?.join().includes('503'));
  const [cause, own, ...rest] = (await explain(pod, givingUpOn('proxy'))).split('\n');
  t.matchStrict(cause, /^epitaph: vault never became ready: http:\S+\/ready.* 503 \(job -> proxy -> vault\)$/);
  t.matchStrict(own, /^timed out .* waiting for proxy:ready/);
  t.strictSame(rest, ['- proxy is waiting', '- vault is not ready', '']);
});

t.test('a peer that failed, and one that never came', needs(needsNamespaces), async (t) => {
  const [failed, absent] = [createPod(t), createPod(t)];
  await failed.wrap('migrate', [], ['sh', '-c', 'exit 3']).done;
  t.matchStrict(await explain(failed, givingUpOn('migrate:succeeded')), /^epitaph: migrate exited with 3\n/);
  t.matchStrict(await explain(absent, givingUpOn('prxy')), /^epitaph: prxy never appeared/);
});

t.test('a probe is not taken for a peer', needs(needsNamespaces), async (t) => {
  t.matchStrict(
    await explain(createPod(t), givingUpOn('exec:false')),
    /^epitaph: timed out .* for exec:false \(exit 1\)\n$/,
  );
});

t.test('the root cause is found among more peers than the message has room for', needs(needsNamespaces), async (t) => {
  const pod = createPod(t);
  for (let n = 0; n < 100; n++) bury(pod, `a${n}`, 'Died: "2026-03-01T10:00:00Z"\nExitCode: 0\n');
  await pod.wrap('migrate', [], ['sh', '-c', 'exit 3']).done;
  t.matchStrict(await explain(pod, givingUpOn('migrate:succeeded')), /^epitaph: migrate exited with 3\n/);
});

t.test("it fits the kubelet's limit, and leaves the app's message alone", needs(needsNamespaces), async (t) => {
  const files = Array.from({ length: 20 }, (_, n) => `file:///\x1b${n}${'€'.repeat(80)}`);
  const long = await explain(createPod(t), givingUpOn(files.join()));
  t.ok(Buffer.byteLength(long) > 4080 && Buffer.byteLength(long) <= 4096, `${Buffer.byteLength(long)} bytes`);
  t.matchStrict(long, /^epitaph: timed out [^\p{Cc}\ufffd]*\n$/u);
  t.equal(await explain(createPod(t), givingUpOn('prxy'), '{"rows":5}'), '{"rows":5}');
  t.equal(await explain(createPod(t), ['--', 'false']), '', "the app's own failure is not ours to explain");
});
