import { readdirSync, utimesSync } from 'node:fs';
import { createServer } from 'node:http';
import t from 'tap';
import { bury, endOf, finish, readOnly, running, signalsOf } from '../support/peers.js';
import { createPod, epitaph, needsNamespaces } from '../support/pod.js';
import { listen } from '../support/servers.js';

t.test('wait gives 0 once all hold', async (t) => {
  const pod = createPod(t);
  const waiter = pod.start(['wait', 'db', `migrate:succeeded,file://${pod.dir}`]);
  await waiter.logs('waiting for');
  await running(pod, 'db');
  t.notOk(waiter.ended);
  await pod.wrap('migrate', [], ['true']).done;
  t.matchStrict(await waiter.done, { code: 0, stdout: /^$/ });
});

t.test('wait gives 124, 125, 2 and 143', async (t) => {
  const pod = createPod(t);
  await pod.wrap('migrate', [], ['false']).done;
  t.matchStrict(await pod.run(['wait', 'unix:///nowhere', '--timeout', '0']), {
    code: 124,
    stderr: /^[^\n]*ENOENT\)\n$/,
  });
  t.matchStrict(await pod.run(['wait', 'db', '--timeout', '20ms']), {
    code: 124,
    stderr: 'db:ready (it has not appeared)',
  });
  t.matchStrict(await pod.run(['wait', 'migrate:succeeded']), { code: 125, stderr: 'it ended with 1' });
  t.matchStrict(await pod.run(['wait', 'db:up']), { code: 2, stderr: 'wait: bad value "db:up"' });
  t.matchStrict(await pod.run(['wait', ',']), { code: 2 });
  const waiter = pod.start(['wait', 'db']);
  await waiter.logs('waiting for');
  waiter.signal('SIGTERM');
  t.equal(await waiter.code, 143);
});

t.test('wait runs no command, and gives the one that does, with no secret in it', async (t) => {
  const pod = createPod(t);
  for (const [args, right] of [
    [['db:5432', '--', 'app'], '--birth-deps db:5432 -- app'],
    [
      ['a,b', '--timeout', '1m', '--', './app', '--key', 'sesame'],
      '--birth-deps a --birth-deps b --birth-timeout 1m -- ./app ...',
    ],
    [
      ['redis://:sesame@cache', 'exec:check sesame', '--', 'app', '--', 'x'],
      "--birth-deps 'redis://***@cache' --birth-deps 'exec:check ...' -- app ...",
    ],
  ]) {
    const { code, stderr } = await pod.run(['wait', ...args]);
    t.equal(code, 2);
    t.equal(stderr, `epitaph: error: wait runs no command. To wait and then run one, write: epitaph ${right}\n`);
  }
  t.equal((await pod.run(['wait', '--', `file://${pod.dir}`, 'exec:true'])).code, 0, 'a -- before all is only that');
});

t.test("as a health check, wait pays no heed to its container's other variables", async (t) => {
  const pod = createPod(t);
  await running(pod, 'app');
  const env = {
    EPITAPH_NAME: 'app',
    EPITAPH_BIRTH_DEPS: 'db',
    EPITAPH_POST_STOP: 'exec:echo hook',
    EPITAPH_RESTART: 'bad',
  };
  t.matchStrict(await pod.run(['wait', 'app', '--timeout', '0'], { env }), { code: 0, stderr: /^$/ });
});

t.test('stop returns when they have ended, and skips the stop delay', async (t) => {
  const pod = createPod(t);
  const slow = await running(pod, 'slow', ['--stop-delay', '1h'], { exitOn: [] });
  await pod.wrap('done', [], ['false']).done;
  const waiting = pod.wrap('waiting', ['--birth-deps', 'db'], ['true']);
  await waiting.logs('waiting for');
  const stop = pod.start(['stop', 'slow', 'done', 'waiting']);
  await slow.prints('TERM');
  t.equal((await pod.run(['stop', 'slow', '--timeout', '10ms'])).code, 124);
  t.strictSame([stop.ended, await signalsOf(slow)], [false, ['TERM']]);
  await finish(slow, 9);
  t.matchStrict(await stop.done, { code: 0, stderr: /^$/ });
  t.strictSame(
    ['slow', 'done', 'waiting'].map((name) => endOf(pod, name)),
    [
      ['Released', 0, 9],
      ['Exited', 1, 1],
      ['Released', 0, undefined],
    ],
  );
  // A wrapper removes its files after it has told of its end.
  await waiting.done;
  t.strictSame(readdirSync(`${pod.graveyard}/.epitaph`), []);
});

