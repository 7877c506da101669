// How values are written, what the child and the hooks are given, and the exit codes.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import t from 'tap';
import { sh } from '../fixtures/group.js';
import { listen } from '../fixtures/servers.js';
import { adminServer } from './fixtures/admin-server.js';
import { BOTH, createMixedPod, flagsIn, releasedFile, releasedHelp, variableOf, WAITS } from './fixtures/versions.js';

const flags = flagsIn(releasedHelp());
const signal = (name) => (wrapper) => wrapper.signal(name);
const release = (wrapper, pod) => pod.touch('done');
const LEAVES_CLEANLY = sh('trap "exit 0" TERM; echo up; while :; do sleep 0.05; done');

/** What happens, the wrapper's flags and command, what is done to it, and its code and Reason. DONE is a probe. */
const ENDS = [
  ['the child exits', [], sh('exit 3'), undefined, 3, 'Exited'],
  ['the child is killed', [], sh('kill -KILL $$'), undefined, 137, 'Exited'],
  ['an outside TERM', [], WAITS, signal('SIGTERM'), 143, 'Terminated'],
  ['a drain after TERM', [], LEAVES_CLEANLY, signal('SIGTERM'), 0, 'Terminated'],
  ['a release', ['--death-deps', 'DONE'], WAITS, release, 0, 'Released'],
  ['a vital dependency ends', ['--vital-deps', 'DONE'], LEAVES_CLEANLY, release, 125, 'Interrupted'],
  ['a keystone is stopped', ['--keystones=job', '--death-deps', 'DONE'], LEAVES_CLEANLY, release, 125, 'Interrupted'],
  ['a bad value', ['--grace-period', 'soon'], WAITS, undefined, 2, 'NeverStarted'],
  ['an unknown flag', ['--no-such-flag=1'], WAITS, undefined, 2, 'NeverStarted'],
  ['the wait times out', ['--birth-deps', 'db', '--birth-timeout', '0'], WAITS, undefined, 124, 'NeverStarted'],
  ['a signal during the wait', ['--birth-deps', 'DONE'], WAITS, signal('SIGINT'), 130, 'NeverStarted'],
  ['the command cannot be run', [], ['/dev/null'], undefined, 126, 'NeverStarted'],
  ['the command is not found', [], ['no-such-command'], undefined, 127, 'NeverStarted'],
];

t.jobs = 3;

