import { spawnSync } from 'node:child_process';
import t from 'tap';
import { needs, needsInit, needsNamespaces, root } from '../fixtures/pod.js';

t.test('twenty pods of the chaos run', needs(needsInit, needsNamespaces), async (t) => {
  const args = ['--import', 'tsx', 'scripts/chaos.ts', '--pods', '20', '--seed', '1', '--jobs', '4'];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: root, encoding: 'utf8' });
  t.comment(stdout, stderr);
  t.equal(status, 0);
  for (const finding of ['hangs', 'false successes', 'leftover processes']) t.match(stdout, ` 0  ${finding}\n`);
  for (const situation of ['killed', 'sent TERM', 'inspected for leftovers']) {
    t.match(stdout, new RegExp(`[1-9]\\d*  ${situation}\n`));
  }
});
