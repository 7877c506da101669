import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import t from 'tap';
import { startUp } from '../support/group.js';

const FILE =
  'processes:\n  a: {command: echo ran}\n  b: {command: echo ran, birth-deps: c}\n  c: {command: echo ran, birth-deps: b}\n';

t.test('a bad graph starts nothing, not even the processes outside it', async (t) => {
  const up = startUp(t, FILE);
  const { code, stdout, stderr } = await up.done;
  t.strictSame({ code, stdout }, { code: 2, stdout: '' });
  t.matchStrict(stderr, /^[^\n]*up.yaml:3: .*b -> c -> b[^\n]*\n$/);
  t.strictSame(readdirSync(up.tmp), []);
});

t.test('shell syntax in a command is refused, by --check too', async (t) => {
  for (const args of [[], ['--check']]) {
    const up = startUp(t, 'processes:\n  a: {command: echo ran}\n  b: {command: echo $PORT}\n', { args });
    t.matchStrict(await up.done, { code: 2, stdout: /^$/, stderr: /^[^\n]*up.yaml:3: .*set expand: true.*\n$/ });
  }
});

t.test('--check says what would run, and runs nothing', async (t) => {
  const file = 'keystones: a\nsidecars: b\nprocesses:\n  a: {command: echo "x y"}\n  b: {command: [sleep, 1.0]}\n';
  const up = startUp(t, file, { under: (command) => [...command, '--check'] });
  t.matchStrict(await up.done, { code: 0, stderr: /^$/ });
  t.equal(up.stdout, 'b  sidecar   ["sleep","1.0"]\na  keystone  ["echo","x y"]\n');
});

t.test('--check shows steps, users and what was selected', async (t) => {
  const file = `
expand: true
setup: [init]
keystones: [a, b]
processes:
  a: {command: 'echo \${UNSET:-x y}', user: "4005:7"}
  b: {command: echo $UNSET}
  init: {command: "true"}
`;
  const up = startUp(t, file, { under: (command) => [...command, 'a', '--check'] });
  t.matchStrict(await up.done, { code: 0, stderr: /^$/ });
  t.equal(up.stdout, 'init  setup     ["true"]\na     keystone  ["echo","x y"]  as 4005:7\n');
});

const WITHOUT_SETUID = ['setpriv', '--bounding-set=-setuid', '--inh-caps=-setuid'];
const isRoot = process.geteuid() === 0;
const skip =
  isRoot && spawnSync(WITHOUT_SETUID[0], [...WITHOUT_SETUID.slice(1), 'true']).status !== 0 && 'needs setpriv';

t.test('too little privilege starts nothing', { skip }, async (t) => {
  const file = 'processes:\n  a: {command: echo ran}\n  b: {command: echo ran, user: "4005:7"}\n';
  const up = startUp(t, file, { under: (command) => [...(isRoot ? WITHOUT_SETUID : []), ...command] });
  t.matchStrict(await up.done, {
    code: 2,
    stdout: /^$/,
    stderr: /^[^\n]*up.yaml:3: epitaph cannot run .*(SETUID|not root).*\n$/,
  });
});
