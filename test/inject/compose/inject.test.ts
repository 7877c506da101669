// What needs the real `docker compose config`. No engine is used: DOCKER_HOST names a socket that is not there.
import { spawnSync } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { createPod, form } from '../../support/pod.js';
import { image, mockRegistry } from '../../support/registry.js';

const skip = spawnSync('docker', ['compose', 'version']).status !== 0 && 'docker compose is not installed';
const pod = createPod(t);
const { PATH, HOME, DOCKER_CONFIG } = process.env;
const env = { PATH, HOME, ...(DOCKER_CONFIG && { DOCKER_CONFIG }), DOCKER_HOST: `unix://${pod.dir}/no-engine` };
const ROLES = ['--executable=/bin/epitaph', '--keystones=tests', '--sidecars=db'];

mkdirSync(join(pod.dir, 'parts'));
for (const [name, text] of Object.entries({
  '.env': 'PASSWORD=hunter2\nPORT=5999\n',
  'compose.yaml': `
include: [parts/included.yaml]
x-common: &common { image: common, entrypoint: 'serve --password "\${PASSWORD}"' }
services:
  db:
    <<: *common
    healthcheck: { test: 'check \${PASSWORD} $$HOME' }
  tests:
    extends: { file: parts/base.yaml, service: base }
    profiles: [test]
    env_file: [{ path: absent.env, required: false }]
`,
  'more.yaml': 'services: { db: { stop_signal: SIGINT }, cache: { x-epitaph: { ready: "localhost:${PORT}" } } }',
  'parts/base.yaml': 'services: { base: { image: base, entrypoint: [test, "${PASSWORD}"] } }',
  'parts/included.yaml': 'services: { cache: { image: cache, entrypoint: [cache] } }',
  'parts/private.yaml':
    'services: { cache: { image: cache, entrypoint: [cache, "${SIZE}"], x-epitaph: { leftovers: stop } } }',
  'parts/.env': 'SIZE=1\n',
  'private.yaml': 'include: [parts/private.yaml]',
  'chosen.yaml': 'include: ["${PART:-bare.yaml}"]',
  'broken.yaml': 'services: { db: { image: "${ABSENT:?set it}" } }',
  'bare.yaml': 'services: { db: { image: db, x-epitaph: { leftovers: stop } } }',
  'secrets.yaml': `
services:
  db:
    build: { context: ., args: [TOKEN] }
    profiles: ['\${TOKEN}']
    environment: [TOKEN, 'URL=db://\${TOKEN}']
    healthcheck: { test: [CMD-SHELL, 'check \${TOKEN}'] }
  tests:
    build: { context: ., args: { TOKEN: , OTHER: '\${TOKEN}' } }
    x-epitaph: { birth-deps: 'http://db/\${TOKEN}' }
`,
})) {
  writeFileSync(join(pod.dir, name), text);
}

t.jobs = 2;

// TEST_COMPOSE_PROGRAMS lists more builds of docker-compose, which differ in what they fill in unasked.
const versions = (process.env.TEST_COMPOSE_PROGRAMS?.split(':') ?? []).map((program, place) => {
  const DOCKER_CONFIG = join(pod.dir, `docker-${place}`);
  mkdirSync(join(DOCKER_CONFIG, 'cli-plugins'), { recursive: true });
  symlinkSync(program, join(DOCKER_CONFIG, 'cli-plugins/docker-compose'));
  return [program, { ...env, DOCKER_CONFIG }];
});

for (const [version, ownEnv] of [['the installed compose', env], ...versions]) {
  t.test(`${version}: files are read as it reads them, and variables stay variables`, { skip }, (t) =>
    readsFiles(t, ownEnv),
  );
  t.test(`${version}: no secret reaches the override`, { skip }, async (t) => {
    const env = { ...ownEnv, TOKEN: 'hunter2' };
    const flags = form === 'npm' ? ['--image=epitaph', '--command=db=a', '--command=tests=a'] : [];
    const { code, stdout, stderr } = await pod.run(['inject', 'secrets.yaml', ...ROLES.slice(1), ...flags], { env });
    t.equal(code, 0, stderr);
    t.notMatch(stdout + stderr, 'hunter2');
    const config = spawnSync(
      'docker',
      ['compose', '-p', 'shop', '-f', 'secrets.yaml', '-f', '-', '--profile=*', 'config'],
      {
        cwd: pod.dir,
        env,
        input: stdout,
      },
    );
    t.equal(config.status, 0, `compose takes the override ${String(config.stderr)}`);
    const { db, tests } = parse(String(config.stdout)).services;
    t.strictSame(
      [tests.environment.EPITAPH_BIRTH_DEPS, db.environment.EPITAPH_ONE_OFF],
      ['http://db/hunter2', 'ask:shop-db'],
    );
  });
}

