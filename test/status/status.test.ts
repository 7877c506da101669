import { stripVTControlCharacters } from 'node:util';
import t from 'tap';
import { bury, finish, readOnly, running } from '../support/peers.js';
import { createPod, epitaph, needsNamespaces, needsProgram } from '../support/pod.js';
import { publishes } from '../support/probing.js';

const entries = async (pod) => JSON.parse((await pod.run(['status', '--json'])).stdout);
const at = (second) => `"2026-03-01T10:00:${String(second).padStart(2, '0')}Z"`;
const ESCAPE = '\x1b';
const inTerminal = (size) => [
  'python3',
  '-c',
  'import pty, sys; pty.spawn(sys.argv[1:])',
  'sh',
  '-c',
  `stty ${size}; exec "$@"`,
  'sh',
];

function buryLife(pod) {
  const times = `Appeared: ${at(0)}\nBorn: ${at(10)}\nReady: ${at(20)}\nStopping: ${at(30)}\nDied: ${at(40)}`;
  bury(pod, 'proxy', `Format: 1\n${times}\nExitCode: 0\nReason: Released\n`);
}

t.test('every state', async (t) => {
  const pod = createPod(t);
  await running(pod, 'ready');
  await running(pod, 'started', ['--ready', 'file:///no/such/file']);
  await pod.wrap('waiting', ['--birth-deps', 'started'], ['true']).logs('waiting for');
  (await running(pod, 'stopping', [], { exitOn: [] })).signal('SIGTERM');
  await pod.wrap('exited', [], ['sh', '-c', 'exit 3']).done;
  await (await running(pod, 'lost')).destroy();
  await Promise.all([pod.has('stopping', 'Stopping'), pod.run(['wait', 'lost:exited'])]);
  t.strictSame(
    (await entries(pod)).map(({ name, state, exitCode, reason }) => [name === state && state, exitCode, reason]),
    [
      ['ready', null, null],
      ['started', null, null],
      ['waiting', null, null],
      ['stopping', null, null],
      ['exited', 3, 'Exited'],
      ['lost', 137, 'Lost'],
    ],
  );
});

t.test('why a job is stuck: who waits for what, the last error, a cycle and a misspelt name', async (t) => {
  const pod = createPod(t);
  await pod.wrap('a', ['--birth-deps', 'b'], ['true']).logs('waiting for');
  pod.wrap('b', ['--birth-deps', 'a,unix:///no/such/socket'], ['true']);
  await running(pod, 'job');
  await running(pod, 'proxy', ['--death-deps', 'jbo']);
  await publishes(pod, 'b', 'ENOENT');
  const { code, stdout } = await pod.run(['status']);
  t.equal(code, 0);
  t.matchStrict(stdout, 'a waits for b:ready before it starts: it is waiting');
  t.matchStrict(stdout, 'b waits for unix:///no/such/socket before it starts: ENOENT');
  t.matchStrict(stdout, /Problem: a dependency cycle.*: a -> b -> a/);
  t.matchStrict(stdout, /Problem: jbo, awaited by proxy, never appeared: did you mean job\?/);
  const byName = Object.fromEntries((await entries(pod)).map((entry) => [entry.name, entry]));
  t.strictSame([byName.b.cycle, byName.job.cycle, byName.proxy.neverAppeared], [['a', 'b', 'a'], null, ['jbo']]);
});

t.test('the timeline is to scale, and fits the width', async (t) => {
  const pod = createPod(t);
  buryLife(pod);
  bury(pod, 'old', `Born: ${at(20)}\nDied: ${at(30)}\nExitCode: -1\n`);
  const { stdout } = await pod.run(['status'], { env: { COLUMNS: '67' } });
  t.matchStrict(stdout, `\nproxy  ${['·', '░', '█', '▒'].map((mark) => mark.repeat(15)).join('')}\n`);
  t.matchStrict(stdout, `\nold    ${' '.repeat(30)}${'█'.repeat(15)}\n`);
  t.matchStrict(stdout, /^old +exited +-1 +Exited +10:00:20Z +0ms +10s$/m, "kubexit's tombstone");
  bury(pod, 'n'.repeat(63), `Born: ${at(39)}\nDied: ${at(40)}\nExitCode: 0\n`);
  for (const width of [20, 33, 200]) {
    const timeline = (await pod.run(['status'], { env: { COLUMNS: String(width) } })).stdout.split('\n\n')[1];
    t.equal(Math.max(...timeline.split('\n').map((line) => line.length)), width);
  }
});

