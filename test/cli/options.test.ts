import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { SUBCOMMANDS } from '../../lib/cli/subcommands.js';
import { OPTION_NAMES } from '../../lib/config/options.js';
import { endOf, running } from '../support/peers.js';
import { createPod, epitaph } from '../support/pod.js';

t.test('a bad value gets exit 2 and one line, and leaves a tombstone', async (t) => {
  const cases = [
    [['--grace-period', '30 seconds'], {}, /--grace-period: bad value "30 seconds": expected a duration/],
    [[], { EPITAPH_STOP_SIGNAL: 'TREM' }, /EPITAPH_STOP_SIGNAL: bad value "TREM": expected a signal/],
    [[], { KUBEXIT_BIRTH_TIMEOUT: '-1s' }, /KUBEXIT_BIRTH_TIMEOUT: bad value "-1s"/],
    [['--birth-deps', 'db:65536'], {}, /a port from 1 to 65535/],
    [['--birth-deps', 'exec:'], {}, /a command after exec:/],
    [['--birth-deps', 'grpc://localhost'], {}, /grpc:\/\/HOST:PORT/],
    [['--ready', 'amqp://localhost'], {}, /expected a probe: HOST:PORT/],
    [['--ready', 'http://localhost/#stauts=200'], {}, /"http:\/\/localhost\/#\*\*\*": .*did you mean status/],
    [['--ready', 'http://localhost/#method=PUT'], {}, /for actions/],
    [['--pre-stop', 'sleep:never'], {}, /a sleep that ends/],
    [['--death-deps', 'app'], {}, /cannot depend on itself/],
    [['--vital-deps', 'tcp://db:1'], {}, /something that ends/],
    [['--death-deps', '../x\x1b[2J\n'], {}, /"\.\.\/x\\u001b\[2J"/],
    [['--pre-stop', "exec:echo 'open"], {}, /quotes are all closed/],
    [['--notifier', 'a=signal:HUP', '--notifier', 'a=signal:INT'], {}, /each notifier name once/],
    [['--post-stop', 'restart'], {}, /use --restart/],
    [['--health', 'k8s://db'], {}, /--vital-deps/],
    [['--health-interval', '0'], {}, /1ms or more/],
    [['--health-failures', '0'], {}, /from 1/],
    [['--map-signal', 'HUP:USR1'], {}, /FROM=TO/],
    [['--map-signal', 'KILL=TERM'], {}, /can be caught/],
    [['--map-signal', 'HUP=USR1,HUP=USR2'], {}, /each signal once/],
    [['--map-signal', 'TERM=QUIT', '--stop-signal', 'INT'], {}, /keep one/],
    [['--on-change', '/etc/app'], {}, /PATH=ACTION/],
    [['--sidecars', 'proxy'], {}, /--keystones as well/],
    [['--keystones', 'job', '--sidecars', 'job'], {}, /each name once/],
    [['--linger', '5s'], {}, /--linger.*--keystones/],
    [['--keystones', 'job', '--birth-deps', 'job:succeeded'], {}, /stopped before it ran/],
    [['--preset', 'isito'], {}, /one of istio/],
    [['--deth-deps', 'main'], {}, /unknown option "--deth-deps": did you mean --death-deps/],
    [['-g'], {}, /"-g": .*--signal-scope group/],
    [['-wait', 'tcp://db:5432'], {}, /"-wait": .*--birth-deps/],
    [['--timeout=30'], {}, /"--timeout": .*--birth-timeout/],
    [['-x'], {}, /"-x": --help lists the options/],
    [['--death-deps'], {}, /--death-deps needs a value/],
    [['--run-id', '-h'], {}, /--run-id needs a value/],
    [['-g', 'x', '-V'], {}, /unknown option "-g"/],
    [['--log-level', 'info', '-5'], {}, /unknown option "-5"/],
    [[], { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBEXIT_BIRTH_DEPS: 'app' }, /cannot depend on itself/],
  ];
  for (const [flags, env, line] of cases) {
    const pod = createPod(t);
    const { code, stdout, stderr } = await pod.run([...flags, '--name', 'app', '--', 'echo', 'ran'], { env });
    t.matchStrict(stderr, line);
    t.strictSame(
      [code, stdout, stderr.split('\n').length, endOf(pod, 'app')],
      [2, '', 2, ['NeverStarted', 2, undefined]],
    );
  }
});

t.test('a wrapper with no command releases its peers', async (t) => {
  const pod = createPod(t);
  const side = await running(pod, 'side', ['--death-deps', 'main']);
  t.matchStrict(await pod.run(['--name', 'main']), { code: 2, stderr: 'no command' });
  t.equal(await side.code, 0);
});

