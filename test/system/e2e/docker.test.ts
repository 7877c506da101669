import { join } from 'shlex';
import t from 'tap';
import { start, startDocker } from '../../support/e2e/background.js';
import { Project } from '../../support/e2e/compose.js';
import { attempt, example, executable, run, uniqueName } from '../../support/e2e/engines.js';
import { tagOf } from '../../support/e2e/images.js';
import { needsDocker } from '../../support/e2e/prepare.js';
import { needs, needsProgram } from '../../support/pod.js';

t.setTimeout(0);
t.jobs = 2;
const { skip } = await needsDocker('epitaph', 'redis');

/** The name of a container that is removed when the test ends, and the start of its `docker run`. */
function container(t) {
  const name = uniqueName();
  t.teardown(() => attempt('docker', ['rm', '--force', name]));
  return { name, args: ['run', '--name', name, '--network=none', '--volume', `${executable}:/bin/epitaph:ro`] };
}

t.test('a paused keystone is not taken for lost', { skip }, async (t) => {
  const script = 'echo working; until test -e /tmp/go; do sleep 0.1; done; redis-cli -h redis ping';
  const project = new Project(t, 'compose/redis/compose.yaml', { client: { command: ['sh', '-c', script] } });
  const up = project.compose('up');
  await up.prints('working');
  await run('docker', ['pause', project.container('client')]);
  // Only time can show that nothing happens: a silent heartbeat alone would mean lost after 30 s.
  await run('docker', ['exec', project.container('redis'), 'sleep', '40']);
  await run('docker', ['unpause', project.container('client')]);
  // The container may end before this command has.
  await attempt('docker', ['exec', project.container('client'), 'touch', '/tmp/go']);
  t.matchStrict(await up.done, { output: 'PONG' });
  t.strictSame(await project.codes(), { redis: 0, client: 0 });
});

t.test('`docker stop` reaches a child that has no handler, which as PID 1 it would not', { skip }, async (t) => {
  const { name, args } = container(t);
  const docker = startDocker(...args, tagOf('busybox'), 'epitaph', 'sh', '-c', 'echo up; exec sleep 3600');
  await docker.prints('up');
  await run('docker', ['stop', '-t', '60', name]);
  t.matchStrict(await docker.done, { code: 143 });
});

t.test('as a whole entry point its supervisor leaves, and its user can log', { skip }, async (t) => {
  const { name, args } = container(t);
  const wrapper = ['epitaph', '--birth-deps', 'env:DB', '--user', '4001:4001', '--map-signal', 'TERM=USR1', '--'];
  const child =
    'trap "exit 5" USR1; until ! pidof supervisor; do sleep 0.1; done; echo "up as $(id -u)" >/dev/stdout; sleep 3600 & wait';
  const docker = startDocker(...args, '--env=DB=file:///bin/sh', tagOf('busybox'), ...wrapper, 'sh', '-c', child);
  await docker.prints('up as 4001');
  await run('docker', ['stop', '-t', '60', name]);
  t.matchStrict(await docker.done, { code: 5 });
});

t.test('`docker run -it`: Ctrl-C reaches the child once', needs({ skip }, needsProgram('script')), async (t) => {
  const child = 'trap "echo got INT" INT; echo up; until read -r line; do :; done; echo "read $line"; exit 5';
  const command = ['docker', ...container(t).args, '-it', tagOf('busybox'), 'epitaph', 'sh', '-c', child];
  // `script` lends a terminal to the docker CLI.
  const terminal = start('script', ['--quiet', '--return', '--command', join(command), '/dev/null']);
  await terminal.prints('up');
  terminal.type('\x03');
  await terminal.prints('got INT');
  terminal.type('more\r');
  const { code, output } = await terminal.done;
  t.equal(code, 5);
  t.matchStrict(output, 'read more');
  t.equal(output.match(/got INT/g).length, 1);
});

t.test('the scratch image runs as nobody, read-only and with no capabilities', { skip }, async (t) => {
  const locked = ['--read-only', '--cap-drop=ALL', '--volume=/graveyard', '--rm'];
  const docker = startDocker(
    ...container(t).args,
    ...locked,
    tagOf('epitaph'),
    '--name=job',
    '/epitaph',
    'wait',
    'job',
  );
  t.matchStrict(await docker.done, { code: 0 });
});

for (const [command, result] of [
  [['redis-cli', 'ping'], { code: 0, output: 'PONG' }],
  [['sh', '-c', 'exit 7'], { code: 7 }],
  [['sh', '-c', 'trap "exit 0" TERM; redis-cli shutdown; sleep 3600 & wait'], { code: 125 }],
]) {
  t.test(`the CI script exits ${result.code} after: ${command.join(' ')}`, { skip }, async (t) => {
    const script = ['--volume', `${example('ci/test.sh')}:/test.sh:ro`, tagOf('redis'), '/test.sh'];
    t.matchStrict(await startDocker(...container(t).args, ...script, ...command).done, result);
  });
}