t.test('stop says whom it cannot stop, and stops the others', async (t) => {
  const pod = createPod(t);
  const [db, proxy] = [await running(pod, 'db'), await running(pod, 'proxy')];
  bury(pod, 'old', 'Born: "2026-12-25T06:11:08Z"\n');
  t.matchStrict(await pod.run(['stop', 'porxy', 'old', 'db']), { code: 1, stderr: /did you mean proxy\?\n.*kubexit/ });
  t.strictSame([await db.code, await signalsOf(proxy)], [0, []]);
});

t.test('stop takes write access to the graveyard', needsNamespaces, async (t) => {
  const pod = createPod(t);
  const db = await running(pod, 'db');
  t.matchStrict(await pod.spawn([...readOnly(pod), ...epitaph, 'stop', 'db']).done, {
    code: 1,
    stderr: 'write access',
  });
  t.strictSame(await signalsOf(db), []);
});

t.test('wait --on-timeout pass warns of what it gave up on, and gives 0', async (t) => {
  const pod = createPod(t);
  await pod.wrap('migrate', [], ['false']).done;
  const wait = (...args) => pod.run(['wait', '--on-timeout', 'pass', ...args]);
  t.matchStrict(await wait('db', '--timeout', '0'), {
    code: 0,
    stderr: /^epitaph: warning: going on anyway: timed out .*db:ready.*\n$/,
  });
  t.matchStrict(await wait('migrate:succeeded'), {
    code: 0,
    stderr: /^epitaph: warning: .*can no longer be met: migrate.*\n$/,
  });
  t.matchStrict(await wait('migrate:failed'), { code: 0, stderr: /^$/ });
  t.matchStrict(await wait('db:up'), { code: 2 });
  t.matchStrict(await pod.run(['wait', 'db', '--on-timeout', 'start']), {
    code: 2,
    stderr: '--on-timeout: bad value "start"',
  });
  const waiter = pod.start(['wait', 'db', '--on-timeout', 'pass']);
  await waiter.logs('waiting for');
  waiter.signal('SIGTERM');
  t.equal(await waiter.code, 143);
});

t.test('wait --since counts the timeout from the first wait that made the file', async (t) => {
  const pod = createPod(t);
  const wait = (file) => pod.start(['wait', 'db', '--timeout', '1h', '--since', `${pod.dir}/${file}`]);
  const first = wait('began');
  await first.logs('waiting for');
  first.signal('SIGTERM');
  t.equal(await first.code, 143);
  const anHourAgo = new Date(Date.now() - 3_600_000);
  utimesSync(`${pod.dir}/began`, anHourAgo, anHourAgo);
  t.equal(await wait('began').code, 124);
  t.matchStrict(await pod.run(['wait', 'exec:true', '--since', `${pod.dir}/no/such`]), {
    code: 0,
    stderr: /warning: --since: cannot write .*ENOENT/,
  });
});

t.test('wait --env reads dependencies from variables, and shows no secret', async (t) => {
  const pod = createPod(t);
  const server = createServer(({ headers }, response) =>
    response.writeHead(headers.token === 'sesame' ? 200 : 403).end(),
  );
  const url = `http://127.0.0.1:${await listen(t, server)}/`;
  const env = { A: `${url}#header=Token:sesame`, B: 'db\ncache', BAD: `${url}#header=Token:sesame&what`, EMPTY: ' ' };
  const wait = (...args) => pod.run(['wait', ...args], { env });
  t.equal((await wait('--env', 'A')).code, 0);
  for (const [args, code, line] of [
    [['web', '--env', 'A', '--env', 'B', '--timeout', '0'], 124, /web:ready.*db:ready.*cache:ready/],
    [['--env', 'BAD'], 2, 'BAD: bad value'],
    [['--env', 'EMPTY'], 2, 'EMPTY is empty or not set'],
    [['db', '--env', 'UNSET'], 2, 'UNSET is empty or not set'],
    [['--env', env.A], 2, 'takes the name of a variable'],
    [[], 2, 'give a DEP, or --env NAME'],
  ]) {
    const result = await wait(...args);
    t.matchStrict(result, { code, stderr: line });
    t.notMatch(result.stderr, /sesame|\n./);
  }
});
