import { spawnSync } from 'node:child_process';
import t from 'tap';
import { needsProgram, root } from '../../support/pod.js';

t.test('the release workflow passes actionlint', needsProgram('actionlint'), async (t) => {
  const { status, stdout } = spawnSync('actionlint', ['.github/workflows/release.yml'], {
    cwd: root,
    encoding: 'utf8',
  });
  t.strictSame({ status, stdout }, { status: 0, stdout: '' });
});
