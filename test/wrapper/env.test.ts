import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { endOf, endpoint, loseSupervisor } from '../support/peers.js';
import { createPod, needs, needsInit } from '../support/pod.js';

t.jobs = 3;
const write = (pod, name, text) => writeFileSync(join(pod.dir, name), text);

t.test('env files are read after the birth dependencies, and a later file wins', async (t) => {
  const pod = createPod(t);
  const flags = ['--birth-deps', `file://${pod.dir}/done`, '--env-file', 'a.env', '--env-file', 'b,c.env'];
  const app = pod.start([...flags, 'printenv', 'A', 'B', 'C'], { env: { A: 'outer', C: 'outer' } });
  await app.logs('waiting for');
  write(pod, 'a.env', "A='a $1'\nB=a");
  write(pod, 'b,c.env', 'B=b');
  write(pod, 'done', '');
  t.hasStrict(await app.done, { code: 0, stdout: 'a $1\nb\nouter\n' });
});

t.test('a restart gets the new values and loses the old, and so do the hooks', async (t) => {
  const pod = createPod(t);
  write(pod, 'a.env', 'KEY=old\nGONE=here');
  const script = 'echo $KEY $GONE; echo KEY=new >a.env; test $KEY = new';
  const flags = ['--env-file', 'a.env', '--restart', 'on-failure', '--post-stop', `exec:sh -c 'echo hook $KEY$GONE'`];
  t.matchStrict(await pod.run([...flags, 'sh', '-c', script]), {
    code: 0,
    stdout: /^old here\nnew\n$/,
    stderr: /^hook new$/m,
  });
});

t.test("a new supervisor gives the hooks the running child's values", needs(needsInit), async (t) => {
  const pod = createPod(t);
  write(pod, 'a.env', 'KEY=old');
  const app = pod.wrap('app', ['--env-file', 'a.env', '--post-stop', 'exec:printenv KEY'], ['sh', '-c', 'read line']);
  await pod.has('app', 'Born');
  rmSync(join(pod.dir, 'a.env'));
  await loseSupervisor(app);
  app.tell('');
  t.matchStrict(await app.done, { code: 0, stderr: /^old$/m });
});

t.test('a bad file is named by its line, never by its values', async (t) => {
  const pod = createPod(t);
  for (const [text, stderr] of [
    ['A=1\nB="hunter2', /^[^\n]*a\.env:2: the value on this line has no closing quote[^\n]*\n$/],
    ['A=pa$hunter2', /a\.env:1: .*single quotes\n$/],
    ['EPITAPH_RESTART=hunter2', /a\.env:1: .*give --restart/],
  ]) {
    write(pod, 'a.env', text);
    const result = await pod.wrap('app', ['--env-file', 'a.env'], ['echo', 'ran']).done;
    t.matchStrict(result, { code: 2, stdout: /^$/, stderr });
    t.notMatch(result.stderr + JSON.stringify(pod.tombstone('app')), 'hunter');
    t.strictSame(endOf(pod, 'app'), ['NeverStarted', 2, undefined]);
  }
  t.matchStrict(await pod.run(['--env-file', 'no.env', 'true']), { code: 2, stderr: '"no.env" (ENOENT)' });
  t.matchStrict(await pod.run(['--env-file', '/dev/zero', 'true']), { code: 2, stderr: 'give a regular file' });
});

t.test('env:NAME is the probe in that variable, wherever a probe goes', async (t) => {
  const pod = createPod(t);
  const { url, request } = await endpoint(t);
  const env = { URL: url.replace('//', '//me:hunter2@'), DIR: `file://${pod.dir}`, END: `file://${pod.dir}/end` };
  const flags = ['--birth-deps', 'env:URL', '--ready', 'env:DIR', '--health', 'env:DIR', '--vital-deps', 'env:END'];
  const app = pod.wrap('app', flags, ['sleep', '999'], { env });
  (await request()).answer(200);
  await pod.has('app', 'Ready');
  t.equal((await pod.run(['wait', 'env:READY'], { env: { READY: env.DIR } })).code, 0);
  write(pod, 'end', '');
  t.equal(await app.code, 143);
  t.notMatch(app.stderr, 'hunter2');
});

t.test('env:NAME waits for an env file that is yet to be written', async (t) => {
  const pod = createPod(t);
  const app = pod.wrap('app', ['--env-file', 'a.env', '--birth-deps', 'env:DB'], ['printenv', 'DB']);
  await pod.has('app', 'LastErrors');
  write(pod, 'a.env', 'DB=file:///dev/null');
  t.hasStrict(await app.done, { code: 0, stdout: 'file:///dev/null\n' });
});

t.test("a variable may hold a database's URL with the name of a driver", async (t) => {
  const pod = createPod(t);
  for (const [scheme, probed] of [
    ['jdbc:postgresql', 'postgresql'],
    ['postgresql+psycopg2', 'postgresql'],
    ['mysql2', 'mysql'],
  ]) {
    const env = { DB: `${scheme}://127.0.0.1:1/shop?password=hunter2` };
    const result = await pod.run(['--birth-deps=env:DB', '--birth-timeout=0', 'true'], { env });
    t.matchStrict(result, { code: 124, stderr: `${probed}://127.0.0.1:1` });
    t.notMatch(result.stderr, 'hunter2');
  }
});

t.test('a variable that holds no probe is refused, and its value is not shown', async (t) => {
  const pod = createPod(t);
  for (const [flag, DB, stderr] of [
    ['--birth-deps', undefined, 'DB, which is not set'],
    ['--birth-deps', 'hunter2', 'DB to hold a probe'],
    ['--ready', 'mongodb://me:hunter2@db', 'DB to hold a probe'],
    ['--vital-deps', 'redis://:hunter2@db', 'DB to hold something that ends'],
  ]) {
    const result = await pod.run([flag, 'env:DB', 'true'], { env: { DB } });
    t.matchStrict(result, { code: 2, stderr });
    t.notMatch(result.stderr, 'hunter2');
  }
});
