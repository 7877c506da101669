import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import t from 'tap';
import { finish, loseSupervisor } from '../support/peers.js';
import {
  actor,
  createPod,
  epitaph,
  form,
  needs,
  needsInit,
  needsNamespaces,
  needsProgram,
  needsRoot,
  root,
} from '../support/pod.js';
import { needsCompiler } from '../support/programs.js';
import { scenario } from '../support/scenario.js';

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
  ['a slow formatter', 'exec > >(while read n; do sleep 0.05; echo $n; done >out); seq 30', needsTools],
  ['a chain of filters', 'exec > >(tee copy | sort -n | (sleep 1; cat) >out); seq 30', needsAll],
  ['an idle filter', 'exec > >(sh -c "cat >spool; sleep 3; mv spool out"); seq 30', needsTools],
  ['the reader of a named pipe', 'mkfifo p; sort -n p >out & seq 30 >p', needsTools],
  [
    'a filter whose pipe a stubborn daemon holds',
    'exec > >(sort -n >out); listen holder; trap "" TERM; sleep 99 & seq 30',
    needsTools,
  ],
]) {
  t.test(`${what} finishes`, needs(options), async (t) => {
    const { pod, shell } = scenario(t, `$E --leftovers stop -- bash -c '${script}'`);
    t.equal(await shell.code, 0);
    t.equal(readFileSync(join(pod.dir, 'out'), 'utf8'), numbers(30));
  });
}

t.test(
  'a fork that takes its pipe while it is being inspected is a filter',
  needs(needsInit, needsProgram('python3')),
  async (t) => {
    // The fork moves its pipe just after its descriptors were listed, and there are enough for the inspection to last.
    const script = `import ctypes, os, select, sys, time
IN_CLOSE_NOWRITE = 0x10
libc = ctypes.CDLL(None)
reader, writer = os.pipe()
for _ in range(240): os.open('/dev/null', os.O_RDONLY)
if os.fork() == 0:
    listed = libc.inotify_init()
    libc.inotify_add_watch(listed, b'/proc/self/fd', IN_CLOSE_NOWRITE)
    end = time.monotonic() + 0.1
    while time.monotonic() < end and not select.select([listed], [], [], 0)[0]: pass
    end = time.monotonic() + float(sys.argv[1]) / 1000
    while time.monotonic() < end: pass
    os.dup2(reader, 0); os.close(reader); os.close(writer)
    time.sleep(0.05); open('out', 'w')
os._exit(0)`;
    const pod = createPod(t);
    const wrapped = [...epitaph, '--run-timeout', '1h', 'python3', '-c', script];
    for (const ms of ['0.2', '0.4', '0.6', '0.8', '1', '1.5'])
      t.equal(await pod.spawn(['sh', '-c', '"$@" && rm out', 'sh', ...wrapped, ms]).code, 0, 'it had finished');
  },
);

t.test('a tee whose reader is slow finishes', needs(needsAll), async (t) => {
  const { shell } = scenario(t, `$E -- bash -c 'exec > >(tee log); seq 15000' | (sleep 3; wc -l)`);
  t.equal((await shell.done).stdout, '15000\n');
});

for (const [where, prefix] of [
  ['as PID 1', 'exec'],
  ['on a host', ''],
]) {
  t.test(`a filter that outlasts the grace period ${where} makes 0 a 125`, needs(needsAll), async (t) => {
    const script = 'exec > >(touch began; cat; exec sleep 999); until [ -e began ]; do sleep 0.01; done; seq 3';
    const { shell } = scenario(t, `${prefix} $E --grace-period 0 -- bash -c '${script}'`);
    t.matchStrict(await shell.done, {
      code: 125,
      stderr: /error: .*had not finished with its output: raise --grace-period/,
    });
  });
}

