import t from 'tap';
import { savedForms } from '../../support/saved-forms.js';
import { planOf as read, processesOf, refusesAll } from '../../support/up-plan.js';

const withKeys = (keys) =>
  `keystones: [job]\nsidecars: [db]\nprocesses:\n  job:\n    command: work\n  db:\n    command: serve\n    ${keys}\n`;

const CLEAN = withKeys('env: { A: "1.10", B: "007", C: "é" }\n    grace-period: "5"\n    ready: [exec:a, exec:b]');

t.test('a file means the same however it was saved', async (t) => {
  for (const [title, bytes] of savedForms(CLEAN)) t.strictSame(await read(bytes), await read(CLEAN), title);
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
  t.strictSame(await read(other), await read(CLEAN), 'anchors, bare numbers and other ways to write a list');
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
  [withKeys('graveyard: /g'), /:8: .*up --graveyard sets/],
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
  await refusesAll(t, REFUSALS);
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
  const { processes } = await read(text);
  t.strictSame(
    processes.map(({ settings }) => settings['birth-timeout']),
    [120_000, 120_000, 120_000, 1000],
  );
});

t.test('a plan takes no option from the variables of up', async (t) => {
  const text = withKeys('ready: ["http://a/#header=B:c", "redis://:d@e"]\n    preset: dapr\n    pre-stop: sleep:1s');
  const plan = await read(text, { env: { EPITAPH_RESTART: 'always', KUBEXIT_GRACE_PERIOD: '1s' } });
  t.strictSame(plan, await read(text));
});

t.test('a birth timeout of never goes to those that wait too', async (t) => {
  const { web, job, other } = await processesOf(`
setup: [init]
processes:
  init: {command: x, birth-timeout: never}
  db: {command: x, birth-timeout: never}
  web: {command: x, birth-deps: [db, init:succeeded]}
  job: {command: x, birth-deps: web}
  other: {command: x, birth-deps: init:succeeded}
`);
  t.strictSame(
    [web, job, other].map(({ settings }) => settings['birth-timeout']),
    ['never', 'never', undefined],
  );
});

t.test('the keys of other supervisors get our equivalent, and others no wild guess', async (t) => {
  await refusesAll(t, [
    [withKeys('environment: {A: b}'), /:8: unknown key "environment": use env,/],
    [withKeys('working_dir: /'), /:8: .*use cwd$/],
    [withKeys('directory: /'), /:8: .*use cwd$/],
    [withKeys('depends_on: [job]'), /:8: .*use birth-deps/],
    [withKeys('depends-on: [job]'), /:8: .*use birth-deps/],
    [withKeys('healthcheck: {}'), /:8: .*use ready .* and health/],
    [withKeys('env_file: a'), /:8: .*use env-file/],
    [withKeys('entrypoint: a'), /:8: .*in command/],
    [withKeys('autorestart: true'), /:8: .*use restart/],
    [withKeys('stop_grace_period: 1s'), /:8: .*use grace-period/],
    [withKeys('stop_signal: INT'), /:8: .*did you mean stop-signal/],
    [withKeys('expand: true'), /:8: .*move it to the top/],
    [withKeys('ulimits: {}'), /:8: unknown key "ulimits": choose from/],
    ['services: {}\n', /:1: .*under processes/],
    [`user: app\n${CLEAN}`, /:1: .*move it under each process/],
  ]);
});

const withSteps = (keys) => `setup: [one, two]
keystones: [job]
processes:
  one: {command: x, ${keys.one ?? ''}}
  two: {command: x, ${keys.two ?? ''}}
  job: {command: x, ${keys.job ?? ''}}
`;

t.test('set-up steps', async (t) => {
  const two = 'cwd: made, restart: on-failure, birth-deps: [one:succeeded, "tcp://db:5432"]';
  const plan = await read(withSteps({ two, job: 'cwd: made, birth-deps: two:succeeded' }));
  t.hasStrict(plan, { setup: ['one', 'two'], stopWhen: 'all', processes: [{}, { cwd: '/made' }, { cwd: '/made' }] });
  const { setup, keystones } = await read('setup: a\nprocesses: {a: {command: x}}');
  t.strictSame({ setup, keystones }, { setup: ['a'], keystones: [] }, 'steps alone');
  await refusesAll(t, [
    [withSteps({}).replace('two]', 'job]'), /:1: job is listed twice/],
    [withSteps({}).replace('two]', 'one]'), /:1: one is listed twice/],
    [withSteps({}).replace('two]', 'tow]'), /:1: .*did you mean two/],
    [withSteps({ one: 'cwd: made' }), /:4: cannot enter/],
    [withSteps({ job: 'cwd: /dev/null' }), /:6: cannot enter/],
    [
      withSteps({ one: 'birth-deps: job', job: 'birth-deps: one:succeeded' }),
      /:4: one is a set-up step, and ends before/,
    ],
    [withSteps({ one: 'restart: always' }), /:4: one is a set-up step, and would never end/],
    [withSteps({ one: 'birth-deps: two:succeeded' }), /:4: .*ends before two starts.*their order/],
    [withSteps({ two: 'birth-deps: job' }), /:5: .*ends before job starts.*wait for two:succeeded/],
    [withSteps({ two: 'death-deps: job' }), /:5: .*ends before job starts/],
    [withSteps({ two: 'birth-deps: jbo' }), /:5: .*did you mean job/],
    [withSteps({ two: 'birth-deps: one' }), /:5: one .* before two starts anyway/],
    ...[
      'birth-deps: one',
      'birth-deps: one:started',
      'birth-deps: one:failed',
      'death-deps: one',
      'vital-deps: one',
    ].map((job) => [withSteps({ job }), /:6: one .* before job starts anyway: remove it from \w+-deps/]),
  ]);
});

t.test('stop-when, stdin and output', async (t) => {
  const text = `stop-when: any
output: json
processes:
  a: {command: x, stdin: inherit}
  b: {command: x, stdin: open, output: raw}
  c: {command: x}
`;
  const plan = await read(text);
  t.equal(plan.stopWhen, 'any');
  t.strictSame(
    plan.processes.map(({ stdin, output }) => `${stdin} ${output}`),
    ['inherit json', 'open raw', 'none json'],
  );
  await refusesAll(t, [
    [text.replace('any', 'first'), /:1: stop-when: bad value "first": expected one of all, any/],
    [text.replace('raw', 'plain'), /:5: output: bad value/],
    [text.replace('open', 'true'), /:5: stdin: bad value/],
    [text.replace('open', 'inherit'), /:5: a inherits stdin already/],
  ]);
  await refusesAll(t, [[text, /^stdin:4: this file has used up stdin/]], { name: 'stdin' });
});

t.test('a process waits as long as the ready-timeout of its sidecar allows', async (t) => {
  const text =
    'sidecars: db\nkeystones: job\nprocesses: {job: {command: x}, db: {command: x, ready: "log:up", ready-timeout: 2m}}';
  t.equal((await processesOf(text)).job.settings['birth-timeout'], 150_000);
});