t.test('the earlier runs of a restarted child are not drawn as waiting', async (t) => {
  const pod = createPod(t);
  const end = `Died: ${at(40)}\nExitCode: 0\n`;
  bury(pod, 'again', `Format: 1\nAppeared: ${at(0)}\nBorn: ${at(20)}\nReady: ${at(30)}\nRestarts: 2\n${end}`);
  bury(pod, 'pause', `Format: 1\nAppeared: ${at(0)}\nBorn: ${at(10)}\nRestarting: ${at(30)}\n${end}`);
  const { stdout } = await pod.run(['status'], { env: { COLUMNS: '67' } });
  const bar = (marks) => [...marks].map((mark) => mark.repeat(15)).join('');
  t.matchStrict(stdout, `\nagain  ${bar('~~░█')}\npause  ${bar('·~~·')}\n`);
  t.matchStrict(stdout, '~ earlier runs');
});

t.test('--watch keeps within a small terminal', needsProgram('python3'), async (t) => {
  const pod = createPod(t);
  const life = `Format: 1\nBorn: ${at(0)}\nDied: ${at(40)}\nExitCode: 1\nReason: Interrupted\n`;
  for (const name of 'abcde') bury(pod, `a-long-name-${name}`, `${life}Message: ${'why '.repeat(20)}\n`);
  const watcher = pod.spawn([...inTerminal('cols 60 rows 14'), ...epitaph, 'status', '--watch']);
  await watcher.prints(`${ESCAPE}[?7h`);
  const lines = stripVTControlCharacters(watcher.stdout.split(`${ESCAPE}[?7h`)[0]).split('\r\n');
  t.matchStrict(lines[0], /^NAME +STATE .* RAN$/);
  t.strictSame(lines.slice(12), ['… 5 more lines', '']);
  t.strictSame(
    lines.filter((line) => line.length > 60),
    [],
  );
});

t.test('colour and width come from the terminal', needsProgram('python3'), async (t) => {
  const pod = createPod(t);
  buryLife(pod);
  const show = async (env) => (await pod.spawn([...inTerminal('cols 47'), ...epitaph, 'status'], { env }).done).stdout;
  t.matchStrict(await show({}), `${ESCAPE}[32m${'█'.repeat(10)}${ESCAPE}[0m`);
  t.notMatch(await show({ NO_COLOR: '1' }), ESCAPE);
  t.notMatch((await pod.run(['status'])).stdout, ESCAPE, 'and there is none in a pipe');
});

t.test('text from a tombstone cannot reach the terminal as an escape code', async (t) => {
  const pod = createPod(t);
  const evil = '"\\e[2J\\x9b\\r\\u202e"';
  bury(pod, 'ended', `Format: 1\nDied: ${at(1)}\nExitCode: 1\nReason: ${evil}\nMessage: ${evil}\n`);
  bury(pod, 'alive', `Format: 1\nBorn: ${at(1)}\nWaitingFor: [${evil}]\nServes: [${evil}]\n`);
  for (const args of [['status'], ['status', '--json']]) {
    const { stdout } = await pod.run(args);
    t.matchStrict(stdout, '\\u001b[2J');
    t.notMatch(stdout.replaceAll('\n', ''), /[\p{Cc}\u202e]/u);
  }
});

t.test('on a read-only mount', needsNamespaces, async (t) => {
  const pod = createPod(t);
  await running(pod, 'app');
  t.matchStrict(await pod.spawn([...readOnly(pod), ...epitaph, 'status']).done, { code: 0, stdout: /^app +ready/m });
});

t.test('an empty graveyard, and a missing one', async (t) => {
  const pod = createPod(t);
  t.strictSame(await entries(pod), []);
  t.matchStrict(await pod.run(['status']), { code: 0, stdout: 'No tombstones' });
  t.matchStrict(await pod.run(['status', '--run-id', 'x']), { code: 1, stderr: 'check --graveyard and --run-id' });
});

t.test('--watch prints each change, until it is interrupted or its reader leaves', async (t) => {
  const pod = createPod(t);
  const [watcher, abandoned] = [pod.start(['status', '--watch', '--json']), pod.start(['status', '--watch'])];
  await Promise.all([watcher.prints('[]\n'), abandoned.prints('No tombstones')]);
  abandoned.process.stdout.destroy();
  const app = await running(pod, 'app');
  await watcher.prints('"state":"ready"');
  await finish(app);
  await watcher.prints('"state":"exited"');
  watcher.signal('SIGINT');
  t.strictSame([await watcher.code, await abandoned.code], [130, 0]);
  const lines = watcher.stdout.trimEnd().split('\n');
  t.equal(new Set(lines).size, lines.length, 'and nothing twice');
});
