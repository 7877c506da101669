// Registries by their public names. Each test has a network of its own with no way out, where a local server plays them.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { podYaml, ROLES, WRAPPED } from '../../support/manifests.js';
import { createNetwork, needsNetwork } from '../../support/network.js';
import { fixture, root } from '../../support/pod.js';
import { basic, dockerConfig } from '../../support/registry.js';
import { createCertificate } from '../../support/servers.js';

t.test('Docker Hub and other hosts', needsNetwork, async (t) => {
  const network = await createNetwork(t, 'ip address add 192.0.2.1/32 dev lo');
  const { dir } = network.pod;
  createCertificate(dir, 'hub', 'DNS:registry-1.docker.io,DNS:auth.docker.io,IP:192.0.2.1');
  const servers = network.spawn([process.execPath, '--import', 'tsx', fixture('registry-hosts.ts'), dir], {
    cwd: root,
  });
  await servers.prints('up');

  const inject = (image, { flags = ['--resolve-images'], ...env } = {}) => {
    const container = { image, command: undefined };
    writeFileSync(join(dir, 'pod.yaml'), podYaml({ annotations: WRAPPED, job: container, proxy: container }));
    const trust = { SSL_CERT_FILE: join(dir, 'hub.crt') };
    return network.start(['inject', 'pod.yaml', ...ROLES, ...flags], { env: { ...trust, ...env } }).done;
  };
  const pinned = { code: 0, stdout: /image: .?nginx:1@sha256:/ };
  const refused = (stderr) => ({ code: 2, stderr });
  const HTTPS_PROXY = '127.0.0.1:3128';

  t.matchStrict(await inject('nginx:1', { flags: [], HTTPS_PROXY }), refused(/--resolve-images/));
  t.matchStrict(
    await inject('nginx:1', { flags: ['--resolve-images', '--registry-mirror=http://127.0.0.1:5000'] }),
    pinned,
  );
  t.matchStrict(
    await inject('nginx:1', { HTTPS_PROXY, NO_PROXY: '.docker.io' }),
    refused(/cannot reach registry-1.docker.io/),
  );
  t.notMatch(servers.stdout, 'CONNECT', 'so far nothing went to the proxy');

  const auths = { 'https://index.docker.io/v1/': { username: 'me', password: 'secret' } };
  t.matchStrict(await inject('nginx:1', { HTTPS_PROXY, ...dockerConfig(dir, { auths }) }), pinned);
  await servers.prints(`auth.docker.io ${basic('me:secret')}`);
  t.matchStrict(await inject('nginx:1', { HTTPS_PROXY, SSL_CERT_FILE: '' }), refused(/is not trusted/));

  t.matchStrict(await inject('192.0.2.1:5001/library/nginx:1'), refused(/does not speak TLS/));
  t.matchStrict(await inject('192.0.2.1/to-plain'), refused(/plain HTTP is for this machine only/));
  t.matchStrict(await inject('192.0.2.1/to-loopback'), refused(/points to 127.0.0.1:5000, on this machine/));
});
