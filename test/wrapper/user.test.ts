import { chmodSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { endpoint } from '../support/peers.js';
import { createPod, epitaph, needs, needsInit, needsProgram, needsRoot } from '../support/pod.js';

t.jobs = 3;
const USER = ['--user', '4001:4002'];

/** The user may write to the pod's directory, and only root to `safe`, in which `secret` is root's alone. */
function podWithSecret(t) {
  const pod = createPod(t);
  chmodSync(pod.dir, 0o1777);
  mkdirSync(join(pod.dir, 'safe'), 0o755);
  mkdirSync(join(pod.dir, 'closed'), 0o700);
  writeFileSync(join(pod.dir, 'safe/secret'), 'KEY=hunter2', { mode: 0o600 });
  return pod;
}

t.test('the child, its probes and its hooks have the user', needs(needsRoot), async (t) => {
  const who = (what) => `sh -c 'echo ${what} $(id -u) $(id -G) $HOME >>who'`;
  const flags = ['--birth-deps', `exec:${who('probe')}`, '--post-stop', `exec:${who('hook')}`];
  const pod = podWithSecret(t);
  t.equal((await pod.run([...USER, ...flags, 'sh', '-c', who('child')])).code, 0);
  t.equal((await pod.spawn(['cat', 'who']).done).stdout, 'probe 4001 4002 /\nchild 4001 4002 /\nhook 4001 4002 /\n');
});

t.test('the user can open /dev/stdout, as under docker run --user', needs(needsRoot, needsInit), async (t) => {
  const command = [...epitaph, ...USER, 'sh', '-c', 'echo logged >/dev/stdout'];
  t.equal((await podWithSecret(t).spawn(['sh', '-c', '"$@" | cat', 'sh', ...command]).done).stdout, 'logged\n');
});

t.test('a probe reaches no file or socket that the user cannot', needs(needsRoot), async (t) => {
  const pod = podWithSecret(t);
  const { url, requests, request } = await endpoint(t);
  const socket = join(pod.dir, 'safe/socket');
  const server = createServer((client) => client.destroy());
  await new Promise((resolve) => server.listen(socket, resolve));
  t.teardown(() => server.close());
  chmodSync(socket, 0o700);
  const header = `${url}/#header-file=Token:safe/secret`;
  const probes = [`file://${pod.dir}/closed/.`, `unix://${socket}`, header];
  const app = pod.wrap('app', [...USER, ...probes.flatMap((probe) => ['--birth-deps', probe])], ['true']);
  await app.logs(/still waiting for .*EACCES.*EACCES.*EACCES/);
  t.strictSame(requests, []);
  for (const path of ['closed', 'safe/socket', 'safe/secret']) chmodSync(join(pod.dir, path), 0o777);
  (await request()).answer(200);
  t.equal(await app.code, 0);
});

t.test("root's env file is passed on, unless the user could have put it there", needs(needsRoot), async (t) => {
  const pod = podWithSecret(t);
  const run = (file) => pod.run([...USER, '--env-file', file, 'printenv', 'KEY']);
  t.hasStrict(await run('safe/secret'), { code: 0, stdout: 'hunter2\n' });

  mkdirSync(join(pod.dir, 'open'));
  chmodSync(join(pod.dir, 'open'), 0o777);
  symlinkSync('../safe/secret', join(pod.dir, 'open/link'));
  symlinkSync('../open/link', join(pod.dir, 'safe/detour'));
  for (const file of ['open/link', 'safe/detour'])
    t.matchStrict(await run(file), { code: 2, stdout: /^$/, stderr: /\(EACCES\): let user 4001 read it/ });
  writeFileSync(join(pod.dir, 'open/own'), 'KEY=own');
  t.hasStrict(await run('open/own'), { code: 0, stdout: 'own\n' });
});

t.test('with a user that cannot be had, no command runs, not even a hook', async (t) => {
  const pod = createPod(t);
  for (const [user, stderr] of [
    ['no-such-user', /^[^\n]*--user: \/etc\/passwd has no user "no-such-user"[^\n]*\n$/],
    ['a:b:c', /^[^\n]*expected NAME or UID[^\n]*\n$/],
  ])
    t.matchStrict(await pod.run(['--user', user, '--post-stop', 'exec:id', 'id']), { code: 2, stdout: /^$/, stderr });
});

t.test('nor does a hook run after a slip in the flag itself', async (t) => {
  const { stderr } = await createPod(t).run(['--usr', 'nobody', '--post-stop', 'exec:id', 'id']);
  t.matchStrict(stderr, /^[^\n]*did you mean --user[^\n]*\n$/);
});

t.test(
  "a wrapper's capabilities do not help its user to a file",
  needs(needsRoot, needsInit, needsProgram('setpriv')),
  async (t) => {
    const pod = podWithSecret(t);
    const copy = pod.openToAll();
    const caps = '+setuid,+setgid,+kill,+dac_override';
    const as = [
      'setpriv',
      '--reuid=4005',
      '--regid=4005',
      '--clear-groups',
      `--inh-caps=${caps}`,
      `--ambient-caps=${caps}`,
    ];
    const result = await pod.spawn([...as, ...copy, ...USER, '--env-file', 'safe/secret', 'printenv', 'KEY']).done;
    t.matchStrict(result, { code: 2, stdout: /^$/, stderr: 'EACCES' });
  },
);
