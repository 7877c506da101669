import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { awaitFile, linesOf, sh, startUp } from '../support/group.js';
import { form, needs, needsInit, needsNamespaces, needsProgram, needsRoot } from '../support/pod.js';

const needsUsers = needs(
  needsRoot,
  needsNamespaces,
  needsProgram('setpriv'),
  form === 'npm' ? needsProgram('setfacl') : {},
);
const PASSWD = 'root:x:0:0::/root:\nann:x:4001:4001::/home/ann:\nbob:x:4002:4002::/home/bob:\n';
const GROUP = 'root:x:0:\nann:x:4001:\nbob:x:4002:\nmedia:x:4100:ann\n';

/** As real root, with users of the test's own. $E is epitaph. It is no entry point, as on a shared host. */
function startAsRoot(t, file, first = ':') {
  const env = {};
  const prepare = (pod) => {
    writeFileSync(join(pod.dir, 'passwd'), PASSWD);
    writeFileSync(join(pod.dir, 'group'), GROUP);
    const command = pod.openToAll();
    // Node may be installed where only root can reach it.
    if (form === 'npm') command[0] = join(pod.dir, 'node');
    env.E = command.join(' ');
    return command;
  };
  const node = `touch node; mount --bind ${process.execPath} node`;
  const script = `set -e; for f in passwd group; do mount --bind $f /etc/$f; done; ${node}; ${first}; setsid "$@" & wait $!`;
  const under = (command) => [
    'unshare',
    '--pid',
    '--fork',
    '--mount-proc',
    '--kill-child',
    ...sh(script, 'sh', ...command),
  ];
  return startUp(t, file, { isolated: false, under, prepare, env });
}

t.test('a process, its hooks and its probes have its user, groups, home and directory', needsUsers, async (t) => {
  const who = (what) => `echo ${what} $(id -u) $(id -G) $HOME $(basename $(pwd -P))`;
  const ann = {
    command: sh(`${who('child')} >/dev/stdout; touch started; ${awaitFile('probed')}`),
    user: 'ann',
    cwd: 'graveyard',
    ready: `exec:sh -c 'test -e started && ${who('probe')} >half && mv half probed'`,
    'post-stop': `exec:sh -c 'cat probed; ${who('hook')}'`,
  };
  const up = startAsRoot(t, { processes: { ann, root: { command: 'id -u' } } });
  t.equal(await up.code, 0, up.stderr);
  const expected = `4001 4001${form === 'npm' ? '' : ' 4100'} /home/ann graveyard`;
  t.strictSame(linesOf('ann', up.stdout), [`child ${expected}`]);
  t.strictSame(
    linesOf('ann', up.stderr).filter((line) => !line.startsWith('epitaph')),
    [`probe ${expected}`, `hook ${expected}`],
  );
  t.strictSame(linesOf('root', up.stdout), ['0']);
  t.equal(/supplementary groups/.test(up.stderr), form === 'npm');
});

t.test('the users of a group can use its graveyard, and a stranger cannot', needsUsers, async (t) => {
  const stranger = 'setpriv --reuid 4003 --regid 4001 --clear-groups';
  const processes = {
    ann: { command: sh(`echo up; ${awaitFile('never')}`), user: 'ann' },
    root: {
      command: sh(`${stranger} $E stop ann; echo $?; ${stranger} cat $EPITAPH_GRAVEYARD/ann; echo $?`),
      'birth-deps': 'ann',
    },
    bob: {
      command: sh('$E --name inner --birth-deps ann -- true && ! rm -f $EPITAPH_GRAVEYARD/ann && $E stop ann'),
      user: 'bob',
      'birth-deps': 'root:succeeded',
    },
  };
  const up = startAsRoot(t, { keystones: ['root', 'bob'], processes });
  t.equal(await up.code, 0, up.stderr);
  t.strictSame(linesOf('root', up.stdout), ['1', '1']);
  t.matchStrict(up.stderr, 'stopping the child: epitaph stop asked for it');
});

t.test(
  'where the graveyard cannot be shared with them alone, it stays private, with a warning',
  needsUsers,
  async (t) => {
    const processes = { ann: { command: sh('ls "$EPITAPH_GRAVEYARD"'), user: 'ann' } };
    const { stderr } = await startAsRoot(t, { processes }, 'mount -t ramfs ramfs tmp').done;
    t.matchStrict(stderr, 'takes no access control list');
    t.matchStrict(stderr, /^ann \| ls: .*Permission denied/m);
  },
);

t.test('capabilities that up has as another user do not reach a process or its hook', needsUsers, async (t) => {
  const caps = '+setuid,+setgid,+kill';
  const as = `set -- setpriv --reuid 4002 --regid 4002 --clear-groups --inh-caps ${caps} --ambient-caps ${caps} "$@"`;
  const look = 'grep CapEff /proc/self/status';
  const { code, stdout, stderr } = await startAsRoot(
    t,
    { processes: { ann: { command: look, user: 'ann', 'post-stop': `exec:${look}` } } },
    as,
  ).done;
  if (form === 'npm') return t.matchStrict({ code, stderr }, { code: 2, stderr: 'it is not root' });
  for (const output of [stdout, stderr]) t.matchStrict(output, /CapEff:\s0{16}$/m);
});

t.test('hooks still run when the executable has been removed', needs(needsUsers, needsInit), async (t) => {
  const processes = {
    remove: { command: sh('rm $E') },
    ann: { command: 'true', user: 'ann', 'post-stop': 'exec:id -u' },
  };
  t.matchStrict((await startAsRoot(t, { setup: 'remove', processes }).done).stderr, /^ann +\| 4001$/m);
});

t.test("an env file that the user could replace is not read with root's rights", needsUsers, async (t) => {
  const first = 'echo KEY=hunter2 >secret; chmod 600 secret; ln -s secret a.env';
  const ann = { command: 'printenv KEY', user: 'ann' };
  for (const file of [
    { processes: { ann: { ...ann, 'env-file': 'a.env' } } },
    { 'env-file': 'a.env', processes: { ann } },
  ])
    t.matchStrict(await startAsRoot(t, file, first).done, {
      code: 2,
      stdout: /^$/,
      stderr: /EACCES.*let user 4001 read it/,
    });
});

t.test("a graveyard that has become another user's is not used", needsUsers, async (t) => {
  const processes = {
    take: { command: sh('chown bob "$EPITAPH_GRAVEYARD"') },
    ann: { command: 'echo ran', user: 'ann' },
  };
  t.matchStrict(await startAsRoot(t, { setup: 'take', processes }).done, {
    code: 125,
    stdout: /^$/,
    stderr: 'is not ours',
  });
});
