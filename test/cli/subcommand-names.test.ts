import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { SUBCOMMANDS } from '../../lib/cli/subcommands.js';
import { createPod } from '../support/pod.js';

t.test('a subcommand outranks a program of its name, and -- wraps the program', async (t) => {
  const pod = createPod(t);
  const env = { PATH: `${pod.dir}:${process.env.PATH}` };
  for (const name of SUBCOMMANDS.keys()) {
    writeFileSync(join(pod.dir, name), '#!/bin/sh\necho "mine $*"; exit 6\n', { mode: 0o755 });
    t.matchStrict((await pod.run([name, '--help'], { env })).stdout, `Usage: epitaph ${name} `);
  }
  t.hasStrict(await pod.run(['--', 'restart', 'db'], { env }), { code: 6, stdout: 'mine db\n' });
});