for (const version of BOTH) {
  const test = (title, check) => t.test(`${title} (${version.label})`, (t) => check(t, createMixedPod(t)));

  for (const [title, options, command, act, code, Reason] of ENDS) {
    test(`${title}: ${code}`, async (t, pod) => {
      const args = options.map((word) => word.replace('DONE', pod.file('done')));
      const wrapper = pod.wrap(version, 'job', args, command);
      if (act) await (Reason === 'NeverStarted' ? pod.has('job', 'WaitingFor') : wrapper.prints('up'));
      act?.(wrapper, pod);
      t.equal(await wrapper.code, code);
      t.has(pod.tombstone('job'), { ExitCode: code, Reason });
    });
  }

  test('the codes of a wrapper with no option', async (t, pod) => {
    const codeOf = async (...args) => (await pod.run(version, args, { env: { EPITAPH_GRAVEYARD: '' } })).code;
    t.equal(await codeOf(...sh('exit 3')), 3);
    t.equal(await codeOf('--', ...sh('kill -USR1 $$')), 138);
    t.equal(await codeOf('/dev/null'), 126);
    t.equal(await codeOf('--', 'status'), 127, 'a subcommand counts only as the first argument');
    t.equal(await codeOf(), 2);
  });

  test('an unusable graveyard: 125', async (t, pod) => {
    t.equal(await pod.wrap(version, 'job', ['--graveyard', '/dev/null/graveyard'], ['true']).code, 125);
  });

  test('help and version', async (t, pod) => {
    for (const flag of ['--version', '-V']) t.match(await pod.run(version, [flag]), { code: 0, stdout: /^epitaph \d/ });
    for (const flag of ['--help', '-h']) t.match(await pod.run(version, [flag]), { code: 0, stdout: /--name/ });
  });

  test('every keyword', async (t, pod) => {
    const choices = [...flags]
      .map(([flag, placeholder]) => [flag, placeholder.split('|').filter((word) => /^[a-z-]+$/.test(word))])
      .filter(([, words]) => words.length > 0);
    const rounds = Math.max(...choices.map(([, words]) => words.length));
    for (let round = 0; round < rounds; round++) {
      const args = choices.flatMap(([flag, words]) => (words[round] ? `--${flag}=${words[round].toUpperCase()}` : []));
      const roles = ['--keystones', 'job', '--max-restarts', '0'];
      // The later --max-restarts wins, so that --restart=always comes to an end.
      const job = pod.wrap(version, 'job', [...args, ...roles], ['echo', 'ran']);
      t.has(await job.done, { code: 0, stdout: 'ran\n' }, args.join(' '));
    }
  });

  test('every preset', async (t, pod) => {
    const presets = /tell it to quit: ([^.]+)\./.exec(releasedHelp())[1].split(/,\s+/);
    const { address, requests } = await adminServer(t);
    const list = presets.map((preset) => `${preset}@${address}`).join();
    t.has(await pod.run(version, ['--preset', list, 'true']), { code: 0 });
    const rows = releasedFile('docs/presets.md').matchAll(/^\| `[a-z]+` +\| (?:`:\d+(\S+)`)?.*?\| `:\d+(\S+)`/gm);
    const documented = [...rows].flatMap(([, ready, quit]) => [...(ready ? [`GET ${ready}`] : []), `POST ${quit}`]);
    t.strictSame([...requests].sort(), [...new Set(documented)].sort());
  });

  test('durations, signals, lists and probes', async (t, pod) => {
    const server = () => createServer((request, response) => response.writeHead(302).end());
    const port = await listen(t, server());
    await listen(t, server(), { path: pod.path('socket') });
    pod.touch('done');
    const args = [
      ...['--birth-timeout', '1m30s', '--stop-delay', '250ms', '--grace-period', '1.5s', '--hold-timeout', '2h'],
      ...['--action-timeout', ' 7\r', '--appear-timeout', 'never', '--stop-signal', 'RTMIN+3'],
      ...['--birth-deps', `tcp://localhost:${port},http://127.0.0.1:${port}/\nunix://${pod.path('socket')}`],
      ...['--birth-deps', pod.file('done'), '--ready', 'exec:test -e done', '--ready', pod.file('done')],
      ...['SIGHUP', 'hup', '1'].flatMap((name, index) => ['--notifier', `n${index}=signal:${name}`]),
    ];
    const job = pod.wrap(version, 'job', args);
    await Promise.race([pod.has('job', 'Ready'), job.done]);
    job.tell('0');
    t.equal(await job.code, 0, job.stderr);
  });

  test("a flag outranks its variable, which outranks kubexit's", async (t, pod) => {
    const env = { EPITAPH_NAME: 'variable', KUBEXIT_NAME: 'kubexit' };
    await pod.run(version, ['--name=flag', 'true'], { env });
    t.notOk(pod.tombstone('variable'));
    await pod.run(version, ['true'], { env });
    t.ok(pod.tombstone('flag') && pod.tombstone('variable') && !pod.tombstone('kubexit'));
  });

  test('the child inherits the graveyard and the run id, and no other option', async (t, pod) => {
    const blank = Object.fromEntries([...flags.keys()].map((flag) => [variableOf(flag), ' ']));
    const env = { ...blank, EPITAPH_GRAVEYARD: pod.graveyard, EPITAPH_RUN_ID: 'r1', EPITAPH_NAME: 'job' };
    const { stdout } = await pod.run(version, ['env'], { env });
    t.strictSame(stdout.match(/^EPITAPH_\w+/gm).sort(), ['EPITAPH_GRAVEYARD', 'EPITAPH_RUN_ID']);
  });

  test('the variables of hooks and notifiers', async (t, pod) => {
    const variables = [...new Set(releasedFile('docs/hooks.md').match(/EPITAPH_EVENT_\w+/g))];
    writeFileSync(pod.path('note'), `echo "${variables.map((name) => `$${name}`).join()}" >"$1"`);
    const hooks = ['pre-stop', 'post-stop', 'on-peer-exit'];
    const args = [...hooks.map((hook) => `--${hook}=exec:sh note ${hook}`), '--notifier=mark=exec:sh note notifier'];
    const proxy = await pod.running(version, 'proxy', ['--death-deps=job', ...args]);
    await pod.run(version, ['notify', 'mark']);
    await pod.wrap(version, 'job', [], sh('exit 3')).done;
    await proxy.done;
    t.strictSame(
      [...hooks, 'notifier'].map((name) => readFileSync(pod.path(name), 'utf8').trim()),
      ['proxy,,Released', 'proxy,0,Released', 'job,3,Exited', 'proxy,,mark'],
    );
  });

  test('in place of kubexit', async (t, pod) => {
    symlinkSync(version.command.at(-1), pod.path('kubexit'));
    const kubexit = { command: [...version.command.slice(0, -1), pod.path('kubexit')] };
    t.has(await pod.run(kubexit, ['status']), { code: 127 }, 'every argument is the command');
    const env = { KUBEXIT_DEATH_DEPS: pod.file('done'), KUBEXIT_IGNORE_CODE_ON_DEATH_DEPS: 'true' };
    const proxy = pod.start(kubexit, WAITS, { env });
    await proxy.prints('up');
    pod.touch('done');
    t.equal(await proxy.code, 0);
  });
}
