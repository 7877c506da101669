import { existsSync, readdirSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { awaitFile, server, sh, startUp } from '../support/group.js';
import { withMounts } from '../support/namespaces.js';
import { createPod, epitaph, needs, needsNamespaces, needsProgram } from '../support/pod.js';
import { listen } from '../support/servers.js';

const asContainer = (program = 'sh') => needs(needsNamespaces, needsProgram('nsenter'), needsProgram(program));
const logged = { 'log-level': 'debug' };
const file = {
  keystones: 'web',
  processes: {
    web: { ...server('web'), ...logged, notifier: 'mark=exec:touch marked' },
    db: { ...server('db'), ...logged },
  },
};

t.test('subcommands find the group of the entry point with no setting', asContainer(), async (t) => {
  const up = startUp(t, file);
  await Promise.all([up.logs('web]: debug: ready'), up.logs('db]: debug: ready')]);
  for (const args of [
    ['wait', 'web', '--timeout=0'],
    ['notify', 'mark'],
    ['restart', 'db'],
    ['stop', 'db'],
  ]) {
    t.hasStrict(await up.exec(...epitaph, ...args), { code: 0 }, args[0]);
  }
  const states = JSON.parse((await up.exec(...epitaph, 'status', '--json')).stdout).map(({ name, state }) => [
    name,
    state,
  ]);
  t.strictSame(Object.fromEntries(states), { web: 'ready', db: 'exited', 'epitaph-up': 'ready' });
  t.equal(up.read('marked'), '');
  t.matchStrict(await up.exec(...epitaph, 'status', '--graveyard', up.pod.graveyard), { stdout: /^No tombstones/ });
});

for (const [program, ...words] of [['sh', '-c', '"$@"; exit', 'sh'], ['tini', '--'], ['dumb-init']]) {
  t.test(`also below ${program}`, asContainer(program), async (t) => {
    // A container's runtime gives PID 1 a session of its own.
    const up = startUp(t, file, { under: (command) => ['setsid', program, ...words, ...command] });
    await up.logs('web]: debug: ready');
    t.hasStrict(await up.exec(...epitaph, 'wait', 'web', '--timeout=0'), { code: 0 });
  });
}

t.test('a group that is not the entry point is not found', asContainer(), async (t) => {
  const up = startUp(t, file, { under: (command) => ['setsid', ...sh('setsid "$@" & wait', 'sh', ...command)] });
  await up.logs('web]: debug: ready');
  t.hasStrict(await up.exec(...epitaph, 'wait', 'web', '--timeout=0'), { code: 124 });
});

t.test('--graveyard is private, is kept, holds one group at a time, and forgets the last', async (t) => {
  const processes = {
    migrate: { command: sh(`echo up; ${awaitFile('go')}; rm go; test ! -e broken`) },
    tests: { command: 'echo tested', 'birth-deps': 'migrate:succeeded' },
  };
  const up = startUp(t, { processes }, { args: ['--graveyard', 'kept/here'] });
  const again = () => up.pod.start(['up', 'up.yaml', '--graveyard', 'kept/here']);
  await up.prints('up');
  t.equal(statSync(up.path('kept/here')).mode & 0o777, 0o700);
  t.hasStrict(await up.pod.run(['wait', 'migrate', '--graveyard', 'kept/here']), { code: 0 });
  t.matchStrict(await again().done, { code: 125, stderr: /^epitaph: error: another up is running in .*\n$/ });
  up.touch('go');
  t.equal(await up.code, 0);
  t.strictSame(readdirSync(up.tmp), []);

  up.touch('broken');
  const second = again();
  await second.prints('up');
  up.touch('go');
  t.equal(await second.code, 1);
  t.notMatch(second.stdout, 'tested');
});

t.test('a ready probe that passes before its process has started is refused', async (t) => {
  const answer = () => createServer((_, response) => response.end());
  const port = await listen(t, answer());
  const socket = join(createPod(t).dir, 'socket');
  const onSocket = answer().listen(socket);
  t.teardown(() => onSocket.close());
  for (const ready of [`http://localhost:${port}/`, `tcp://127.0.0.1:${port}`, `unix://${socket}`]) {
    const processes = { web: { command: 'echo ran', ready }, tests: { command: 'echo ran' } };
    const { code, stdout, stderr } = await startUp(t, { keystones: 'tests', processes }).done;
    t.strictSame([code, stdout], [125, '']);
    t.matchStrict(stderr, `error: the ready probe ${ready} passes before web has started`);
  }
});

t.test('so is one that reaches the old server by another name, or through a command', needsNamespaces, async (t) => {
  const port = await listen(t, createServer());
  const alias = withMounts('echo 127.0.0.1 app.test >hosts && mount --bind hosts /etc/hosts');
  for (const ready of [`tcp://app.test:${port}`, `exec:${epitaph.join(' ')} wait localhost:${port} --timeout=0`]) {
    const processes = { web: { command: 'echo ran', ready } };
    const up = startUp(t, { processes }, { isolated: false, under: (command) => [...alias, ...command] });
    t.matchStrict(await up.done, { code: 125, stdout: /^$/, stderr: 'passes before web has started' });
  }
});

t.test('a proxy that fails the probe until the process is up is only named, unless the process fails', async (t) => {
  let up;
  const port = await listen(
    t,
    createServer((_, response) => response.writeHead(existsSync(up.path('web.up')) ? 200 : 502).end()),
  );
  const run = (web) => {
    const processes = {
      web: {
        command: sh(`touch web.up; ${awaitFile('started')}; ${web}`),
        ready: [`http://localhost:${port}/`, 'exec:true'],
        'post-stop': 'exec:touch gone',
      },
      tests: { command: sh(`touch started; until [ -e gone -o -e stays ]; do sleep 0.02; done`) },
    };
    return (up = startUp(t, { keystones: 'tests', sidecars: 'web', processes })).done;
  };
  const warning = `warning: another program already listens at http://localhost:${port}`;
  t.matchStrict(await run(`touch stays; ${awaitFile('never')}`), { code: 0, stderr: warning });
  t.matchStrict(await run('exit 1'), { code: 125, stderr: 'error: web failed while another program listened' });
});

t.test('a taken port is found although the look at it is held up', needsProgram('strace'), async (t) => {
  const port = await listen(t, createServer());
  const heldUp = ['strace', '-f', '-o', '/dev/null', '-e', 'inject=connect:delay_exit=300ms'];
  const processes = { web: { command: 'true', ready: `tcp://localhost:${port}` } };
  const { stderr } = await startUp(t, { processes }, { under: (command) => [...heldUp, ...command] }).done;
  t.matchStrict(stderr, 'passes before web has started');
});

t.test('a signal ends the look at a port that neither answers nor refuses', needsProgram('python3'), async (t) => {
  // Its own connection fills its backlog, until it is told to accept.
  const hung = createPod(t).spawn([
    'python3',
    '-uc',
    `import socket
server = socket.create_server(('127.0.0.1', 0), backlog=0)
filler = socket.create_connection(server.getsockname())
print(server.getsockname()[1])
input()
while True: server.accept()`,
  ]);
  await hung.prints('\n');
  const up = startUp(
    t,
    {
      processes: { web: { command: 'echo ran', ready: `tcp://127.0.0.1:${hung.stdout.trim()}` } },
    },
    { args: ['--log-level=debug'] },
  );
  await up.logs('starting web');
  up.signal('SIGTERM');
  await up.logs('got TERM');
  hung.tell('');
  t.notMatch((await up.done).stderr, 'passes before', 'a look that went on would now have got through');
});
