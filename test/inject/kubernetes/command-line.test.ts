import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { exampleJob, podYaml, ROLES, WRAPPED } from '../../support/manifests.js';
import { createPod } from '../../support/pod.js';

const pod = createPod(t);
const levels = Array.from({ length: 12 }, (_, level) => `a${level + 1}: &a${level + 1} [${`*a${level}, `.repeat(9)}]`);
const FILES = {
  'late.yaml': `${exampleJob}---\n${podYaml({ annotations: WRAPPED, proxy: { command: undefined } })}`,
  'job.yaml': exampleJob,
  'bomb.yaml': ['a0: &a0 []', ...levels].join('\n'),
  'deep.yaml': `a: ${'['.repeat(20_000)}${']'.repeat(20_000)}`,
  'escape.yaml': podYaml({ annotations: { 'epitaph/keystones': '\x1b[2J' } }),
};
for (const [name, text] of Object.entries(FILES)) writeFileSync(join(pod.dir, name), text);

for (const [args, message] of [
  [['inject', 'late.yaml', ...ROLES], /late.yaml:\d+: proxy has no command/],
  [
    ['inject', 'job.yaml', '--keystones=job', '--sidecars=proxy'],
    /job.yaml:\d+: .* to wait until proxy is ready.*: give --image/,
  ],
  [['inject', 'escape.yaml'], /escape.yaml:\d+: .*\\u001b/],
  [['inject', 'late.yaml', '--sidecars=proxy'], /--sidecars needs --keystones/],
  [['inject', 'late.yaml', '--hold-timeout=soon'], /--hold-timeout: bad value "soon"/],
  [['inject', 'late.yaml', '--command=serve'], /expected CONTAINER=COMMAND/],
  ...['inject', 'up'].flatMap((subcommand) => [
    [[subcommand], /missing required argument|there is nothing to run/],
    [[subcommand, 'absent.yaml'], /cannot read absent.yaml: there is no such file/],
    [[subcommand, '.'], /it is a directory/],
    [[subcommand, '/dev/zero'], /larger than 16 MiB/],
    [[subcommand, 'bomb.yaml'], /bomb.yaml:\d+: the aliases expand to more than 16 MiB/],
    [[subcommand, 'deep.yaml'], /deep.yaml:1: /],
  ]),
]) {
  t.test(args.slice(0, 3).join(' '), async (t) => {
    const { code, stdout, stderr } = await pod.run(args);
    t.strictSame({ code, stdout }, { code: 2, stdout: '' });
    t.matchStrict(stderr, message);
    t.matchStrict(stderr, /^\P{Cc}*\n$/u, 'one line');
  });
}
