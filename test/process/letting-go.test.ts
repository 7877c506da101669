// The wrapper keeps no copy of what the child closes, unless a restart needs that copy.
import { mkdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { loseSupervisor } from '../support/peers.js';
import { childrenOf, createPod, epitaph, needs, needsInit, needsProgram, until } from '../support/pod.js';

t.jobs = 2;
const WRAPPERS = { 'no option': ['--'], 'a hook': ['--post-stop', 'exec:true', '--'] };
/** The child runs until the test makes the file `done`. */
const STAYS = 'until [ -e done ]; do sleep 0.02; done';

for (const [title, script] of [
  ['stdout', `"$@" sh -c 'exec >&-; ${STAYS}' | { cat; echo seen; }`],
  ['stdin', `{ { yes 2>&-; echo seen >&3; } | "$@" sh -c 'exec <&-; ${STAYS}'; } 3>&1`],
  ['an inherited pipe', `"$@" sh -c 'exec 3>&-; ${STAYS}' 3>&1 >/dev/null | { cat; echo seen; }`],
  ['a locked file', `{ flock 9; "$@" sh -c 'exec 9>&-; ${STAYS}' & } 9>lock; flock lock echo seen; wait`],
]) {
  for (const [label, flags] of Object.entries(WRAPPERS)) {
    t.test(
      `with ${label}, the other side sees that the child has closed ${title}`,
      needs(needsProgram('flock')),
      async (t) => {
        const pod = createPod(t);
        const shell = pod.spawn(['sh', '-c', script, 'sh', ...epitaph, ...flags]);
        await shell.prints('seen');
        t.notOk(shell.ended, 'while the child runs');
        writeFileSync(join(pod.dir, 'done'), '');
        t.equal(await shell.code, 0);
      },
    );
  }
}

t.test("the caller's fcntl lock, which no child inherits, is kept", needs(needsProgram('python3')), async (t) => {
  const locker = `import fcntl, os, sys
fcntl.lockf(os.dup2(os.open("lock", os.O_RDWR | os.O_CREAT), 20), fcntl.LOCK_EX)
os.set_inheritable(3, True)
os.dup2(os.open("other", os.O_RDWR | os.O_CREAT), 21)
os.execv(sys.argv[1], sys.argv[1:])`;
  const child = `while [ -e /proc/$PPID/fd/21 ]; do sleep 0.02; done
    exec python3 -c 'import fcntl; fcntl.lockf(open("lock", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)'`;
  const result = await createPod(t).spawn(['python3', '-c', locker, ...epitaph, '--', 'sh', '-c', child]).done;
  t.matchStrict(result, { code: 1, stderr: 'BlockingIOError' });
});

t.test('a restarted child has all that the first one had', async (t) => {
  const child = `read line; echo "$line $(basename "$PWD")"; echo three >&3; [ $line = b ]`;
  const script = `mkdir work; cd work; printf 'a\\nb\\n' | "$@" --restart on-failure -- sh -c '${child}' 3>&1`;
  const result = await createPod(t).spawn(['sh', '-c', script, 'sh', ...epitaph]).done;
  t.hasStrict(result, { code: 0, stdout: 'a work\nthree\nb work\nthree\n' });
});

for (const flags of [[], ['--death-deps', 'other']]) {
  t.test(`with ${flags[0] ?? 'no option'}, nothing stays in a directory that the child has left`, async (t) => {
    const wrapper = createPod(t).start([...flags, '--', 'sh', '-c', 'cd /; echo up; read line']);
    await wrapper.prints('up');
    const directories = () => [wrapper.pid, ...childrenOf(wrapper.pid)].map((pid) => readlinkSync(`/proc/${pid}/cwd`));
    await until(() => directories().every((directory) => directory === '/'), directories);
    wrapper.tell('');
    t.equal(await wrapper.code, 0);
  });
}

t.test('a hook has the directory, under a new supervisor too', needs(needsInit), async (t) => {
  const pod = createPod(t);
  const cwd = join(pod.dir, 'work');
  mkdirSync(cwd);
  const wrapper = pod.start(
    ['--log-level=debug', '--post-stop', "exec:sh -c 'echo ran >here'", '--', 'sh', '-c', 'read line'],
    { cwd },
  );
  await wrapper.logs('started the child');
  await loseSupervisor(wrapper);
  wrapper.tell('');
  t.equal(await wrapper.code, 0);
  t.equal(readFileSync(join(cwd, 'here'), 'utf8'), 'ran\n');
});
