import { readdirSync } from 'node:fs';
import t from 'tap';
import { startUp } from '../fixtures/group.js';

const FILE =
  'processes:\n  a: {command: echo ran}\n  b: {command: echo ran, birth-deps: c}\n  c: {command: echo ran, birth-deps: b}\n';

t.test('a bad graph starts nothing, not even the processes outside it', async (t) => {
  const up = startUp(t, FILE);
  const { code, stdout, stderr } = await up.done;
  t.same({ code, stdout }, { code: 2, stdout: '' });
  t.match(stderr, /^[^\n]*up.yaml:3: .*b -> c -> b[^\n]*\n$/);
  t.same(readdirSync(up.tmp), []);
});

t.test('--check says what would run, and runs nothing', async (t) => {
  const file = 'keystones: a\nsidecars: b\nprocesses:\n  a: {command: echo "x y"}\n  b: {command: [sleep, 1.0]}\n';
  const up = startUp(t, file, { under: (command) => [...command, '--check'] });
  t.match(await up.done, { code: 0, stderr: /^$/ });
  t.equal(up.stdout, 'b  sidecar   ["sleep","1.0"]\na  keystone  ["echo","x y"]\n');
});
