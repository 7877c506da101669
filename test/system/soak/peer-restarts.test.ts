import { readdirSync } from 'node:fs';
import t from 'tap';
import { footprintOf } from '../../support/footprint.js';
import { running } from '../../support/peers.js';
import { createPod, fixture, root } from '../../support/pod.js';
import { needsLinux } from '../../support/programs.js';

t.test('thousands of peer restarts cost no memory and no descriptors', needsLinux, async (t) => {
  const pod = createPod(t);
  // Left alone, the user's Node would let tens of MiB of garbage gather before it collects any.
  const env = { NODE_OPTIONS: '--max-semi-space-size=1 --max-old-space-size=32' };
  const side = await running(pod, 'side', ['--death-deps', 'main:succeeded', '--log-level', 'debug'], { env });
  const peer = pod.spawn([process.execPath, '--import', 'tsx', fixture('restarting-peer.ts'), pod.graveyard], {
    cwd: root,
  });

  // Each instance lives until the wrapper has connected to it.
  let instances = 0;
  let partial = '';
  let wanted = 0;
  let reached;
  side.process.stderr.on('data', (text) => {
    const lines = (partial + text).split('\n');
    partial = lines.pop();
    if (!lines.some((line) => line.endsWith('main is ready'))) return;
    if (++instances < wanted) peer.tell('restart');
    else reached();
  });
  const measureAt = async (count) => {
    wanted = count;
    peer.tell('restart');
    await new Promise((resolve) => (reached = resolve));
    return footprintOf(side);
  };
  // Garbage comes and goes, so it is the troughs that are compared.
  const lowestFrom = async (count) => {
    const samples = [];
    for (let more = 0; more < 1000; more += 50) samples.push(await measureAt(count + more));
    return samples.sort((a, b) => a.mib - b.mib)[0];
  };
  const warm = await lowestFrom(1000);
  const later = await lowestFrom(4000);
  t.comment({ warm, later });
  t.ok(later.mib - warm.mib < 5, 'a leaked connection would be several KiB, so over 10 MiB in all');
  t.ok(later.descriptors <= warm.descriptors + 2);
  t.equal(
    readdirSync(pod.graveyard, { recursive: true }).length,
    7,
    'two tombstones, sockets and heartbeats, and a folder',
  );
});
