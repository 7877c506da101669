// The recipes of docs/compose.md for files that inject did not write.
import { linkSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { Project } from '../../support/e2e/compose.js';
import { eventually, executable } from '../../support/e2e/engines.js';
import { tagOf } from '../../support/e2e/images.js';
import { needsDocker } from '../../support/e2e/prepare.js';

t.setTimeout(0);
t.jobs = 2;
const { skip } = await needsDocker('redis');
const EXAMPLE = 'compose/redis/compose.yaml';

t.test(
  'a Dockerfile that makes the graveyard suits any USER, and `on-failure` lets `up` return',
  { skip },
  async (t) => {
    const context = mkdtempSync(join(dirname(executable), '../build/context-'));
    t.teardown(() => rmSync(context, { recursive: true }));
    mkdirSync(join(context, 'dist'));
    linkSync(executable, join(context, 'dist/epitaph'));
    writeFileSync(
      join(context, 'Dockerfile'),
      `FROM ${tagOf('redis')}
     COPY dist/epitaph /epitaph
     RUN ["/epitaph", "install", "--graveyard", "/graveyard"]
     ENTRYPOINT ["/epitaph", "--"]
     USER 1001`,
    );
    const project = new Project(t, EXAMPLE, { redis: { restart: 'on-failure' }, client: { user: '1002' } });
    const built = `{ build: ${JSON.stringify(context)}, image: !reset null, entrypoint: !reset null, volumes: !override [graveyard:/graveyard] }`;
    project.addFile(`services: { redis: ${built}, client: ${built} }`);
    t.matchStrict(await project.compose('up').done, { code: 0, output: 'PONG' });
    t.strictSame(await project.codes(), { redis: 0, client: 0 });
  },
);

t.test('with `--release-on never`, restarting the keystone leaves its sidecar running', { skip }, async (t) => {
  const environment = { EPITAPH_RELEASE_ON: 'never' };
  const command = ['sh', '-c', 'redis-cli -h redis incr starts && exec sleep 3600'];
  const project = new Project(t, EXAMPLE, { redis: { environment }, client: { environment, command } });
  const hasStarted = (times) =>
    eventually(`start ${times}`, async () => {
      const { output } = await project.compose('logs', '--no-log-prefix', 'client').done;
      return output.split('\n').includes(String(times));
    });
  await project.compose('up', '--detach').done;
  await hasStarted(1);
  await project.compose('restart', 'client').done;
  // Redis keeps the count in memory, so it is the same Redis.
  await hasStarted(2);
  t.strictSame(await project.codes(), { redis: 'running', client: 'running' });
});
