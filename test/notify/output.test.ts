import { hash } from 'node:crypto';
import { readdirSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { finish, loseSupervisor, readOnly, running, socketOf } from '../support/peers.js';
import { createPod, epitaph, needs, needsInit, needsNamespaces, until } from '../support/pod.js';
import { gate, noting, UNDO } from '../support/undo.js';

t.jobs = 2;

t.test('a result has the last 4 KiB of the output, and the log has all of it', async (t) => {
  const pod = createPod(t);
  const db = await running(pod, 'db', [noting('go', 'seq 30000; echo why >/dev/stderr; exit 3')]);
  const whole = `${Array.from({ length: 30_000 }, (_, line) => line + 1).join('\n')}\nwhy\n`;
  const [answer] = JSON.parse((await pod.run(['notify', 'go', '--json'])).stdout);
  t.hasStrict(answer, { error: 'HandlerFailed', message: 'exit 3', output: whole.slice(-4096) });
  await db.logs(whole);
  await until(() => readdirSync(join(pod.graveyard, '.epitaph')).join() === 'db.1.beat');
});

t.test('the table is followed by the output of both actions, escaped', async (t) => {
  const pod = createPod(t);
  await running(pod, 'db', [noting('freeze', String.raw`printf "\033[2Ja\r\nb"`), noting('thaw', 'echo c')]);
  t.matchStrict((await pod.run([...UNDO, '--', 'true'])).stderr, '\n\ndb | \\u001b[2Ja\ndb | b\ndb thaw | c\n');
});

t.test('a daemon that an action leaves does not hold up the answer, and still prints', async (t) => {
  const pod = createPod(t);
  const db = await running(pod, 'db', [noting('go', `(${gate('later')}; echo late) & echo early`)]);
  t.equal(JSON.parse((await pod.run(['notify', 'go', '--json'])).stdout)[0].output, 'early\n');
  await pod.spawn(['touch', 'later']).done;
  await db.logs('late\n');
  t.pass();
});

t.test('such a daemon is not blocked once the supervisor has been replaced', needs(needsInit), async (t) => {
  const pod = createPod(t);
  const db = await running(pod, 'db', [noting('go', `(${gate('later')}; seq 30000) &`)]);
  await pod.run(['notify', 'go']);
  await loseSupervisor(db);
  writeFileSync(join(pod.dir, 'later'), '');
  await db.logs('\n30000\n');
  t.equal(await finish(db), 0);
});

t.test('a command that cannot be started leaves no pipe', async (t) => {
  const pod = createPod(t);
  await running(pod, 'db', ['--notifier=go=exec:./missing']);
  t.matchStrict(await pod.run(['notify', 'go']), { code: 1, stdout: 'command not found' });
  await until(() => readdirSync(join(pod.graveyard, '.epitaph')).join() === 'db.1.beat');
});

t.test('a caller that may not write to the graveyard gets no output', needs(needsNamespaces), async (t) => {
  const pod = createPod(t);
  await running(pod, 'db', [noting('go', 'echo secret')]);
  const { code, stdout } = await pod.spawn([...readOnly(pod), ...epitaph, 'notify', 'go', '--json']).done;
  t.strictSame([code, JSON.parse(stdout)[0].output], [0, null]);
});

t.test("the name of another caller's proof is no proof", async (t) => {
  const pod = createPod(t);
  await running(pod, 'db', [noting('go', 'echo secret')]);
  const file = `db.1.proof-${hash('sha256', 'their token')}`;
  writeFileSync(join(pod.graveyard, '.epitaph', file), '');
  const socket = connect(socketOf(pod, 'db'));
  t.teardown(() => socket.destroy());
  socket.write(`${JSON.stringify({ request: 'notify', notifier: 'go', token: file.split('proof-')[1] })}\n`);
  let text = '';
  socket.on('data', (data) => (text += data));
  const result = JSON.parse(await until(() => /^\{"result".*\n/m.exec(text)?.[0])).result;
  t.strictSame(Object.keys(result), ['startedAt', 'endedAt']);
});
