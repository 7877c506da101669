import { execFileSync } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** A job and its sidecar under the given epitaph command. Between them they use a probe, a hook and a lifeline. */
export async function assertRunsJob(t, pod, command, options = {}) {
  const wrap = (...args) => pod.spawn([...command, ...args], options);
  const sidecar = wrap(
    ...['--name', 'side', '--death-deps', 'job', '--ready', 'exec:test -e serving', '--post-stop', 'exec:touch hooked'],
    ...['--', 'sh', '-c', 'touch serving; exec sleep 999'],
  );
  const job = wrap(
    '--name',
    'job',
    '--birth-deps',
    'side',
    '--birth-timeout',
    '2m',
    '--',
    'sh',
    '-c',
    'ls serving; exit 3',
  );
  t.matchStrict(await job.done, { code: 3, stdout: 'serving\n' });
  t.equal(await sidecar.code, 0, 'the sidecar leaves by itself', { stderr: sidecar.stderr });
  t.matchStrict(pod.tombstone('side'), { Reason: 'Released', ChildExitCode: 143 });
  t.matchStrict(await wrap('--', 'ls', 'hooked').done, { code: 0 });
  t.matchStrict(await wrap('status').done, { code: 0, stdout: /job[^]*side|side[^]*job/ });
}

/** The environment of a machine with Node, npm and git but no compiler, where no dependency's install script runs. */
export function bareMachine(pod) {
  const bin = join(pod.dir, 'bin');
  mkdirSync(bin);
  symlinkSync(process.execPath, join(bin, 'node'));
  for (const name of ['npm', 'git', 'sh', 'env', 'ls', 'sleep', 'test', 'touch', 'uname', 'sed', 'basename']) {
    symlinkSync(execFileSync('which', [name], { encoding: 'utf8' }).trim(), join(bin, name));
  }
  const shell = join(bin, 'only-our-scripts');
  writeFileSync(shell, '#!/bin/sh\n[ "$npm_package_name" != epitaph ] || exec sh "$@"\n', { mode: 0o755 });
  // What `npm run` exports would point the npm under test back at this checkout.
  const kept = Object.entries(process.env).filter(
    ([name]) => !/^(npm_(?!config_(registry|cache)$)|CC$|TAP|NODE_OPTIONS$)/.test(name),
  );
  return { env: { ...Object.fromEntries(kept), PATH: bin, npm_config_script_shell: shell } };
}