async function readsFiles(t, env) {
  const files = ['-f', 'compose.yaml', '-f', 'more.yaml'];
  const { code, stdout } = await pod.run(['inject', ...files, ...ROLES], { env });
  t.equal(code, 0);
  t.notMatch(stdout, /hunter2|5999/);

  const config = ['compose', ...files, '-f', '-', '--profile=test', 'config', '--format=json'];
  const merged = spawnSync('docker', config, { cwd: pod.dir, env: { ...env, PASSWORD: "it's new" }, input: stdout });
  const { db, tests, cache } = JSON.parse(String(merged.stdout)).services;
  t.strictSame(db.entrypoint, ['/bin/epitaph', '--', 'serve', '--password', "it's new"]);
  t.matchStrict(db.environment, { HEALTHCHECK_SCRIPT: "check it's new $$HOME", EPITAPH_STOP_SIGNAL: 'INT' });
  t.strictSame(tests.entrypoint, ['/bin/epitaph', '--', 'test', "it's new"]);
  t.strictSame([tests.profiles, Object.keys(tests.depends_on)], [['test'], ['epitaph-wait-db']]);
  t.equal(cache.environment.EPITAPH_READY, 'localhost:5999');
}

t.test('--resolve-images reads an image that Docker does not have', { skip }, async (t) => {
  const config = {
    Entrypoint: ['enter'],
    Cmd: ['serve'],
    StopSignal: 'SIGINT',
    Healthcheck: { Test: ['CMD', 'check'] },
  };
  const platform = `linux/${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const { host } = await mockRegistry(t, { 'db:1': image(config, { platform }) });
  writeFileSync(
    join(pod.dir, 'remote.yaml'),
    `services: { db: { image: "${host}/db:1" }, tests: { image: "${host}/db:1" } }`,
  );
  const { stdout } = await pod.run(['inject', 'remote.yaml', ...ROLES, '--resolve-images'], { env });
  t.matchStrict(parse(stdout, { merge: true }).services.db, {
    entrypoint: ['/bin/epitaph', '--', 'enter'],
    command: ['serve'],
    environment: { EPITAPH_STOP_SIGNAL: 'INT', EPITAPH_READY: 'exec:check' },
  });
});

for (const [args, message] of [
  [['private.yaml', '--keystones=cache'], /cache: its entrypoint has a variable that an override file cannot see/],
  [['broken.yaml', '--keystones=db'], /broken.yaml: docker compose cannot read it: .*set it/],
  [['compose.yaml'], /say which services do the work, .*choose from cache, db, tests/],
  [['bare.yaml', '--keystones=db'], /db: its command is in its image, .*--resolve-images/],
]) {
  t.test(`refused: ${args[0]}`, { skip }, async (t) => {
    const { code, stdout, stderr } = await pod.run(['inject', ...args, '--executable=/bin/epitaph'], { env });
    t.strictSame({ code, stdout }, { code: 2, stdout: '' });
    t.matchStrict(stderr, message);
    t.matchStrict(stderr, /^\P{Cc}*\n$/u, 'one line');
  });
}

t.test('a variable in the path of an include is not blamed on the file', { skip }, async (t) => {
  t.matchStrict(await pod.run(['inject', 'chosen.yaml', ...ROLES], { env }), {
    code: 2,
    stderr: /variables left as they are.*PART.*write that value out/,
  });
});

for (const args of [
  ['inject', 'bare.yaml', '--keystones=db'],
  ['compose', '--file=bare.yaml', 'up'],
]) {
  t.test(`${args[0]} says in one line that Docker is missing, or too old`, async (t) => {
    const PATH = join(pod.dir, `bin-${args[0]}`);
    mkdirSync(PATH);
    for (const [script, message] of [
      [undefined, /docker is not on the PATH/],
      ['echo "docker: unknown command: compose" >&2; exit 1', /`docker compose` does not work here .*2\.26 or later/],
      ['echo v2.25.0-desktop.1', /Docker Compose 2\.25\.0-desktop\.1 is too old/],
    ]) {
      if (script) writeFileSync(join(PATH, 'docker'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
      const { code, stderr } = await pod.run(args, { env: { PATH } });
      t.matchStrict({ code, stderr }, { code: 2, stderr: message });
      t.matchStrict(stderr, /^.*\n$/);
    }
  });
}

t.test('compose says in one line that the engine does not answer', { skip }, async (t) => {
  const { code, stderr } = await pod.run(['compose', '--file=bare.yaml', 'up'], { env });
  t.matchStrict({ code, stderr }, { code: 125, stderr: /^[^\n]*Docker does not answer[^\n]*DOCKER_HOST\n$/ });
});