t.test('a bad name or run id writes nothing', async (t) => {
  const pod = createPod(t);
  t.equal((await pod.run(['--name', '../escape', 'true'])).code, 2);
  t.equal((await pod.run(['--name', 'app', '--run-id', '../escape', 'true'])).code, 2);
  t.notOk(existsSync(join(pod.dir, 'escape')));
  t.equal(pod.tombstone('app'), undefined);
});

t.test('a flag outranks EPITAPH_, which outranks KUBEXIT_, and an empty variable is unset', async (t) => {
  const pod = createPod(t);
  await pod.run(['--name=flag', 'true'], { env: { EPITAPH_NAME: 'no', KUBEXIT_NAME: 'no' } });
  await pod.run(['true'], { env: { EPITAPH_NAME: 'ours\r', KUBEXIT_NAME: 'no' } });
  await pod.run(['true'], { env: { EPITAPH_NAME: '', KUBEXIT_NAME: 'theirs' } });
  t.strictSame(
    ['flag', 'ours', 'theirs', 'no'].map((name) => pod.tombstone(name)?.ExitCode),
    [0, 0, 0, undefined],
  );
});

t.test('everything from the command on is the child’s', async (t) => {
  const pod = createPod(t);
  t.equal((await pod.run(['echo', '--name', 'x', '--', '--help'])).stdout, '--name x -- --help\n');
  t.matchStrict(await pod.run(['--', 'status']), { code: 127, stderr: '"status"' });
  t.matchStrict(await pod.run(['--log-level', 'info', 'status']), { code: 127 });
});

t.test('a command line that was meant for another tool is shown its equivalent', async (t) => {
  const pod = createPod(t);
  t.matchStrict(await pod.run(['db:5432', '-t', '30', '--', 'true']), { code: 127, stderr: '--birth-deps db:5432 ' });
  t.matchStrict(await pod.run(['help']), { code: 127, stderr: 'epitaph --help' });
  const { stderr } = await pod.run(['redis://:hunter2@cache', '--', 'true']);
  t.matchStrict(stderr, '--birth-deps redis://***@cache ');
  t.notMatch(stderr, 'hunter2');
});

t.test('an unknown variable gets a warning with the nearest name', async (t) => {
  const env = {
    EPITAPH_DEATH_DEP: 'main',
    EPITAPH_PORT_80_TCP: 'x',
    EPITAPH_WEB_SERVICE_HOST: 'x',
    EPITAPH_LOG_LEVEL: 'warn',
  };
  const { code, stderr } = await createPod(t).run(['true'], { env });
  t.equal(code, 0);
  t.matchStrict(stderr, /^epitaph: warning: EPITAPH_DEATH_DEP is .* did you mean EPITAPH_DEATH_DEPS\?\n$/);
});

t.test('a script under a wrapper can start wrappers of its own', async (t) => {
  const pod = createPod(t);
  const env = { EPITAPH_NAME: 'outer', EPITAPH_RUN_ID: 'ci', EPITAPH_DEATH_DEPS: 'nobody' };
  const { code, stdout } = await pod.run([...epitaph, '--name', 'inner', 'env'], { env });
  t.equal(code, 0);
  t.strictSame(stdout.match(/^EPITAPH_\w+/gm).sort(), ['EPITAPH_GRAVEYARD', 'EPITAPH_RUN_ID']);
  t.strictSame(
    [endOf(pod, '.runs/ci/outer'), endOf(pod, '.runs/ci/inner')],
    [
      ['Exited', 0, 0],
      ['Exited', 0, 0],
    ],
  );
});

t.test('--help and --version', async (t) => {
  const pod = createPod(t);
  t.matchStrict(await pod.run(['--help']), {
    code: 0,
    stdout: /Examples:[^]*\nWhen to stop:\n +--death-deps[^]*status/,
  });
  const { stdout } = await pod.run(['--help']);
  t.strictSame(
    OPTION_NAMES.filter((name) => !stdout.includes(`\n  --${name} `)),
    [],
  );
  t.matchStrict(await pod.run(['--version']), { code: 0, stdout: /^epitaph \d+\.\d+\.\d+\n$/ });
  for (const name of SUBCOMMANDS.keys()) {
    t.matchStrict(await pod.run([name, '--help']), { code: 0, stdout: /Example:\n.*epitaph/ }, name);
    t.matchStrict(await pod.run([name, '--no-such-flag']), { code: 2, stderr: /^epitaph: error: .*\n$/ }, name);
  }
});
