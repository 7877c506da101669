// Which builds of an image the built program reads.
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { podYaml, ROLES, WRAPPED } from '../../support/manifests.js';
import { createPod } from '../../support/pod.js';
import { image, index, mockRegistry } from '../../support/registry.js';

const skip = spawnSync('docker', ['compose', 'version']).status !== 0 && 'docker compose is not installed';
const build = (processor, command) => image({ Cmd: [command] }, { platform: `linux/${processor}` });
const ours = ['amd64', 'arm64/v8'].map((processor) => build(processor, 'serve'));
const others = ['386', 'arm/v6', 'arm/v7', 'ppc64le', 'riscv64', 's390x'].map((name) => build(name, name));
const images = { 'app:all': index([...others, ...ours]), 'app:others': index(others), 'app:lone': others.at(-1) };

async function setUp(t) {
  const pod = createPod(t);
  const { host, requests } = await mockRegistry(t, images);
  return {
    /** The manifests that were asked for since the last call. */
    pulls: () =>
      requests
        .splice(0)
        .flatMap(({ path }) => path.split('/manifests/').slice(1))
        .sort(),
    kubernetes(tag) {
      const container = { image: `${host}/app:${tag}`, command: undefined };
      writeFileSync(join(pod.dir, 'pod.yaml'), podYaml({ annotations: WRAPPED, job: container, proxy: container }));
      return pod.run(['inject', 'pod.yaml', ...ROLES, '--resolve-images']);
    },
    compose(platform) {
      const services = { app: { image: `${host}/app:all`, platform, 'x-epitaph': { leftovers: 'stop' } } };
      writeFileSync(join(pod.dir, 'compose.yaml'), JSON.stringify({ services }));
      const { PATH, HOME, DOCKER_CONFIG } = process.env;
      const env = { PATH, HOME, ...(DOCKER_CONFIG && { DOCKER_CONFIG }), DOCKER_HOST: `unix://${pod.dir}/no-engine` };
      const flags = ['--executable=/bin/epitaph', '--keystones=app', '--resolve-images'];
      return pod.run(['inject', 'compose.yaml', ...flags], { env });
    },
  };
}

t.jobs = 2;

t.test('of eight builds, only those for amd64 and arm64 are read', async (t) => {
  const { kubernetes, pulls } = await setUp(t);
  const { code, stdout } = await kubernetes('all');
  t.equal(code, 0);
  t.matchStrict(stdout, `app:all@${images['app:all'].digest}`);
  t.strictSame(pulls(), ['all', ...ours.map(({ digest }) => digest).sort()]);
});

t.test('an image with neither is refused', async (t) => {
  const { kubernetes, pulls } = await setUp(t);
  for (const tag of ['others', 'lone']) {
    t.matchStrict(await kubernetes(tag), { code: 2, stderr: /no container image for linux\/amd64 or linux\/arm64: / });
    t.strictSame(pulls(), [tag]);
  }
});

t.test('a compose service has one build read, and none for another processor', { skip }, async (t) => {
  const { compose, pulls } = await setUp(t);
  t.strictSame(parse((await compose('linux/aarch64')).stdout).services.app.command, ['serve']);
  t.strictSame(pulls(), ['all', ours[1].digest]);
  t.matchStrict(await compose('linux/s390x'), { code: 2, stderr: /amd64 and arm64 only, not "s390x"/ });
  t.strictSame(pulls(), []);
});
