// Files that were written for the released `up`.
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import t from 'tap';
import { stringify } from 'yaml';
import { linesOf, sh } from '../fixtures/group.js';
import { BOTH, createMixedPod, MIXED, releasedFile, releasedPath } from './fixtures/versions.js';

const EVERY_KEY = {
  command: sh('echo ran'),
  env: { A: 'b' },
  cwd: '.',
  'release-on': 'exit',
  preset: ['envoy@127.0.0.1:1'],
  'birth-deps': ['peer:started'],
  'birth-timeout': '1m',
  'on-birth-timeout': 'start',
  ready: ['exec:true', 'file:///tmp'],
  'death-deps': 'peer:failed',
  'death-mode': 'all',
  'appear-timeout': 'never',
  'vital-deps': ['peer'],
  'stop-delay': 0,
  'stop-signal': 'INT',
  'signal-scope': 'group',
  'grace-period': 1.5,
  forgive: 'never',
  'on-term': 'forward',
  'hold-timeout': '2s',
  restart: 'on-failure',
  'max-restarts': 2,
  'pre-stop': 'signal:HUP',
  'post-stop': ['exec:true'],
  'on-peer-exit': 'exec:true',
  notifier: ['reload=signal:HUP'],
  'action-timeout': '1s',
  'pod-name': 'p',
  namespace: 'n',
  'log-level': 'warn',
  'log-format': 'json',
};

const TEXT_STAYS_TEXT = `
x-shared: &shared { VERSION: 1.10, ID: 007, ANSWER: no, PRICE: '$$5 \${HOME}' }
processes:
  list:
    x-note: ignored
    command: [sh, -c, 'echo "$VERSION $ID $ANSWER $PRICE $GIVEN \${PWD##*/}"; cat; echo "\${EPITAPH_FORGIVE-unset}" >&2']
    env: *shared
    cwd: work
  string:
    command: printf '%s\\n' 'a  b' $GIVEN \${GIVEN} *
`;

const server = (name) => ({
  command: sh(`trap 'echo stop ${name} >>order; exit' USR1; echo start ${name} >>order; while :; do sleep 0.05; done`),
  ready: `exec:grep -q ${name} order`,
  'stop-signal': 'USR1',
});

function startUp(pod, version, file, env) {
  writeFileSync(pod.path('up.yaml'), typeof file === 'string' ? file : stringify(file));
  return pod.start(version, ['up', 'up.yaml'], { env: { TMPDIR: pod.dir, ...env } });
}

t.jobs = 2;

t.test('every released key of a process is used', async (t) => {
  const { properties } = JSON.parse(releasedFile('schema/up.schema.json'));
  t.strictSame(Object.keys(properties).sort(), ['$schema', 'keystones', 'processes', 'sidecars']);
  t.strictSame(Object.keys(EVERY_KEY).sort(), Object.keys(properties.processes.additionalProperties.properties).sort());
});

for (const version of BOTH) {
  const test = (title, check) => t.test(`${title} (${version.label})`, (t) => check(t, createMixedPod(t)));

  test('--check accepts every key, as JSON on stdin, and the released examples', async (t, pod) => {
    const check = pod.start(version, ['up', '--check', '-']);
    const processes = { job: EVERY_KEY, peer: { command: 'true' } };
    check.process.stdin.end(JSON.stringify({ $schema: 'up.schema.json', keystones: ['job', 'peer'], processes }));
    t.equal(await check.code, 0, check.stderr);
    for (const name of readdirSync(releasedPath('examples/up'))) {
      t.has(await pod.run(version, ['up', '--check', releasedPath(`examples/up/${name}`)]), { code: 0 }, name);
    }
  });

  test('values stay as written, nothing expands, and there is no stdin', async (t, pod) => {
    mkdirSync(pod.path('work'));
    const env = { GIVEN: 'given', EPITAPH_FORGIVE: 'always' };
    const { code, stdout, stderr } = await startUp(pod, version, TEXT_STAYS_TEXT, env).done;
    t.equal(code, 0);
    t.strictSame(linesOf('list', stdout), ['1.10 007 no $$5 ${HOME} given work']);
    t.ok(linesOf('list', stderr).includes('unset'));
    t.strictSame(linesOf('string', stdout), ['a  b', '$GIVEN', '${GIVEN}', '*']);
  });

  test('sidecars start in order and stop in reverse, and a failed keystone stops no other', async (t, pod) => {
    const processes = {
      report: { command: sh('echo report >>order; cat order'), 'birth-deps': 'job:failed', 'post-stop': 'exec:true' },
      job: { command: sh('echo job >>order; exit 3'), restart: 'on-failure', 'max-restarts': 1 },
      proxy: server('proxy'),
      logs: server('logs'),
    };
    const up = startUp(pod, version, { keystones: ['job', 'report'], sidecars: ['logs', 'proxy'], processes });
    t.equal(await up.code, 3);
    const { stdout } = await pod.spawn(['cat', 'order']).done;
    t.equal(stdout, 'start logs\nstart proxy\njob\njob\nreport\nstop proxy\nstop logs\n');
  });

  test("a sidecar's failure does not count, and a mistake is 2", async (t, pod) => {
    const processes = { job: { command: 'true', 'birth-deps': 'helper:failed' }, helper: { command: 'false' } };
    t.equal(await startUp(pod, version, { keystones: ['job', 'helper'], processes }).code, 1);
    const watcher = { command: sh('until grep -qs ^Died "$EPITAPH_GRAVEYARD/helper"; do sleep 0.05; done') };
    t.equal(await startUp(pod, version, { keystones: ['job'], processes: { ...processes, job: watcher } }).code, 0);
    t.equal(await startUp(pod, version, { keystones: ['absent'], processes }).code, 2);
  });

  for (const [signal, code] of [
    ['SIGTERM', 0],
    ['SIGINT', 130],
  ]) {
    test(`${signal} gives ${code} when the keystone drains`, async (t, pod) => {
      const job = { command: sh('trap "exit 0" TERM; echo working; while :; do sleep 0.05; done') };
      const up = startUp(pod, version, { keystones: ['job'], processes: { job } });
      await up.prints('working');
      up.signal(signal);
      t.equal(await up.code, code);
    });
  }
}

for (const [one, other] of MIXED) {
  t.test(`${other.label} subcommands and wrappers work inside a ${one.label} group`, async (t) => {
    const script = '"$@" --name inner --birth-deps db -- true; "$@" notify mark; "$@" stop db; "$@" status --json';
    const processes = {
      job: { command: ['sh', '-ec', script, 'sh', ...other.command] },
      db: { command: 'sleep 1000', notifier: 'mark=exec:true' },
    };
    const { code, stdout, stderr } = await startUp(createMixedPod(t), one, { keystones: ['job'], processes }).done;
    t.equal(code, 0, stderr);
    const reasons = JSON.parse(linesOf('job', stdout).at(-1)).map(({ name, reason }) => [name, reason]);
    t.has(Object.fromEntries(reasons), { inner: 'Exited', db: 'Released', job: null });
  });
}
