import { createServer } from 'node:net';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import t from 'tap';
import { parseReadyProbe } from '../../../lib/config/dependencies.js';
import { watchProbe } from '../../../lib/probes/watch.js';
import { reaches } from '../../support/probing.js';
import { listen } from '../../support/servers.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

t.test('a probe keeps nothing of 5,000 failed attempts', async (t) => {
  let attempts = 0;
  const port = await listen(
    t,
    createServer((socket) => socket.once('data', () => socket.end(`HTTP/1.1 503 Attempt ${++attempts}\r\n\r\n`))),
  );
  for (let index = 0; index < 50; index++) {
    t.teardown(watchProbe(parseReadyProbe(`http://localhost:${port}/`), { env: {} }, () => {}));
  }
  const heapAt = async (count) => {
    await reaches(count, () => attempts);
    collectGarbage();
    return process.memoryUsage().heapUsed;
  };
  const warm = await heapAt(1000);
  const perAttempt = ((await heapAt(6000)) - warm) / 5000;
  t.ok(perAttempt < 500, `${Math.round(perAttempt)} bytes for each attempt`);
});
