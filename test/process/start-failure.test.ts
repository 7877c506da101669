import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createPod } from '../support/pod.js';

const cases = [
  ['a name that is not on PATH', 'no-such-program', 127, /not found; check the name and PATH/],
  ['a path that does not exist', './missing', 127, /not found; check the path/],
  ['a whole command line as one word', 'echo hello', 127, /separate words/],
  ['a script whose interpreter is missing', './orphaned', 127, /interpreter was not found/],
  ['a file that is not executable', './plain', 126, /permission denied.*chmod/],
  ['a directory', './directory', 126, /permission denied/],
];

for (const [title, command, expected, message] of cases) {
  t.test(title, async (t) => {
    const pod = createPod(t);
    writeFileSync(join(pod.dir, 'orphaned'), '#!/no/such/shell\n', { mode: 0o755 });
    writeFileSync(join(pod.dir, 'plain'), '#!/bin/sh\n', { mode: 0o644 });
    mkdirSync(join(pod.dir, 'directory'));
    const { code, stderr } = await pod.wrap('app', [], [command]).done;
    t.equal(code, expected);
    t.matchStrict(stderr, message);
    t.matchStrict(pod.tombstone('app'), { ExitCode: expected, Reason: 'NeverStarted' });
  });
}

t.test("the command is found on the app's PATH, and a script needs no #! line", async (t) => {
  const pod = createPod(t);
  writeFileSync(join(pod.dir, 'mine'), 'exit 9\n', { mode: 0o755 });
  t.equal((await pod.run(['--', 'mine'], { env: { PATH: `/nowhere:${pod.dir}` } })).code, 9);
});
