import t from 'tap';
import { Project } from '../../support/e2e/compose.js';
import { needsDocker } from '../../support/e2e/prepare.js';

t.setTimeout(0);
const { skip } = await needsDocker('redis');
const EXAMPLE = 'compose/redis/compose.yaml';

t.test('`up` returns by itself with every container at 0, again and again on one volume', { skip }, async (t) => {
  const project = new Project(t, EXAMPLE);
  for (const flags of [[], [], ['--force-recreate']]) {
    t.matchStrict(await project.compose('up', ...flags).done, { code: 0, output: 'PONG' });
    t.strictSame(await project.codes(), { redis: 0, client: 0 });
  }
});

// The container keeps its files, so the client stays at work only the first time.
const stallsOnce = {
  client: {
    command: ['sh', '-c', 'test -e /tmp/ran && exec redis-cli -h redis ping; >/tmp/ran; echo stalled; exec sleep 3600'],
  },
};

for (const [how, cutShort, codes] of [
  ['Ctrl-C', (_project, up) => up.interrupt(), { redis: 0, client: 143 }],
  ['`compose kill`', (project) => project.compose('kill').done, { client: 137 }],
]) {
  t.test(`an \`up\` after ${how} does not act on the old run`, { skip }, async (t) => {
    const project = new Project(t, EXAMPLE, stallsOnce);
    const up = project.compose('up');
    await up.prints('stalled');
    await cutShort(project, up);
    await up.done;
    t.matchStrict(await project.codes(), codes);

    t.matchStrict(await project.compose('up').done, { code: 0, output: 'PONG' });
    t.strictSame(await project.codes(), { redis: 0, client: 0 });
  });
}

t.test('a sidecar that starts after the client gave up leaves at once', { skip }, async (t) => {
  const project = new Project(t, EXAMPLE, { client: { environment: { EPITAPH_BIRTH_TIMEOUT: '1s' } } });
  await project.compose('up', 'client').done;
  await project.compose('up', 'redis').done;
  t.strictSame(await project.codes(), { redis: 0, client: 124 });
});
