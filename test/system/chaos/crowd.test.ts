import { readdirSync } from 'node:fs';
import t from 'tap';
import { createPod } from '../../support/pod.js';

t.test('100 wrappers on one graveyard start in order, and leave in order when the keystone is killed', async (t) => {
  const pod = createPod(t);
  const env = {
    EPITAPH_KEYSTONES: 'job',
    EPITAPH_SIDECARS: 'proxy',
    EPITAPH_BIRTH_TIMEOUT: 'never',
    EPITAPH_GRACE_PERIOD: 'never',
  };
  const crowd = Array.from({ length: 98 }, (_, index) => `worker-${index}`);
  const [job, ...others] = ['job', ...crowd, 'proxy'].map((name) => pod.wrap(name, [], ['cat'], { env }));
  for (const name of ['job', ...crowd]) await pod.has(name, 'Born');
  const times = (field) => crowd.map((name) => Date.parse(pod.tombstone(name)[field]));
  t.ok(Date.parse(pod.tombstone('proxy').Ready) <= Math.min(...times('Born')), 'the sidecar was ready first');

  await job.destroy();
  t.strictSame(await Promise.all(others.map(({ code }) => code)), Array(99).fill(0));
  t.strictSame(new Set([...crowd, 'proxy'].map((name) => pod.tombstone(name).Reason)), new Set(['Released']));
  t.ok(Date.parse(pod.tombstone('proxy').Stopping) >= Math.max(...times('Died')), 'the sidecar was stopped last');
  t.equal(readdirSync(pod.graveyard).filter((file) => !file.startsWith('.')).length, 100);
});