t.test('a filter behind gosu finishes, with no right to trace it', needs(needsInit, needsRoot), async (t) => {
  const pod = createPod(t);
  chmodSync(pod.dir, 0o777);
  const asInDocker = [
    'unshare',
    '--pid',
    '--fork',
    '--mount-proc',
    '--kill-child',
    'setpriv',
    '--bounding-set=-sys_ptrace',
  ];
  const gosu = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];
  const script = 'exec > >(exec sh -c "cat >spool; sleep 1; mv spool out"); seq 30';
  t.equal(await pod.spawn([...asInDocker, ...epitaph, '--', ...gosu, 'bash', '-c', script]).code, 0);
  t.equal(readFileSync(join(pod.dir, 'out'), 'utf8'), numbers(30));
});

for (const [flags, end, fate] of [
  ['', 'exit 0', 'lives'],
  ['--name app --post-stop exec:true', 'exit 0', 'lives'],
  ['', 'exit 3', 'ended'],
  ['--death-deps job', 'exit 0', 'ended'],
  ['--name db --keystones job --sidecars db', 'exit 0', 'ended'],
  ['--leftovers stop', 'exit 0', 'ended'],
  ['', 'trap "exit 0" TERM; kill $PPID; wait', 'ended'],
  ['--leftovers leave --death-deps job', 'exit 3', 'lives'],
]) {
  t.test(`on a host, with [${flags}] and ${end}, a daemon ${fate}`, needs(needsTools), async (t) => {
    const { shell } = scenario(t, `$E ${flags} -- sh -c 'sleep 999 & echo up $! >daemon; ${end}'; alive daemon`);
    t.equal((await shell.done).stdout, `daemon ${fate}\n`);
  });
}

t.test('on a host, a filter that a daemon writes to is kept with it', needs(needsTools), async (t) => {
  const child = 'exec > >(tee log | cat >copy); sleep 999 & echo up $! >daemon';
  const { shell } = scenario(t, `$E --grace-period never -- bash -c '${child}'; echo $?; alive daemon`);
  t.equal((await shell.done).stdout, '0\ndaemon lives\n');
});

t.test('a server whose stdout nobody reads is no filter', needs(needsAll, needsProgram('python3')), async (t) => {
  const child = 'import subprocess as s; s.Popen(["sleep", "999"], stdin=s.PIPE, stdout=s.PIPE)';
  const { shell } = scenario(t, `exec $E --grace-period never -- python3 -c '${child}'`);
  t.matchStrict(await shell.done, { code: 0, stderr: /sent TERM to what the child left behind: sleep \(pid \d+\)/ });
});

t.test('the npm package refuses to wait', { skip: form !== 'npm' && 'the executable adopts orphans' }, async (t) => {
  const result = await createPod(t).run(['--leftovers', 'wait', 'echo', 'ran']);
  t.matchStrict(result, { code: 2, stdout: /^$/, stderr: 'use the executable' });
});

for (const [end, code] of [
  ['exit 3', 3],
  ['kill -KILL $$', 137],
]) {
  t.test(`with wait, a daemon's ${end} counts although its worker ends later`, needs(needsAll), async (t) => {
    const pod = createPod(t);
    const daemon = `(while kill -0 $$; do sleep 0.02; done) 2>&- & read go; ${end}`;
    const app = pod.wrap(
      'app',
      ['--leftovers', 'wait', '--log-level=debug'],
      ['sh', '-c', 'setsid -f sh -c "$0"', daemon],
      {
        isolated: true,
      },
    );
    await app.logs('the child exited with 0');
    app.tell('go');
    t.equal(await app.code, code);
  });
}

t.test('with wait, a successor gets the signals and gives the exit code', needs(needsAll), async (t) => {
  const pod = createPod(t);
  const forks = ['sh', '-c', 'exec 3<&0; setsid "$@" <&3 &', 'sh', ...actor()];
  const app = pod.wrap('app', ['--leftovers', 'wait', '--log-level=debug'], forks, { isolated: true });
  await Promise.all([app.prints('up'), app.logs('the child exited with 0')]);
  await loseSupervisor(app);
  app.signal('SIGHUP');
  await app.prints('HUP');
  t.equal(pod.tombstone('app').Stopping, undefined);
  t.equal(await finish(app, 7), 7);
});

