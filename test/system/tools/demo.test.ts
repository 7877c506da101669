import { spawnSync } from 'node:child_process';
import t from 'tap';
import { root } from '../../support/pod.js';

t.test('the job of npm start runs, ships every line, and ends by itself', async (t) => {
  const { status, stdout } = spawnSync(process.execPath, ['--import', 'tsx', 'tools/demo.ts'], {
    cwd: root,
    encoding: 'utf8',
  });
  t.equal(status, 0);
  t.matchStrict(stdout, 'client got: hello, three');
  t.matchStrict(stdout, 'shipped: GET /three');
  t.matchStrict(stdout, /^server +exited +0 +Released/m);
});
