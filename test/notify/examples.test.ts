import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createPod, epitaph, needs, needsProgram, root } from '../support/pod.js';

function runExample(t, name) {
  const pod = createPod(t);
  writeFileSync(join(pod.dir, 'epitaph'), `#!/bin/sh\nexec ${epitaph.map((word) => `'${word}'`).join(' ')} "$@"\n`, {
    mode: 0o755,
  });
  const env = { PATH: `${pod.dir}:${process.env.PATH}`, TMPDIR: pod.dir };
  return pod.spawn([join(root, 'examples/notify', name)], { env }).done;
}

t.test('nginx is reloaded by signal', needs(needsProgram('nginx'), needsProgram('curl')), async (t) => {
  const { code, stdout, stderr } = await runExample(t, 'reload-nginx.sh');
  t.equal(code, 0, stderr);
  t.matchStrict(stdout, /^the old page\n.*\nproxy .* true .*\nthe new page\n$/);
});

t.test('Redis is quiesced, copied and unquiesced', needsProgram('redis-server'), async (t) => {
  const { code, stdout, stderr } = await runExample(t, 'backup-redis.sh');
  const [before, after, resumed, copied] = [...stdout.matchAll(/: (\d+)$/gm)].map(([, count]) => Number(count));
  t.equal(code, 0, stderr);
  t.strictSame([after, copied], [before, before], 'nothing was written during the copy, and it is complete');
  t.ok(before > 0 && resumed > before);
});