t.test(
  'with wait, nginx serves in the background until it is stopped',
  needs(needsAll, needsProgram('nginx')),
  async (t) => {
    const config = 'pid nginx.pid; error_log stderr notice; user root; events {}';
    const { shell } = scenario(
      t,
      `echo '${config}' >nginx.conf
    $E --log-level debug --name web --ready file://$PWD/nginx.pid --leftovers wait --stop-signal QUIT -- nginx -e stderr -p "$PWD" -c nginx.conf 2>log &
    # nginx writes its pid file before its parent has left, and before it heeds signals.
    logged() { until [ "$(grep -sc "$2" log)" = "$1" ]; do sleep 0.02; done; }
    serves() { logged $1 'the child exited with 0'; logged $1 'start worker process [0-9]'; }
    $E wait web && serves 1 && $E restart web && serves 2 && $E stop web; wait $!; echo $?; cat log >&2; ls nginx.pid`,
    );
    t.matchStrict(await shell.done, { stdout: /^0\n$/, stderr: /gracefully shutting down[^]*restarted the child/ });
  },
);

t.test("a script's background job is no filter, whatever it is fed and however busy", needs(needsTools), async (t) => {
  const jobs = 'echo y | sleep 999 & echo "while :; do echo; sleep 0.1; done" | bash >/dev/null & listen last';
  const { shell } = scenario(t, `$E --grace-period never --leftovers stop -- bash -c '${jobs}'`);
  t.equal(await shell.code, 0);
});

t.test('a leftover that did not hear the signal to its group gets TERM', needs(needsTools), async (t) => {
  // The job sends the TERM itself: between its fork and its first command it still catches WINCH.
  const child = 'trap "exit 0" WINCH; { kill -TERM $PPID; exec sleep 999; } & wait';
  const { shell } = scenario(
    t,
    `$E --log-level debug --signal-scope group --stop-signal WINCH --grace-period never -- sh -c '${child}'`,
  );
  t.matchStrict(await shell.done, { code: 0, stderr: 'sent TERM to what' });
});

t.test("a daemon that reads the wrapper's own stdin is no filter", needs(needsTools), async (t) => {
  const { shell } = scenario(
    t,
    `yes | $E --grace-period never --leftovers stop -- sh -c 'exec 3<&0; env --default-signal sleep 999 <&3 &'`,
  );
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
    t.matchStrict(await shell.done, { code: 0, stderr: /warning: nginx went to the background.*daemon off/ });
  },
);

t.test(
  'with no /proc to walk, tree-kill finds the descendants',
  needs(needsTools, needsProgram('pgrep')),
  async (t) => {
    // Only the npm package runs off Linux. There tree-kill uses pgrep, which this one records.
    const pod = createPod(t);
    const env = { MAC: 'data:text/javascript,Object.defineProperty(process,"platform",{value:"darwin"})' };
    const script = `
    printf '#!/bin/sh\necho "$@" >>pgreps; exec %s "$@"' "$(command -v pgrep)" >pgrep; chmod +x pgrep
    PATH=$PWD:$PATH "$0" --import "$MAC" "$1" --death-deps file://$PWD/stop --stop-signal none --grace-period 0 -- \
      sh -c 'setsid sleep 999 & echo $! >deep; touch stop; wait'
    until ! grep -qs '^State:.[^Z]' /proc/$(cat deep)/status; do sleep 0.01; done; cat pgreps`;
    const command = ['sh', '-c', script, process.execPath, join(root, 'dist/npm/epitaph.cjs')];
    t.matchStrict(await pod.spawn(command, { env, isolated: true }).done, { code: 0, stdout: /^-P \d+\n-P \d+\n/ });
  },
);
