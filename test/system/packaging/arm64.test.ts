import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import t from 'tap';
import { assertRunsJob } from '../../support/packaging.js';
import { createPod, needs, needsProgram, root } from '../../support/pod.js';

t.setTimeout(600_000);
const needsEmulation = needs(needsProgram('aarch64-linux-gnu-gcc'), needsProgram('qemu-aarch64'));
const executable = join(root, 'dist/epitaph-linux-arm64');

t.test('the arm64 executable, under emulation', { ...needsEmulation, timeout: 600_000 }, async (t) => {
  execFileSync('npm', ['run', '--silent', 'build', '--', '--arch', 'arm64'], { cwd: root, stdio: ['ignore', 2, 2] });
  await assertRunsJob(t, createPod(t), ['qemu-aarch64', executable]);

  for (const pageSize of ['16384', '65536']) {
    const command = ['qemu-aarch64', '-p', pageSize, executable, '--', 'sh', '-c', 'exit 7'];
    t.matchStrict(await createPod(t).spawn(command).done, { code: 7 }, `it starts with pages of ${pageSize} bytes`);
  }
});
