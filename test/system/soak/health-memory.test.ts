import { createServer } from 'node:net';
import t from 'tap';
import { footprintOf } from '../../support/footprint.js';
import { running } from '../../support/peers.js';
import { createPod, needsInit } from '../../support/pod.js';
import { reaches } from '../../support/probing.js';
import { listen } from '../../support/servers.js';

/** At the default interval of 10 s. */
const CHECKS_IN_A_DAY = 8640;
/** Garbage gathers for some 3,500 checks, so only the lowest figure in a longer stretch says what is kept. */
const STRETCH = 3800;

t.setTimeout(0);

// The npm package leaves the heap to the user's Node, where tens of MiB of garbage would hide a leak.
t.test("a day's checks cost no memory, no descriptors and no writes", needsInit, async (t) => {
  let checks = 0;
  // The cheapest probe that can be counted. test/unit/probe-heap.test.ts looks for leaks in the probes themselves.
  const server = createServer((socket) => {
    checks++;
    socket.destroy();
  });
  const probe = `127.0.0.1:${await listen(t, server)}`;
  const pod = createPod(t);
  const app = await running(pod, 'app', ['--health', probe, '--health-interval', '1ms']);

  const lowestBefore = async (end) => {
    let mib = Infinity;
    for (let count = end - STRETCH; count <= end; count += 100) {
      await reaches(count, () => checks);
      mib = Math.min(mib, footprintOf(app).mib);
    }
    return { ...footprintOf(app), mib, writes: pod.tombstone('app').Revision };
  };
  const morning = await lowestBefore(CHECKS_IN_A_DAY - STRETCH);
  const night = await lowestBefore(CHECKS_IN_A_DAY);
  t.comment({ morning, night });
  t.hasStrict(night, { pid: morning.pid, writes: morning.writes });
  t.ok(night.mib - morning.mib < 5, 'a leak of 2 KiB for each check would be 7 MiB');
  t.ok(night.descriptors - morning.descriptors < 5);
});
