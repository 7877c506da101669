import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createPod } from '../support/pod.js';
import { awaitProbe } from '../support/probing.js';

t.test('file:// passes once the file exists', async (t) => {
  const pod = createPod(t);
  const path = join(pod.dir, 'all done');
  const wrapper = awaitProbe(t, `file://${path}`, { pod });
  await wrapper.fails('ENOENT');
  t.equal(wrapper.stdout, '');
  writeFileSync(path, '');
  t.matchStrict(await wrapper.done, { code: 0, stdout: 'ran\n' });
});
