import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import t from 'tap';
import { createPod, needs, needsInit, needsNamespaces, needsProgram, root } from '../fixtures/pod.js';
import { needsCompiler } from '../fixtures/programs.js';
import { scenario } from '../fixtures/scenario.js';

t.jobs = 3;
const needsTools = needs(needsCompiler, needsNamespaces, needsProgram('bash'));
const needsAll = needs(needsTools, needsInit);
const numbers = (count) => Array.from({ length: count }, (_, index) => `${index + 1}\n`).join('');

for (const [where, prefix] of [
  ['as PID 1', 'exec'],
  ['below another init', ''],
]) {
  t.test(`a gzip behind the child finishes ${where}`, needs(prefix ? needsAll : needsTools), async (t) => {
    const { pod, shell } = scenario(t, `${prefix} $E -- bash -c 'exec > >(gzip -9 >out.gz); seq 200000'; exit $?`);
    t.equal(await shell.code, 0);
    t.ok(gunzipSync(readFileSync(join(pod.dir, 'out.gz'))).toString() === numbers(200_000), 'the file is whole');
  });
}

for (const [what, script, options] of [
  ['a slow formatter', 'exec > >(while read n; do sleep 0.1; echo $n; done >out); seq 30', needsTools],
  ['a filter that has not begun to read', 'exec > >(sleep 3; cat >out); seq 30', needsAll],
  ['a chain of filters', 'exec > >(tee copy | sort -n | (sleep 1.5; cat) >out); seq 30', needsAll],
  ['a filter that waits for an upload', 'exec > >(cat >tmp; sleep 2; mv tmp out); seq 30', needsTools],
  ['the reader of a named pipe', 'mkfifo p; sort -n p >out & seq 30 >p', needsTools],
  [
    'a filter whose pipe a stubborn daemon holds',
    'exec > >(sort -n >out); listen holder; trap "" TERM; sleep 99 & seq 30',
    needsTools,
  ],
]) {
  t.test(`${what} finishes`, needs(options), async (t) => {
    const { pod, shell } = scenario(t, `$E -- bash -c '${script}'`);
    t.equal(await shell.code, 0);
    t.equal(readFileSync(join(pod.dir, 'out'), 'utf8'), numbers(30));
  });
}

t.test('a tee whose reader is slow finishes', needs(needsAll), async (t) => {
  const { shell } = scenario(t, `$E -- bash -c 'exec > >(tee log); seq 15000' | (sleep 3; wc -l)`);
  t.equal((await shell.done).stdout, '15000\n');
});

t.test('a filter that outlasts the grace period makes the success a failure', needs(needsTools), async (t) => {
  const script = 'exec > >(while read n; do sleep 0.1; echo $n; done >out); seq 3000';
  const { shell } = scenario(t, `$E --grace-period 1s -- bash -c '${script}'`);
  t.match(await shell.done, { code: 125, stderr: /error: .*had not finished with its output: raise --grace-period/ });
});

t.test(
  'an idle daemon with a pipe for its stdin is stopped, and named',
  needs(needsTools, needsProgram('python3')),
  async (t) => {
    const { shell } = scenario(
      t,
      `$E --grace-period never -- python3 -c 'import subprocess as s; s.Popen(["sleep", "999"], stdin=s.PIPE)'`,
    );
    t.match(await shell.done, {
      code: 0,
      stderr: /gone idle.*\n.*sent TERM to what the child left behind: sleep \(pid \d+\)/,
    });
  },
);

t.test("a script's background job is no filter, whatever it is fed and however busy", needs(needsTools), async (t) => {
  const jobs = 'echo y | sleep 999 & echo "while :; do echo; sleep 0.1; done" | bash >/dev/null & listen last';
  const { shell } = scenario(t, `$E --grace-period never -- bash -c '${jobs}'`);
  t.equal(await shell.code, 0);
});

t.test('a leftover that did not hear the signal to its group gets TERM', needs(needsTools), async (t) => {
  // The job sends the TERM itself: between its fork and its first command it still catches WINCH.
  const child = 'trap "exit 0" WINCH; { kill -TERM $PPID; exec sleep 999; } & wait';
  const { shell } = scenario(t, `$E --signal-scope group --stop-signal WINCH --grace-period never -- sh -c '${child}'`);
  t.match(await shell.done, { code: 0, stderr: 'sent TERM to what' });
});

t.test("a daemon that reads the wrapper's own stdin is no filter", needs(needsTools), async (t) => {
  const { shell } = scenario(t, `yes | $E --grace-period never -- sh -c 'exec 3<&0; sleep 999 <&3 &'`);
  t.equal(await shell.code, 0);
});

t.test('with --signal-scope group, a draining worker gets one TERM', needs(needsTools), async (t) => {
  const launcher = 'listen worker; kill -TERM $PPID; exec sleep 999';
  const { shell, got } = scenario(t, `$E --signal-scope group --grace-period 2s -- sh -c '${launcher}'`);
  await shell.done;
  t.strictSame(got('worker'), [15]);
});

t.test(
  'a command that goes to the background is told how not to',
  needs(needsAll, needsProgram('nginx')),
  async (t) => {
    const config = 'pid nginx.pid; error_log stderr; user root; events {}';
    const { shell } = scenario(
      t,
      `echo '${config}' >nginx.conf; $E --death-deps job -- nginx -e stderr -p "$PWD" -c nginx.conf`,
    );
    t.match(await shell.done, { code: 0, stderr: /warning: nginx went to the background.*daemon off/ });
  },
);

t.test(
  'with no /proc to walk, tree-kill finds the descendants',
  needs(needsTools, needsProgram('pgrep')),
  async (t) => {
    // Only the npm form runs off Linux. There tree-kill uses pgrep, which this one records.
    const pod = createPod(t);
    const env = { MAC: 'data:text/javascript,Object.defineProperty(process,"platform",{value:"darwin"})' };
    const script = `
    printf '#!/bin/sh\necho "$@" >>pgreps; exec %s "$@"' "$(command -v pgrep)" >pgrep; chmod +x pgrep
    PATH=$PWD:$PATH "$0" --import "$MAC" "$1" --death-deps file://$PWD/stop --stop-signal none --grace-period 0 -- \
      sh -c 'setsid sleep 999 & echo $! >deep; touch stop; wait'
    until ! grep -qs '^State:.[^Z]' /proc/$(cat deep)/status; do sleep 0.01; done; cat pgreps`;
    const command = ['sh', '-c', script, process.execPath, join(root, 'dist/npm/epitaph.cjs')];
    t.match(await pod.spawn(command, { env, isolated: true }).done, { code: 0, stdout: /^-P \d+\n-P \d+\n/ });
  },
);
