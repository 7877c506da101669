import t from 'tap';
import { findAccount, findMissingPrivilege } from '../../lib/process/account.js';
import { parseUser } from '../../lib/values/basic.js';
import { processesOf } from '../support/up-plan.js';

const FILES = {
  '/etc/passwd': '#old:x:1:1::/:\napp:x:4001:4002::/home/app:/bin/sh\r\nbroken:x::::/:\nhomeless:x:4003:4003',
  '/etc/group': 'app:x:4002:app\nmedia:x:44:other,app\nlookalike:x:45:apps\n',
};
const account = (text, files = FILES) =>
  findAccount(
    text,
    (path) => files[path],
    (message) => {
      throw new Error(message);
    },
  );

t.test('a user is found as docker run --user finds it', async (t) => {
  const variables = { HOME: '/home/app', USER: 'app', LOGNAME: 'app' };
  for (const text of ['app', '4001'])
    t.strictSame(account(text), { user: { uid: 4001, gid: 4002, groups: [4002, 44] }, variables });
  for (const text of ['app:media', '4001:44'])
    t.strictSame(account(text), { user: { uid: 4001, gid: 44, groups: [44] }, variables });
  t.equal(account('homeless').variables.HOME, '/');
  t.strictSame(account('4005:7', {}), {
    user: { uid: 4005, gid: 7, groups: [7] },
    variables: { HOME: '/', USER: '4005', LOGNAME: '4005' },
  });
  t.equal(account(`${process.geteuid()}`, {}).user, undefined, 'who runs up needs no change');

  t.throws(() => account('ap'), /passwd has no user "ap": did you mean app/);
  t.throws(() => account('broken'), /has no user "broken"/);
  t.throws(() => account('app:staff'), /group has no group "staff": add it, or give a number/);
  t.throws(() => account('4005'), /no group for 4005: .*"4005:4005"/);
  t.throws(() => account('4294967296:1'), /out of range/);
  for (const text of ['app:', ':44', 'a:b:c']) t.throws(() => parseUser(text), /NAME or UID/);
});

t.test("a user's HOME is above the env of the file, and below that of the process", async (t) => {
  const { a, b } = await processesOf(`
expand: true
env: {HOME: /top}
processes:
  a: {command: x $HOME, user: "4005:7"}
  b: {command: x $HOME, user: "4005:7", env: {HOME: /own}}
`);
  t.strictSame([a.env.HOME, a.command[1], b.env.HOME, b.command[1]], ['/', '/', '/own', '/own']);
});

t.test('missing privilege is named', async (t) => {
  const all = { status: 'CapEff:\t00000000000000e0\n', uid_map: ' 0 0 1\n 1 100000 999\n', gid_map: '0 0 50\n' };
  const missing = (changes, user = {}) =>
    findMissingPrivilege(
      { uid: 999, gid: 49, groups: [49], ...user },
      (path) => ({ ...all, ...changes })[path.slice(11)],
    );
  const isRoot = process.geteuid() === 0;
  t.equal(missing({}), undefined);
  t.matchStrict(missing({ status: 'CapEff:\t00c0\n' }), isRoot ? /capabilities KILL: / : /not root/);
  t.equal(missing({ status: undefined, uid_map: undefined, gid_map: undefined }) === undefined, isRoot, 'no /proc');
  t.matchStrict(missing({}, { uid: 1000 }), /has no uid 1000/);
  t.matchStrict(missing({}, { groups: [49, 50] }), /has no gid 50/);
  t.matchStrict(missing({ setgroups: 'deny\n' }), /forbids a change of groups/);
});
