import { existsSync, readFileSync } from 'node:fs';
import t from 'tap';
import { childrenOf, needs, needsInit, needsNamespaces, until } from '../support/pod.js';
import { needsCompiler, program } from '../support/programs.js';
import { scenario } from '../support/scenario.js';

const needsTools = needs(needsCompiler, needsNamespaces);
const needsAll = needs(needsTools, needsInit);

for (const [where, prefix] of [
  ['as PID 1', 'exec'],
  ['below another init', ''],
]) {
  t.test(`orphans are adopted and reaped ${where}`, needsAll, async (t) => {
    const child = 'for n in 1 2 3; do listen orphan$n 15; done; echo orphaned; read line';
    const { shell } = scenario(t, `${prefix} $E -- sh -c '${child}'; exit $?`);
    await shell.prints('orphaned');
    const init = prefix ? shell.pid : childrenOf(shell.pid)[0];
    const orphans = childrenOf(init).filter((pid) => readFileSync(`/proc/${pid}/comm`, 'utf8') === 'listen\n');
    t.equal(orphans.length, 3);
    for (const pid of orphans) process.kill(pid, 'SIGTERM');
    await until(() => orphans.every((pid) => !existsSync(`/proc/${pid}`)));
    shell.tell('');
    t.equal(await shell.code, 0, "an orphan's end is not the child's");
  });
}

t.test('what the child leaves behind gets TERM, then KILL', needsTools, async (t) => {
  const { shell, got } = scenario(
    t,
    `$E -- sh -c 'listen polite 15; listen stubborn; exit 3'; echo "code $?"; alive polite; alive stubborn`,
  );
  t.equal((await shell.done).stdout, 'code 3\npolite ended\nstubborn ended\n');
  t.strictSame(got('polite'), [15]);
  t.strictSame(got('stubborn'), [15, 18]);
});

t.test('a daemon in a session of its own gets TERM too', needsAll, async (t) => {
  const { shell, got } = scenario(t, `DETACH=setsid $E --leftovers stop -- listen daemon 15; alive daemon`);
  t.equal((await shell.done).stdout, 'daemon ended\n');
  t.strictSame(got('daemon'), [15]);
});

t.test('a stopped leftover is woken to take its TERM', needsTools, async (t) => {
  const child = 'listen frozen 15; kill -STOP $(sed -n "s/^up //p" frozen); exit 1';
  const { shell, got } = scenario(t, `$E -- sh -c '${child}'`);
  await shell.done;
  t.ok(got('frozen').length > 0, 'it ran again before KILL');
});

t.test('the end of the grace period kills a tree that keeps forking', needsTools, async (t) => {
  const child = 'trap "" TERM; listen deep; touch stop; while :; do (sleep 999 &); sleep 0.01; done';
  const { shell } = scenario(
    t,
    `$E --death-deps file://$PWD/stop --grace-period 200ms -- sh -c '${child}'; echo "code $?"
     alive deep; grep -ls "^[0-9]* (sleep) [^Z]" /proc/[0-9]*/stat`,
  );
  t.equal((await shell.done).stdout, 'code 0\ndeep ended\n');
});

t.test('a neighbour, and a child from before the exec, are never signalled', needsTools, async (t) => {
  const earlier = `"${program('listen')}" >earlier & until grep -qs up earlier; do sleep 0.01; done`;
  const { shell, got } = scenario(
    t,
    `listen neighbour; sh -c '${earlier}; exec $E --leftovers stop -- listen ours 15'; alive neighbour; alive earlier; alive ours`,
  );
  t.equal((await shell.done).stdout, 'neighbour lives\nearlier lives\nours ended\n');
  t.strictSame([got('neighbour'), got('earlier')], [[], []]);
});

t.test("an orphan of an earlier child of the process is not the command's", needsTools, async (t) => {
  const earlier = '(until [ -e started ]; do sleep 0.01; done; listen adopted; touch orphaned) &';
  const child = 'touch started; until [ -e orphaned ]; do sleep 0.01; done';
  const { shell } = scenario(t, `sh -c '${earlier} exec $E --leftovers stop -- sh -c "${child}"'; alive adopted`);
  t.equal((await shell.done).stdout, 'adopted lives\n');
});

t.test("what a hook leaves running is not the command's", needsTools, async (t) => {
  const { shell, got } = scenario(
    t,
    `$E --death-deps file://$PWD/stop --pre-stop 'exec:listen hooks' -- sh -c 'listen ours 15; touch stop; exec sleep 999'
     alive ours`,
  );
  t.equal((await shell.done).stdout, 'ours ended\n');
  t.strictSame(got('hooks'), []);
});

for (const [scope, expected] of [
  ['child', [15]],
  ['group', [10, 15]],
]) {
  t.test(`--signal-scope ${scope}`, needsTools, async (t) => {
    const child = 'listen grandchild 15; trap "exit 0" USR1; kill -USR1 $PPID; while :; do sleep 0.01; done';
    const { shell, got } = scenario(t, `$E --leftovers stop --signal-scope ${scope} -- sh -c '${child}'`);
    t.equal(await shell.code, 0);
    t.strictSame(got('grandchild'), expected);
  });
}

t.test("under another namespace's /proc, the process group stands in for the tree", needsAll, async (t) => {
  const { shell, got } = scenario(t, `unshare --pid --fork sh -c '$E --leftovers stop -- listen ours 15; exit $?'`);
  t.equal(await shell.code, 0);
  t.strictSame(got('ours'), [15]);
});
