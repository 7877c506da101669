// These tests run the real init, linked with a realloc that fails when it is told to.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { initArguments } from '../../../tools/build/executable.js';
import { createPod, fixture, needs, needsInit, root } from '../../support/pod.js';
import { needsCompiler, sanitizerFlags } from '../../support/programs.js';

t.test('an init that runs out of memory', needs(needsInit, needsCompiler), async (t) => {
  const home = createPod(t);
  const init = join(home.dir, 'epitaph');
  await home.run(['install', '--unpacked', `${home.dir}/`]);
  const failing = ['-iquote', join(root, 'init'), '-Wl,--wrap=realloc', fixture('programs/no-memory.c')];
  execFileSync('cc', [...initArguments(), ...sanitizerFlags, ...failing, '-O0', '-o', init]);

  const job = 'echo began >&2; for n in $(seq 34 64); do trap : $n; kill -$n $PPID; done; echo ended >&2; exit 7';
  const group = join(home.dir, 'up.json');
  writeFileSync(group, JSON.stringify({ processes: { job: { command: ['sh', '-c', job], output: 'raw' } } }));

  t.jobs = 2;
  for (const [title, args, count] of [
    ['for good, in a plain init', ['--', 'sh', '-c', job], 1e6],
    ['once, in a named wrapper', ['--name', 'app', '--', 'sh', '-c', job], 1],
    ['once, in up', ['up', group], 1],
  ]) {
    t.test(`${title}: the child runs once and to its end, or is not started`, async (t) => {
      let survived = 0;
      for (let from = 1; ; from++) {
        const env = { FAIL_FROM: `${from}`, FAIL_COUNT: `${count}` };
        const { code, stderr } = await createPod(t).spawn([init, ...args], { env }).done;
        if (!stderr.includes('refused')) break;
        const lines = stderr.match(/^(began|ended)$/gm);
        t.strictSame([code, lines], lines ? [7, ['began', 'ended']] : [125, null], `at call ${from}`, { stderr });
        if (lines) survived++;
      }
      t.ok(survived > 0);
    });
  }

  t.test('a report that is too long is cut, and ends its line', async (t) => {
    const result = await home.spawn([init], { env: { LONG_REPORT: 'yes' } }).done;
    t.hasStrict(result, { code: 0, stdout: `checkpoint 0 \n${'long'.padEnd(127)}\n` });
  });
});
