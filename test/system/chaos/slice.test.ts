import { spawnSync } from 'node:child_process';
import t from 'tap';
import { needs, needsInit, needsNamespaces, root } from '../../support/pod.js';

const SLICES = [
  {
    kind: 'pods',
    count: 20,
    findings: ['hangs', 'false successes', 'leftover processes'],
    situations: ['killed', 'sent TERM', 'inspected for leftovers'],
  },
  {
    kind: 'groups',
    count: 9,
    findings: ['hangs', 'false successes', 'needless failures', 'streams with bytes lost, repeated or out of order'],
    situations: ['exited 0 after losing a supervisor', 'had a slow reader', 'had a reader that left'],
  },
];

for (const { kind, count, findings, situations } of SLICES)
  t.test(`${count} ${kind} of the chaos run`, needs(needsInit, needsNamespaces), async (t) => {
    const args = ['--import', 'tsx', 'tools/chaos/run.ts', `--${kind}`, String(count), '--seed', '1', '--jobs', '4'];
    const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: root, encoding: 'utf8' });
    t.comment(stdout, stderr);
    t.equal(status, 0);
    for (const finding of findings) t.matchStrict(stdout, ` 0  ${finding}\n`);
    for (const situation of situations) t.matchStrict(stdout, new RegExp(`[1-9]\\d*  ${situation}\n`));
  });
