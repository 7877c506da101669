import { createServer } from 'node:net';
import t from 'tap';
import { footprintOf } from '../../support/footprint.js';
import { form } from '../../support/pod.js';
import { awaitProbe, reaches } from '../../support/probing.js';
import { needsLinux } from '../../support/programs.js';
import { listen } from '../../support/servers.js';

const PROBES = 100;

t.test('10,000 failed attempts cost no memory and no descriptors', needsLinux, async (t) => {
  let attempts = 0;
  const server = createServer((socket) => {
    attempts++;
    socket.once('data', () => socket.write('HTTP/1.1 503 Not Yet\r\n\r\na body that never ends'));
  });
  const port = await listen(t, server);
  const probes = Array.from({ length: PROBES }, (_, index) => `http://localhost:${port}/${index}`);
  // Left alone, the user's Node would let tens of MiB of garbage gather before it collects any.
  const env = { NODE_OPTIONS: '--max-semi-space-size=1 --max-old-space-size=64' };
  const wrapper = awaitProbe(t, probes.join(','), { env });

  const measureAt = async (count) => {
    await reaches(count, () => attempts);
    return footprintOf(wrapper);
  };
  const warm = await measureAt(5_000);
  const later = await measureAt(15_000);
  t.comment({ warm, later });
  // Garbage makes this figure coarse. test/unit/probe-heap.test.ts has the exact one.
  t.ok(later.mib - warm.mib < (form === 'npm' ? 30 : 12), 'a leaked request would be several KiB each time');
  t.ok(later.descriptors < PROBES + 50);
});
