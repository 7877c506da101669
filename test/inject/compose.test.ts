// What needs the real `docker compose config`. No engine is used: DOCKER_HOST names a socket that is not there.
import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { createPod } from '../fixtures/pod.js';
import { image, mockRegistry } from '../fixtures/registry.js';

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
  'parts/private.yaml': 'services: { cache: { image: cache, entrypoint: [cache, "${SIZE}"] } }',
  'parts/.env': 'SIZE=1\n',
  'private.yaml': 'include: [parts/private.yaml]',
  'chosen.yaml': 'include: ["${PART:-bare.yaml}"]',
  'broken.yaml': 'services: { db: { image: "${ABSENT:?set it}" } }',
  'bare.yaml': 'services: { db: { image: db } }',
})) {
  writeFileSync(join(pod.dir, name), text);
}

t.jobs = 2;

t.test('files are read as compose reads them, and variables stay variables', { skip }, async (t) => {
  const files = ['-f', 'compose.yaml', '-f', 'more.yaml'];
  const { code, stdout } = await pod.run(['inject', ...files, ...ROLES], { env });
  t.equal(code, 0);
  t.notMatch(stdout, /hunter2|5999/);

  const config = ['compose', ...files, '-f', '-', '--profile=test', 'config', '--format=json'];
  const merged = spawnSync('docker', config, { cwd: pod.dir, env: { ...env, PASSWORD: "it's new" }, input: stdout });
  const { db, tests, cache } = JSON.parse(String(merged.stdout)).services;
  t.same(db.entrypoint, ['/bin/epitaph', '--', 'serve', '--password', "it's new"]);
  t.match(db.environment, { HEALTHCHECK_SCRIPT: "check it's new $$HOME", EPITAPH_STOP_SIGNAL: 'SIGINT' });
  t.same(tests.entrypoint, ['/bin/epitaph', '--', 'test', "it's new"]);
  t.same([tests.profiles, Object.keys(tests.depends_on)], [['test'], ['db']]);
  t.equal(cache.environment.EPITAPH_READY, 'localhost:5999');
});

t.test('--resolve-images reads an image that Docker does not have', { skip }, async (t) => {
  const config = {
    Entrypoint: ['enter'],
    Cmd: ['serve'],
    StopSignal: 'SIGINT',
    Healthcheck: { Test: ['CMD', 'check'] },
  };
  const platform = `linux/${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const { host } = await mockRegistry(t, { 'db:1': image(config, { platform }) });
  writeFileSync(join(pod.dir, 'remote.yaml'), `services: { db: { image: "${host}/db:1" } }`);
  const { stdout } = await pod.run(
    ['inject', 'remote.yaml', ...ROLES.slice(0, 1), '--keystones=db', '--resolve-images'],
    { env },
  );
  t.match(parse(stdout).services.db, {
    entrypoint: ['/bin/epitaph', '--', 'enter'],
    command: ['serve'],
    environment: { EPITAPH_STOP_SIGNAL: 'SIGINT', EPITAPH_READY: 'exec:check' },
  });
});

for (const [args, message] of [
  [['private.yaml', '--keystones=cache'], /cache: its entrypoint has a variable that an override file cannot see/],
  [['broken.yaml', '--keystones=db'], /broken.yaml: docker compose cannot read it: .*set it/],
  [['bare.yaml', '--keystones=db'], /db: its command is in its image, .*--resolve-images/],
]) {
  t.test(`refused: ${args[0]}`, { skip }, async (t) => {
    const { code, stdout, stderr } = await pod.run(['inject', ...args, '--executable=/bin/epitaph'], { env });
    t.same({ code, stdout }, { code: 2, stdout: '' });
    t.match(stderr, message);
    t.match(stderr, /^\P{Cc}*\n$/u, 'one line');
  });
}

t.test('a variable in the path of an include is not blamed on the file', { skip }, async (t) => {
  t.match(await pod.run(['inject', 'chosen.yaml', ...ROLES], { env }), {
    code: 2,
    stderr: /variables left as they are.*PART.*write that value out/,
  });
});

t.test('without docker, it says so', async (t) => {
  const { code, stderr } = await pod.run(['inject', 'bare.yaml', '--keystones=db'], { env: { PATH: pod.dir } });
  t.match({ code, stderr }, { code: 2, stderr: /docker is not on the PATH/ });
});
