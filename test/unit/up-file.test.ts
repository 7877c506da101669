import t from 'tap';
import { decodeSource } from '../../lib/documents/source.js';
import { readPlan } from '../../lib/up/file/read-plan.js';
import { savedForms } from '../fixtures/saved-forms.js';

const read = (text) => readPlan(decodeSource('up.yaml', Buffer.from(text)), '/');
const withKeys = (keys) =>
  `keystones: [job]\nsidecars: [db]\nprocesses:\n  job:\n    command: work\n  db:\n    command: serve\n    ${keys}\n`;

const CLEAN = withKeys('env: { A: "1.10", B: "007", C: "é" }\n    grace-period: "5"\n    ready: [exec:a, exec:b]');

t.test('a file means the same however it was saved', async (t) => {
  for (const [title, bytes] of savedForms(CLEAN)) t.strictSame(read(bytes), read(CLEAN), title);
  const other = `
x-base: &base {command: other, grace-period: 5}
keystones: job
sidecars:
  - db
processes:
  job: {command: [work], ready: , x-note: mine}
  db:
    command: >
      serve
    <<: *base
    env: {A: 1.10, B: 007, C: é}
    ready: |
      exec:a
      exec:b
`;
  t.strictSame(read(other), read(CLEAN), 'anchors, bare numbers and other ways to write a list');
});

const REFUSALS = [
  ['', /up.yaml is empty/],
  ['- a\n', /:1: the document must be KEY: VALUE/],
  ['keystones: a\n', /nothing to run/],
  [`${CLEAN}---\nprocesses: {}\n`, /:12: a second document/],
  [CLEAN.replace('processes', 'process'), /:3: unknown key "process": did you mean processes\?/],
  [CLEAN.replace('[db]', '[bd]'), /:2: no process is named "bd"/],
  [CLEAN.replace('[db]', '[job]'), /:2: sidecars: .*each name once/],
  [CLEAN.replace('keystones: [job]\n', ''), /:1: sidecars: .*expected keystones as well/],
  ['processes:\n  a: sleep 1\n', /:2: a needs keys of its own/],
  ['processes:\n  a: {cwd: /}\n', /:2: a has no command/],
  ['processes:\n  a b: {command: x}\n', /:2: the name of a process: bad value "a b"/],
  ['processes:\n  epitaph-up: {command: x}\n', /:2: .*choose another/],
  ['processes:\n  a:\n    command: lint && test\n', /:3: no shell runs the command, so && would/],
  ['processes:\n  a:\n    command: |\n      lint\n      test\n', /:3: no shell runs the command, so a line break/],
  ['processes:\n  a:\n    command: echo "a\n', /:3: .*quotes are all closed/],
  ['processes:\n  a:\n    command: [echo, a: b]\n', /:3: an item of command must be text; put quotes/],
  ['processes:\n  a:\n    command: ["a\\0"]\n', /:3: .*NUL/],
  ['processes:\n  a:\n    command: echo\u00a0a\n', /:3: .*U\+00A0/],
  [withKeys('env:\n      A:\u00a0b'), /:8: env must be .*U\+00A0/],
  [withKeys('birth_deps: job'), /:8: unknown key "birth_deps": did you mean birth-deps\?/],
  [withKeys('command: again'), /:8: "command" is set twice/],
  [withKeys('graveyard: /g'), /:8: .*up makes a fresh one/],
  [withKeys('grace-period: soon'), /:8: grace-period: bad value "soon": expected a duration/],
  [withKeys('restart: [always]'), /:8: restart must be text/],
  [withKeys('birth-deps: job'), /:8: .*job -> db -> job/],
  [withKeys('birth-deps: job:exited'), /:8: .*db among the keystones/],
  [withKeys('death-deps: jbo'), /:8: db depends on "jbo".*did you mean job/],
  [withKeys('vital-deps: db'), /:8: .*cannot depend on itself/],
  [withKeys('release-on: success'), /:8: up would wait for db for ever/],
  [withKeys('cwd: no/such'), /:8: cannot enter "\/no\/such" \(ENOENT\)/],
  [withKeys('cwd: /dev/null'), /:8: cannot enter .*ENOTDIR/],
  [withKeys('env: [A=1]'), /:8: env must be NAME: VALUE pairs/],
  [withKeys('env: {EPITAPH_RESTART: always}'), /:8: .*write restart: beside command/],
];

t.test('a refusal names the line, the cause and the fix', async (t) => {
  for (const [text, message] of REFUSALS) t.throws(() => read(text), { message, exitCode: 2 }, String(message));
});

t.test("a sidecar's longer birth timeout goes to those that wait for it", async (t) => {
  const text = `
keystones: [job]
sidecars: [db, proxy]
processes:
  db: {command: db, birth-timeout: 2m}
  proxy: {command: proxy}
  job: {command: job}
  hasty: {command: hasty, birth-timeout: 1s}
`;
  const { processes } = readPlan(decodeSource('up.yaml', Buffer.from(text)), '.');
  t.same(
    processes.map(({ flags }) => flags['birth-timeout']),
    [['2m'], ['120000ms'], ['120000ms'], ['1s']],
  );
});
