import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import t from 'tap';
import { createPod, until } from '../support/pod.js';
import { awaitProbe } from '../support/probing.js';
import { listen } from '../support/servers.js';

t.jobs = 4;

t.test('an attempt that gets no answer is dropped, and the next one passes', async (t) => {
  let requests = 0;
  let dropped = false;
  const server = createServer((_request, response) => {
    if (++requests > 1) response.end();
    else response.on('close', () => (dropped = true));
  });
  t.equal(await awaitProbe(t, `http://localhost:${await listen(t, server)}/`).code, 0);
  t.ok(dropped);
});

t.test('an endpoint slower than the first deadline passes in the end', async (t) => {
  const port = await listen(
    t,
    createServer((_request, response) => setTimeout(() => response.end(), 2500)),
  );
  t.equal(await awaitProbe(t, `http://localhost:${port}/`).code, 0);
});

for (const scheme of ['http', 'https']) {
  t.test(`${scheme}: a server that accepts and never answers does not hold up the birth timeout`, async (t) => {
    const probe = `${scheme}://localhost:${await listen(t, createTcpServer())}/`;
    const result = await createPod(t).run(['--birth-deps', probe, '--birth-timeout', '5s', 'true']);
    t.matchStrict(result, { code: 124, stderr: 'timed out after 2s' });
  });
}

t.test('nor does it hold up a TERM', async (t) => {
  let connected = false;
  const wrapper = awaitProbe(
    t,
    `http://localhost:${await listen(
      t,
      createTcpServer(() => (connected = true)),
    )}/`,
  );
  await until(() => connected);
  wrapper.signal('SIGTERM');
  t.equal(await wrapper.code, 143);
});
